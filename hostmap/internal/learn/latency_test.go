package learn

import (
	"slices"
	"testing"
	"time"
)

func TestLatencyControllerSteps(t *testing.T) {
	for name, c := range map[string]struct {
		latency func(load, move int) int
		caps    []int
	}{
		"no queue: up to the ceiling, and a look down": {
			func(int, int) int { return 10 }, []int{4, 5, 7, 9, 12, 16, 20, 15, 20, 15, 20},
		},
		"a queue above 9: around the knee": {
			func(load, _ int) int { return max(load, 9) }, []int{4, 5, 7, 9, 12, 9, 7, 10, 13, 10, 8},
		},
		"a queue above 1: all the way down": {
			func(load, _ int) int { return load }, []int{4, 5, 7, 5, 4, 3, 2, 1, 2, 1},
		},
		"times that triple by themselves: one step back": {
			func(_, move int) int { return 1 + 2*min(move/4, 1) }, []int{4, 5, 7, 9, 12, 9, 12, 16, 20},
		},
	} {
		var lc latencyController
		caps := []int{4}
		for answers := 0; len(caps) < len(c.caps) && answers < 1e5; answers++ {
			limit := caps[len(caps)-1]
			lc.sample(time.Duration(c.latency(limit, len(caps)-1))*time.Millisecond, limit, capState{limit, 20, 20, true})
			if lc.limit > 0 && min(lc.limit, 20) != limit {
				caps = append(caps, min(lc.limit, 20))
			}
		}
		if !slices.Equal(caps, c.caps) {
			t.Errorf("%s: %v, want %v", name, caps, c.caps)
		}
	}
}
