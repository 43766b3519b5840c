package hostmap_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestBurstIsSavedUp(t *testing.T) {
	onStage(t, hostmap.Config{PerHost: 99, Interval: time.Second, Burst: 3}, func(s *stage) {
		s.arrive("a1", "a2", "a3", "a4")
		s.want("a1", "a2", "a3")
		time.Sleep(time.Hour)
		s.wantStart("a4", time.Second)
		s.l.SetRule("a", hostmap.Rule{Burst: 2})
		s.arrive("a5", "a6", "a7")
		s.want("a1", "a2", "a3", "a4", "a5", "a6")
	})
}

func TestBucketKeepsItsTokensThroughANewRule(t *testing.T) {
	for _, c := range []struct {
		idle time.Duration
		rule hostmap.Rule
		wait time.Duration
	}{
		{0, hostmap.Rule{Burst: 10}, time.Second},
		{0, hostmap.Rule{Burst: 9000}, time.Second},
		{2 * time.Hour, hostmap.Rule{Interval: time.Minute, Burst: 1}, 0},
	} {
		onStage(t, hostmap.Config{Interval: time.Second}, func(s *stage) {
			s.l.SetRule("a", hostmap.Rule{Burst: 5000})
			s.arriveWith(hostmap.WithCost(s.Context(), 5000), "a1")
			time.Sleep(c.idle)
			s.l.SetRule("a", c.rule)
			s.arrive("a2")
			time.Sleep(24 * time.Hour)
			s.wantStart("a2", c.idle+c.wait)
		})
	}
}

func TestLowerGlobalBeatsALease(t *testing.T) {
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		f.latency = time.Second
		s.arrive("a1", "b1", "c1")
		s.l.SetLimits(1, 0)
		time.Sleep(time.Minute)
		stats := s.l.Stats()
		equal(s.T, "running", stats.InFlight+stats.TasksRunning, 1)
		f.with(func() { f.latency = 0 })
	})
}

func TestCosts(t *testing.T) {
	onStage(t, hostmap.Config{PerHost: 99, Interval: time.Second, Burst: 10}, func(s *stage) {
		for i, cost := range []int{8, 5, -1, 25, 1, math.MaxInt, math.MaxInt} {
			s.arriveWith(hostmap.WithPriority(hostmap.WithCost(s.Context(), cost), 1), fmt.Sprint("a", i))
		}
		time.Sleep(1000 * time.Hour)
		// a2 keeps its place behind a1. a3 waits for a full bucket, and leaves a debt of 15.
		for i, at := range []time.Duration{0, 3, 4, 14, 30, 40} {
			s.wantStart(fmt.Sprint("a", i), at*time.Second)
		}
		s.want("a0", "a1", "a2", "a3", "a4", "a5")
	})
}

func TestCheapWaiterStartsWhenTheDearOneLeaves(t *testing.T) {
	onStage(t, hostmap.Config{Interval: time.Hour, Burst: 3}, func(s *stage) {
		ctx, cancel := context.WithCancel(hostmap.WithCost(s.Context(), 3))
		s.arrive("a1")
		s.arriveWith(ctx, "a-dear")
		s.arrive("a2")
		s.want("a1")
		cancel()
		s.want("a1", "a2")
	})
}

func TestBurstAndCostDoNothingWithoutAnInterval(t *testing.T) {
	onStage(t, hostmap.Config{Burst: 1}, func(s *stage) {
		s.arriveWith(hostmap.WithCost(s.Context(), 99), "a1", "a2")
		s.want("a1", "a2")
	})
}

// limitOf returns the cap that a new host gets.
func limitOf(t *testing.T, l *hostmap.Limiter, key string) int {
	defer acquire(t, l, key).Release()
	return l.Hosts()[key].Limit
}

func setHostRule(t *testing.T, l *hostmap.Limiter, pattern string, r hostmap.Rule) {
	t.Helper()
	if err := l.SetHostRule(pattern, r); err != nil {
		t.Fatal(err)
	}
}

func TestHostRuleIsSpelledAsAKey(t *testing.T) {
	for pattern, key := range map[string]string{
		"API.example": "api.example", "api.example:443": "api.example", "https://api.example/": "api.example",
		"http://api.example:80": "api.example", "//api.example": "api.example", "api.example:080": "api.example:80", "api.example:80": "api.example",
		"bücher.example": "xn--bcher-kva.example", "localhost": "localhost", "db:8080": "db:8080", "DB": "db",
		"[0::1]:81": "[::1]:81", "192.0.2.1": "192.0.2.1", "my_host.example.": "my_host.example.",
		"*.Bücher.example": "a.xn--bcher-kva.example", "https://*.shop.example/": "a.shop.example", "*.example": "a.example",
	} {
		l := testkit.Limiter(t, hostmap.Config{})
		setHostRule(t, l, pattern, hostmap.Rule{Limit: 7})
		equal(t, "the cap under "+pattern, limitOf(t, l, key), 7)
	}
}

