package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

const forever = time.Duration(math.MaxInt64)

func TestIdleHostKeepsItsInterval(t *testing.T) {
	onStage(t, hostmap.Config{Interval: time.Second}, func(s *stage) {
		s.arrive("a1")
		time.Sleep(300 * time.Millisecond)
		s.finish("a1")
		s.arrive("a2")
		time.Sleep(time.Hour)
		s.wantStart("a2", time.Second)
		s.arrive("a3", "a4") // an idle hour earns no burst
		s.want("a2", "a3")
	})
}

func TestBacklogAfterAPauseIsSpaced(t *testing.T) {
	onStage(t, hostmap.Config{Interval: time.Second}, func(s *stage) {
		s.l.Pause("a", 10*time.Second)
		s.arrive("a1", "a2", "a3")
		time.Sleep(time.Minute)
		s.wantStart("a1", 10*time.Second)
		s.wantStart("a2", 11*time.Second)
		s.wantStart("a3", 12*time.Second)
	})
}

func TestWaitingForTimeHoldsNoSlot(t *testing.T) {
	onStage(t, hostmap.Config{Global: 1, Interval: time.Second}, func(s *stage) {
		s.l.Pause("p", time.Hour)
		s.arrive("a1", "a2", "p1", "b1")
		s.finish("a1")
		s.want("b1")
		time.Sleep(5 * time.Second)
		s.finish("b1")
		s.wantStart("a2", 5*time.Second)
	})
}

func TestPauseOnlyExtends(t *testing.T) {
	onStage(t, hostmap.Config{}, func(s *stage) {
		s.arrive("a1")
		for _, d := range []time.Duration{time.Second, 3 * time.Second, 2 * time.Second, 0, -time.Hour, math.MinInt64} {
			s.l.Pause("a", d)
		}
		s.arrive("a2")
		s.want("a1")
		time.Sleep(time.Minute)
		s.wantStart("a2", 3*time.Second)
	})
}

func TestLargestDurationDoesNotWrapAround(t *testing.T) {
	onStage(t, hostmap.Config{Interval: forever}, func(s *stage) {
		s.arrive("a1")
		time.Sleep(time.Hour)
		s.l.Pause("p", forever)
		s.l.SetRule("r", hostmap.Rule{Limit: math.MaxInt, Interval: forever})
		s.arrive("a2", "p1", "r1", "r2")
		time.Sleep(100 * 365 * 24 * time.Hour)
		s.want("a1", "r1")
		if until := s.l.Hosts()["p"].PausedUntil; !until.After(time.Now()) {
			s.Errorf("PausedUntil = %v", until)
		}
	})
}

func TestRuleLimitActsAtOnce(t *testing.T) {
	onStage(t, hostmap.Config{Global: 4, PerHost: 2}, func(s *stage) {
		s.l.SetRule("a", hostmap.Rule{Limit: 1})
		s.arrive("a1", "a2", "a3", "a4", "a5", "a6")
		s.want("a1")
		s.l.SetRule("a", hostmap.Rule{Limit: -1, Interval: -1})
		s.want("a1", "a2")
		s.l.SetRule("a", hostmap.Rule{Limit: 9})
		s.want("a1", "a2", "a3", "a4")
		s.l.SetRule("a", hostmap.Rule{})
		s.finish("a1", "a2")
		s.want("a3", "a4")
		s.finish("a3")
		s.want("a4", "a5")
	})
}

func TestRuleIntervalActsAtOnce(t *testing.T) {
	onStage(t, hostmap.Config{PerHost: 9}, func(s *stage) {
		s.l.SetRule("a", hostmap.Rule{Interval: time.Hour})
		s.arrive("a1", "a2", "a3", "a4", "a5")
		time.Sleep(time.Second)
		s.l.SetRule("a", hostmap.Rule{Interval: 2 * time.Second})
		time.Sleep(2 * time.Second)
		s.l.SetRule("a", hostmap.Rule{Interval: 5 * time.Second})
		time.Sleep(5 * time.Second)
		s.l.SetRule("a", hostmap.Rule{})
		s.wantStart("a2", 2*time.Second)
		s.wantStart("a3", 7*time.Second)
		s.wantStart("a4", 8*time.Second)
		s.wantStart("a5", 8*time.Second)
	})
}

func TestFirstIntervalCountsFromNow(t *testing.T) {
	onStage(t, hostmap.Config{PerHost: 1}, func(s *stage) {
		s.l.Pause("other", time.Second) // the limiter last reads the clock when this ends
		s.arrive("a1", "a2", "a3")
		time.Sleep(time.Minute)
		s.l.SetRule("a", hostmap.Rule{Limit: 3, Interval: time.Second})
		time.Sleep(time.Minute)
		s.wantStart("a2", 60*time.Second)
		s.wantStart("a3", 61*time.Second)
	})
}

func TestNegativeRuleDeletes(t *testing.T) {
	l := new(hostmap.Limiter)
	l.SetRule("a", hostmap.Rule{Limit: 1})
	l.SetRule("a", hostmap.Rule{Limit: -1, Interval: -1})
	equal(t, "hosts", len(l.Hosts()), 0)
}

