package redislimit_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// member returns a limiter with a coordinator of its own, as another process has.
func (s *server) member(c hostmap.Config) *hostmap.Limiter {
	c.Coordinator = redislimit.New(s.client(), redislimit.Options{})
	return testkit.Limiter(s.tb, c)
}

// admitsAtCost reports whether work of that cost starts within d.
func admitsAtCost(l *hostmap.Limiter, key string, cost int, d time.Duration) bool {
	ctx, cancel := context.WithTimeout(hostmap.WithCost(context.Background(), cost), d)
	defer cancel()
	slot, err := l.Acquire(ctx, key)
	slot.Release()
	return err == nil
}

func TestBurstHoldsForTheFleet(t *testing.T) {
	s, c := realServer(t), hostmap.Config{Interval: time.Hour, Burst: 4}
	a, b := s.member(c), s.member(c)
	for _, l := range []*hostmap.Limiter{a, b, a, b} {
		acquire(t, l, "h").Release()
	}
	wantClosed(t, a, "h", moment)

	// Tasks have a bucket of their own. Here one batch asks for more than is left.
	ctx, cancel := context.WithCancel(t.Context())
	var peaks testkit.Peaks
	done := make(chan struct{})
	defer func() { cancel(); <-done }()
	for range 2 {
		hostmap.Map(ctx, a, []string{"h"}, strings.Clone, func(context.Context, string) (int, error) { return 0, nil })
	}
	go func() {
		defer close(done)
		hostmap.Map(ctx, b, []string{"h", "h", "h", "h"}, strings.Clone, func(context.Context, string) (int, error) {
			peaks.Enter("h")
			return 0, nil
		})
	}()
	testkit.Await(t, "the rest of the burst starts", func() bool { n, _ := peaks.Count(); return n >= 2 })
	time.Sleep(moment)
	peaks.Want(t, 2, 2)
}

func TestCostHoldsForTheFleet(t *testing.T) {
	s, c := realServer(t), hostmap.Config{Interval: time.Hour, Burst: 10}
	for _, step := range []struct {
		key    string
		cost   int
		starts bool
	}{
		{"h", 6, true}, {"h", 5, false}, {"h", 4, true}, {"h", 1, false},
		{"dear", 25, true}, {"dear", 1, false}, // more than Burst needs only a full bucket
	} {
		wait := map[bool]time.Duration{false: moment, true: 20 * time.Second}[step.starts]
		if admitsAtCost(s.member(c), step.key, step.cost, wait) != step.starts {
			t.Fatalf("want %+v", step)
		}
	}
}

func TestFleetPaysOffADebt(t *testing.T) {
	s, c := realServer(t), hostmap.Config{Interval: 50 * time.Millisecond, Burst: 2}
	start := time.Now()
	if !admitsAtCost(s.member(c), "h", 8, 20*time.Second) {
		t.Fatal("a full bucket did not admit")
	}
	acquire(t, s.member(c), "h").Release()
	if took := time.Since(start); took < 7*c.Interval {
		t.Errorf("a debt of six tokens, and one more, were earned in %v", took)
	}
}

func TestCheapProcessCannotStarveADearOne(t *testing.T) {
	s, c := realServer(t), hostmap.Config{Interval: 30 * time.Millisecond, Burst: 10}
	cheap := s.member(c)
	ctx, cancel := context.WithCancel(t.Context())
	var started atomic.Int64
	done := make(chan struct{})
	defer func() { cancel(); <-done }()
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			slot, _ := cheap.Acquire(ctx, "h")
			slot.Release()
			started.Add(1)
		}
	}()
	testkit.Await(t, "the burst is spent", func() bool { return started.Load() > 10 })
	if !admitsAtCost(s.member(c), "h", 8, 10*time.Second) {
		t.Error("the dear work never started")
	}
}

