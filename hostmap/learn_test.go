package hostmap_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

var overloaded = hostmap.Feedback{Outcome: hostmap.Overloaded}

// serve runs n tasks, each with one request that takes a second, and returns the
// most that were in flight.
func serve(t *testing.T, l *hostmap.Limiter, n int) int {
	var peaks testkit.Peaks
	hostmap.Map(t.Context(), l, itemsOn("a", n), host, func(context.Context, string) (int, error) {
		slot := acquire(t, l, "a")
		defer slot.Release()
		defer peaks.Enter("a")()
		time.Sleep(time.Second)
		slot.Report(hostmap.Feedback{Outcome: hostmap.Served})
		return 0, nil
	})
	peak, _ := peaks.Max()
	return peak
}

func TestLearnedCapStopsAtEachCeiling(t *testing.T) {
	for _, c := range []struct{ global, maxPerHost, rule, want int }{{99, 10, 0, 10}, {8, 10, 0, 8}, {99, 10, 15, 15}, {99, 10, 6, 6}, {99, 2, 0, 2}} {
		synctest.Test(t, func(t *testing.T) {
			l := testkit.Limiter(t, hostmap.Config{Global: c.global, MaxPerHost: c.maxPerHost})
			l.SetRule("a", hostmap.Rule{Limit: c.rule})
			equal(t, fmt.Sprint("the peak under ", c), serve(t, l, 1000), c.want)
		})
	}
}

func TestLightTrafficLeavesTheCapAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{MaxPerHost: 64})
		for range 300 {
			equal(t, "the peak", serve(t, l, 4), 4)
			equal(t, "the peak alone", serve(t, l, 1), 1)
		}
		equal(t, "hosts with something learned", len(l.Hosts()), 0)
		for range 300 {
			serve(t, l, 8)
		}
		if limit := l.Hosts()["a"].Limit; limit > 9 {
			t.Errorf("bursts of 8 took the cap to %d", limit)
		}
	})
}

func TestLearnedGapHoldsForRequestsAndTasks(t *testing.T) {
	onStage(t, hostmap.Config{MaxPerHost: 64}, func(s *stage) {
		answer(s.T, s.l, "a", overloaded)
		equal(s.T, "the cap", s.l.Hosts()["a"].Limit, 3)
		for range 100 {
			answer(s.T, s.l, "a", overloaded)
		}
		a := s.l.Hosts()["a"]
		equal(s.T, "a", a, hostmap.HostStats{Stats: hostmap.Stats{Limit: 1}, Interval: time.Second, Reason: hostmap.Paced, Until: a.Until})
		equal(s.T, "the gap", time.Until(a.Until), time.Second)
		time.Sleep(time.Second)
		s.arrive("a1", "a2", "b1", "b2")
		s.finish("a1")
		s.want("b1", "b2")
		time.Sleep(time.Second)
		s.want("a2", "b1", "b2")
	})
}

func TestLearnedCapIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{MaxPerHost: 64})
		l.SetRule("ruled", hostmap.Rule{Limit: 5})
		for _, key := range []string{"plain", "ruled"} {
			answer(t, l, key, overloaded)
		}
		time.Sleep(5*time.Minute - 1)
		equalSlices(t, "the caps", []int{l.Hosts()["plain"].Limit, l.Hosts()["ruled"].Limit}, 3, 4)
		time.Sleep(time.Nanosecond)
		equalSlices(t, "hosts, and the ruled one's cap", []int{len(l.Hosts()), l.Hosts()["ruled"].Limit}, 1, 5)

		answer(t, l, "ruled", overloaded)
		l.SetRule("ruled", hostmap.Rule{Limit: 9})
		equal(t, "the cap under a new rule", l.Hosts()["ruled"].Limit, 9)
	})
}

func TestLoneCallerRecoversFromAStreak(t *testing.T) {
	for _, perHost := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			l := testkit.Limiter(t, hostmap.Config{PerHost: perHost, MaxPerHost: 64})
			serve(t, l, 1)
			for range 30 {
				answer(t, l, "a", overloaded)
			}
			for range 300 {
				serve(t, l, 1)
			}
			equal(t, "the gap", l.Hosts()["a"].Interval, 0)
		})
	}
}

func TestCapFarAboveTheLoadFallsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{Global: 1000, PerHost: 1000, MaxPerHost: 1000})
		for range 9 {
			defer acquire(t, l, "a").Release()
		}
		answer(t, l, "a", overloaded)
		equal(t, "the cap", l.Hosts()["a"].Limit, 20)
	})
}
