package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hostlimit/hostlimit/hostmap"
)

// TestLearningScene checks only what holds on a machine of any speed.
func TestLearningScene(t *testing.T) {
	var out strings.Builder
	showLearning(&out)
	requests := map[string]int{}
	for _, s := range newSites() {
		requests[s.name] = s.requests
		s.server.Close()
	}

	rows := 0
	for line := range strings.Lines(out.String()) {
		var name string
		var got tally
		_, err := fmt.Sscan(line, &name, &got.served, &got.refused, &got.failed, &got.unsent, &got.finalCap)
		if err != nil {
			continue
		}
		fixed := rows < len(requests)
		rows++
		switch {
		case got.served+got.refused+got.failed+got.unsent != requests[name]:
			t.Errorf("want %d requests in all: %s", requests[name], line)
		case name == "dead" && got.served > 0, name != "shedding" && got.refused > 0:
			t.Errorf("the host gives no such answer: %s", line)
		case fixed && (got.finalCap != perHost || got.unsent > 0):
			t.Errorf("fixed caps learned something: %s", line)
		case !fixed && name == "dead" && got.unsent == 0:
			t.Errorf("the dead host was not given up on: %s", line)
		case got.finalCap < 1 || got.finalCap > maxPerHost:
			t.Errorf("the cap is out of bounds: %s", line)
		}
	}
	if rows != 2*len(requests) {
		t.Errorf("%d rows in:\n%s", rows, &out)
	}
}

func TestTallyTellsOutcomesApart(t *testing.T) {
	var got tally
	got.count(http.StatusOK, nil)
	got.count(http.StatusServiceUnavailable, nil)
	got.count(0, errors.New("no answer"))
	got.count(0, fmt.Errorf("get: %w", hostmap.ErrHostDown))
	if want := (tally{served: 1, refused: 1, failed: 1, unsent: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