func TestCancelledMapUsesUpNoInterval(t *testing.T) {
	for range 50 {
		l := testkit.Limiter(t, hostmap.Config{Global: 1, Interval: time.Hour})
		ctx, cancel := context.WithCancel(t.Context())
		hostmap.Map(ctx, l, []string{"a", "b", "c"}, host, func(context.Context, string) (int, error) { cancel(); return 0, nil })
		if hosts := l.Hosts(); len(hosts) != 1 {
			t.Fatalf("Hosts = %v", hosts)
		}
	}
}

func TestIntervalIsKeptPerLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := testkit.Limiter(t, hostmap.Config{Interval: time.Second}), time.Now()
		for i, r := range hostmap.Map(t.Context(), l, itemsOn("a", 3), host, func(context.Context, string) (time.Duration, error) {
			acquire(t, l, "a").Release()
			return time.Since(start), nil
		}) {
			equal(t, "start of the request", r.Value, time.Duration(i)*time.Second)
		}
	})
}

func TestUrgentWorkTakesTheNextSlot(t *testing.T) {
	onStage(t, hostmap.Config{PerHost: 1}, func(s *stage) {
		s.arrive("a0")
		s.arriveWith(hostmap.WithPriority(s.Context(), math.MinInt), "a-idle")
		s.arrive(itemsOn("a", 101)[1:]...)
		s.arriveWith(hostmap.WithPriority(s.Context(), math.MaxInt), "a-urgent")
		s.finish("a0")
		s.want("a-urgent")
		s.finish("a-urgent")
		s.want("a1")
	})
}

func TestOrders(t *testing.T) {
	for order, next := range map[hostmap.Order]string{hostmap.Arrival: "a2", hostmap.LeastBusy: "b1", hostmap.LongestQueue: "c1", 99: "a2"} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			onStage(t, hostmap.Config{Global: 2, Order: order}, func(s *stage) {
				s.arrive("a1", "x1", "a2", "b1", "c1", "c2")
				s.finish("x1")
				s.want("a1", next)
				s.arriveWith(hostmap.WithPriority(s.Context(), 1), "a9") // priority beats order
				s.finish(next)
				s.want("a1", "a9")
			})
		})
	}
}

func TestLeastBusyLetsHealthyHostsPass(t *testing.T) {
	quickOnesDone := func(order hostmap.Order) (done time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			l, start := testkit.Limiter(t, hostmap.Config{Order: order}), time.Now()
			items := slices.Concat(itemsOn("ABCDE", 20), itemsOn("abcdefghijklmnopqrstuvwxy", 20))
			for _, r := range hostmap.Map(t.Context(), l, items, host, func(_ context.Context, item string) (time.Duration, error) {
				if item < "a" {
					time.Sleep(5 * time.Second)
					return 0, nil
				}
				time.Sleep(50 * time.Millisecond)
				return time.Since(start), nil
			}) {
				done = max(done, r.Value)
			}
		})
		return done
	}
	arrival, leastBusy := quickOnesDone(hostmap.Arrival), quickOnesDone(hostmap.LeastBusy)
	t.Logf("Arrival %v, LeastBusy %v", arrival, leastBusy)
	if 10*leastBusy > arrival {
		t.Error("LeastBusy is not ten times sooner")
	}
}

func TestMaxWaitingIsPerHost(t *testing.T) {
	c := hostmap.Config{Global: 1, MaxWaiting: 1}
	play(t, c, false, func(s *stage) {
		s.arrive("a1", "a2", "a3", "b1")
		wantRefusal(s.T, s.errorOf("a3"), "a", false, hostmap.ErrQueueFull)
		s.finish("a1")
		s.arrive("a4")
		s.finish("a2", "b1", "a4")
	})
	play(t, c, true, func(s *stage) {
		s.arrive("a1", "a2", "a3")
		s.finish("a1", "a2", "a3")
	})
	if !errors.Is(hostmap.ErrQueueFull, hostmap.ErrNotAdmitted) {
		t.Error("ErrQueueFull does not match ErrNotAdmitted")
	}
}

func TestMapCancelledWhileItIsQueuedUsesUpFewIntervals(t *testing.T) {
	l := testkit.Limiter(t, hostmap.Config{Global: 4, Interval: time.Hour})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for l.Stats().TasksWaiting == 0 && ctx.Err() == nil {
			runtime.Gosched()
		}
		cancel()
	}()
	hostmap.Map(ctx, l, itemsOn("a", 30_000), strings.Clone, func(ctx context.Context, _ string) (int, error) { <-ctx.Done(); return 0, nil })
	if paced := len(l.Hosts()); paced > 4 {
		t.Errorf("%d hosts are paced", paced)
	}
}

func TestWaiterWhoseTimeHasComeBeatsAPause(t *testing.T) {
	for range 20 { // the pause races with the timer
		onStage(t, hostmap.Config{Interval: time.Second}, func(s *stage) {
			s.arrive("a1", "a2")
			time.Sleep(time.Second)
			s.l.Pause("a", time.Hour)
			s.want("a1", "a2")
			equal(s.T, "PausedUntil", s.l.Hosts()["a"].PausedUntil, time.Now().Add(time.Hour))
		})
	}
}