// Processes in line are a round trip away, and a full bucket earns nothing meanwhile.
// Nor may their line hold back all the slots.
func TestLineHoldsBackAtMostHalfOfABucket(t *testing.T) {
	for _, c := range []struct{ waiting, cost, want int }{{1, 1, 9}, {3, 1, 7}, {31, 1, 5}, {1, 8, 2}} {
		s := anyServer(t)
		now := s.admin.Time(t.Context()).Val().UnixMilli()
		for i := range c.waiting {
			must(t, s.admin.HSet(t.Context(), prefix+"hostline:0:h", i, fmt.Sprint(now-1000, now+60_000, c.cost)).Err())
		}
		fleet, got := redislimit.New(s.client(), redislimit.Options{PerHost: 4}), 0
		for range 10 {
			r := tryLease(fleet, hostmap.LeaseRequest{Key: "h", Interval: time.Hour, Burst: 10})
			if r.Release != nil {
				r.Release()
				got++
			} else if r.RetryIn > 5*time.Second { // those in line may leave
				t.Errorf("%+v: told to wait %v for tokens that are there", c, r.RetryIn)
			}
		}
		if got != c.want {
			t.Errorf("%+v: took %d tokens", c, got)
		}
	}
}

func TestWaitForAFullBucketAllowsForTheRoundTrip(t *testing.T) {
	const trip = 50 * time.Millisecond
	fleet := redislimit.New(realServer(t).distant(trip).client(), redislimit.Options{})
	request := hostmap.LeaseRequest{Key: "h", Interval: 10 * time.Second}
	defer tryLease(fleet, request).Release()
	// One trip has passed since the start, and the next call will take another.
	if r := tryLease(fleet, request); r.Release != nil || r.RetryIn > request.Interval-trip*7/4 {
		t.Errorf("the reply is %+v", r)
	}
}

func TestResumeHoldsForTheFleet(t *testing.T) {
	// A parked process would ask again by itself only after LeaseTTL.
	s, o := realServer(t), redislimit.Options{LeaseTTL: time.Hour}
	pauser, resumer := s.limiter(o), s.limiter(o)
	parked, trips := s.counted(o)
	pauser.Pause("h", time.Hour)
	pauser.Pause("other", time.Hour)

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	admitted := make(chan error, 1)
	go func() {
		slot, err := parked.Acquire(ctx, "h")
		slot.Release()
		admitted <- err
	}()
	testkit.Await(t, "the waiter has asked", func() bool { return trips.Load() > 0 })
	wantClosed(t, resumer, "h", moment)
	if len(admitted) > 0 {
		t.Fatal("the pause did not hold")
	}

	resumer.Resume("h")
	must(t, <-admitted)
	for _, l := range []*hostmap.Limiter{resumer, pauser, s.limiter(o)} {
		acquire(t, l, "h").Release()
	}
	wantClosed(t, parked, "other", moment)

	// The old Resume must not end a new pause.
	pauser.Pause("h", time.Hour)
	wantClosed(t, resumer, "h", moment)
	pauser.Resume("h")
	acquire(t, resumer, "h").Release()
}

func TestPatternsRuleActsAsAnExactOne(t *testing.T) {
	s := realServer(t)
	for name, set := range map[string]func(l *hostmap.Limiter, domain string, r hostmap.Rule){
		"exact": func(l *hostmap.Limiter, domain string, r hostmap.Rule) {
			l.SetRule(hostmap.Key("https://www."+domain), r)
		},
		"pattern": func(l *hostmap.Limiter, domain string, r hostmap.Rule) { must(t, l.SetHostRule("*."+domain, r)) },
	} {
		// Each rule allows so many starts, which neither process alone would reach.
		for starts, r := range map[int]hostmap.Rule{2: {Limit: 2}, 6: {Limit: 6}, 3: {Interval: time.Hour, Burst: 3}} {
			domain := name + strings.Repeat("x", starts) + ".example"
			key := hostmap.Key("https://www." + domain)
			fleet := []*hostmap.Limiter{s.member(hostmap.Config{}), s.member(hostmap.Config{})}
			for _, l := range fleet {
				set(l, domain, r)
			}
			var held []hostmap.Slot
			for i := range starts {
				held = append(held, acquire(t, fleet[i%2], key))
			}
			wantClosed(t, fleet[1], key, moment)
			for _, slot := range held {
				slot.Release()
			}
		}
	}
}