func TestBadHostPatternsAreNamed(t *testing.T) {
	l := new(hostmap.Limiter)
	for want, patterns := range map[string][]string{
		"no host":     {"", " ", "*.", "https://", ":80", ".example.org", "a..b", "a b", "urn:isbn:1", "a.example,b.example", "::1", "[x]"},
		"path":        {"api.example/v1", "https://api.example/?q", "api.example#x", "file:///a", "*.example.org/*"},
		"misplaced *": {"*", "*example.org", "a.*.example", "*.*.example", "example.*", "a.example:*"},
		"port":        {"a.example:65536", "*.example.org:8080"},
		"user name":   {"https://me:secret@a.example"},
		"address":     {"*.0.0.1"},
	} {
		for _, pattern := range patterns {
			if got := fmt.Sprint(l.SetHostRule(pattern, hostmap.Rule{Limit: 1})); !strings.Contains(got, want) || strings.Contains(got, "secret") {
				t.Errorf("%q: %s, want %q", pattern, got, want)
			}
		}
	}
	equal(t, "hosts", len(l.Hosts()), 0)
}

func TestExactRuleWinsAndThenTheLongestPattern(t *testing.T) {
	l := testkit.Limiter(t, hostmap.Config{})
	setHostRule(t, l, "*.example.org", hostmap.Rule{Limit: 1})
	setHostRule(t, l, "*.b.example.org", hostmap.Rule{Limit: 2})
	setHostRule(t, l, "a.b.example.org", hostmap.Rule{Burst: 3}) // not merged with a pattern's
	for key, want := range map[string]int{
		"example.org": 4, "badexample.org": 4, ".example.org": 4, "a.example.org.evil": 4, "mailto:me@a.example.org": 4, "dir/a.example.org": 4,
		"a.example.org": 1, "a.example.org.": 1, "b.example.org:81": 1, "x.y.z.example.org": 1, "c.b.example.org": 2, "a.b.example.org:81": 2, "a.b.example.org": 4,
	} {
		equal(t, "the cap of "+key, limitOf(t, l, key), want)
	}
	setHostRule(t, l, "a.b.example.org", hostmap.Rule{})
	equal(t, "the cap without its exact rule", limitOf(t, l, "a.b.example.org"), 2)
	setHostRule(t, l, "*.b.example.org", hostmap.Rule{})
	equal(t, "the cap without the longer pattern", limitOf(t, l, "a.b.example.org"), 1)
	equal(t, "hosts", len(l.Hosts()), 0)
}

func TestPatternActsAtOnceOnEachHost(t *testing.T) {
	play(t, hostmap.Config{PerHost: 1}, true, func(s *stage) {
		go hostmap.Map(s.Context(), s.l, itemsOn("ab", 3), func(item string) string { return host(item) + ".example" }, s.hold)
		s.want("a0", "b0")
		setHostRule(s.T, s.l, "*.example", hostmap.Rule{Limit: 3, Interval: time.Second})
		s.want("a0", "a1", "b0", "b1")
		time.Sleep(time.Minute)
		s.wantStart("b2", time.Second)
	})
}

func TestSetLimitsActsAtOnce(t *testing.T) {
	onStage(t, hostmap.Config{Global: 2, PerHost: 1}, func(s *stage) {
		s.arrive("a1", "a2", "a3", "b1", "c1", "d1")
		s.l.SetLimits(3, 0)
		s.want("a1", "b1", "c1")
		s.l.SetLimits(4, 2)
		s.want("a1", "a2", "b1", "c1")
		s.l.SetLimits(-1, 1)
		s.finish("a1")
		s.want("a2", "b1", "c1", "d1")
		s.l.SetLimits(1, 9)
		s.finish("a2", "b1", "c1")
		s.want("d1")
		equal(s.T, "the cap", s.l.Stats().Limit, 1)
	})
}

func TestResumeReachesTheFleet(t *testing.T) {
	f := new(fleet)
	play(t, hostmap.Config{Coordinator: f}, false, func(s *stage) {
		slot := acquire(s.T, s.l, "a")
		f.refuseFor(time.Hour, "a", hostmap.LeaseReply{RetryIn: time.Hour})
		s.arrive("a1")
		slot.Report(hostmap.Feedback{Pause: time.Hour})
		s.l.Resume("a")
		s.want("a1")
		equalSlices(s.T, "calls", f.paused, "a1h0m0s", "resume a")
		slot.Release()
	})
}
