package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestCapsScene(t *testing.T) {
	var out strings.Builder
	if err := showCaps(&out); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.Count(text, "results in input order") != 3 || strings.Count(text, "  host ") != 3*len(delays) {
		t.Errorf("output:\n%s", text)
	}
}

func TestCheckSeesABrokenCap(t *testing.T) {
	full := report{took: 9, visits: append(slices.Repeat([]visit{{0, 1, 3}}, perHost), visit{0, 3, 5})}
	if err := full.check(); err != nil {
		t.Errorf("at the cap: %v", err)
	}
	full.visits = append(full.visits, visit{0, 2, 4})
	if full.check() == nil {
		t.Error("no error above the cap")
	}
}
