package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

type queue = hostmap.Queue[string, string]

func add(t *testing.T, q *queue, items ...string) {
	t.Helper()
	for _, item := range items {
		if err := q.Add(context.Background(), item); err != nil {
			t.Error(err)
		}
	}
}

func TestQueueEndsWhenItsOwnWorkRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q *queue
		q = hostmap.NewQueue(t.Context(), testkit.Limiter(t, hostmap.Config{}), host, func(_ context.Context, item string) (string, error) {
			if time.Sleep(time.Second); len(item) < 6 {
				add(t, q, item+"t")
			}
			return item, nil
		})
		add(t, q, "a")
		yielded := 0
		for item := range q.UntilIdle() {
			if yielded++; len(item) < 6 {
				time.Sleep(time.Minute) // all else is idle meanwhile
				add(t, q, item+"l")
			}
		}
		equal(t, "yielded", yielded, 63)
		wantRefusal(t, q.Add(t.Context(), "late"), "l", false)
		equal(t, "a second loop", fmt.Sprint(testkit.Panic(func() { values(q.UntilClosed()) })), "hostmap: a Queue has only one loop in its life, and this is a second")
		equalSlices(t, "values of an empty queue", values(hostmap.NewQueue(t.Context(), nil, host, echo).UntilIdle()))
	})
}

func TestQueueKeepsAHostsOrderAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := testkit.Limiter(t, hostmap.Config{PerHost: 1}), time.Now()
		q, backlog := hostmap.NewQueue(t.Context(), l, host, busy(new(testkit.Peaks), host)), itemsOn("a", 12_000)
		goroutines := runtime.NumGoroutine()
		add(t, q, backlog...)
		add(t, q, "b")
		if n := runtime.NumGoroutine() - goroutines; n > 2 {
			t.Errorf("%d goroutines for 2 running tasks", n)
		}
		var got []string
		for item := range q.UntilIdle() {
			if item == "b" {
				equal(t, "b's time", time.Since(start), time.Second)
			} else {
				got = append(got, item)
			}
		}
		equal(t, "in order", slices.Equal(got, backlog), true)
	})
}

func TestCloseIsGraceful(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{PerHost: 1})
		q := hostmap.NewQueue(t.Context(), l, host, func(ctx context.Context, item string) (string, error) {
			time.Sleep(time.Minute)
			return item, ctx.Err()
		})
		l.Pause("p", forever)
		time.AfterFunc(time.Hour, func() { add(t, q, "a1", "a2", "p1") })
		time.AfterFunc(time.Hour+time.Second, func() { q.Close(); q.Close() })
		var seen []string
		for item, r := range q.UntilClosed() {
			seen = append(seen, fmt.Sprint(item, " ", errors.Is(r.Err, hostmap.ErrNotAdmitted), " ", r.Err == nil))
			wantRefusal(t, q.Add(t.Context(), "b"), "b", false)
		}
		equalSlices(t, "seen", seen, "a2 true false", "p1 true false", "a1 false true")
		l.Resume("p")
	})
}

func TestShutdownsThatRaceWithAdd(t *testing.T) {
	var events [3]atomic.Int64
	observe := func(_ context.Context, e hostmap.Event) { events[e.Kind].Add(1) }
	var ran, refused, turnedAway atomic.Int64
	for round := range 3000 {
		c := hostmap.Config{Global: 3, PerHost: 2, MaxWaiting: 5 * (round % 5), Observe: observe}
		l, graceful := hostmap.NewLimiter(c), round%2 == 0
		ctx, cancel := context.WithCancel(t.Context())
		var accepted, runs, yields [40]atomic.Int64
		q := hostmap.NewQueue(ctx, l, func(i int) string { return fmt.Sprint(i % 3) }, func(ctx context.Context, i int) (int, error) {
			runs[i].Add(1)
			if runtime.Gosched(); graceful && ctx.Err() != nil {
				t.Error("Close cut a running task")
			}
			return 1, nil
		})
		var wg sync.WaitGroup
		for adder := range 4 {
			wg.Go(func() {
				for i := adder; i < len(accepted); i += 4 {
					if i == round/2%len(accepted) {
						wg.Go(map[bool]func(){true: q.Close, false: cancel}[graceful])
					}
					if runtime.Gosched(); q.Add(ctx, i) == nil {
						accepted[i].Store(1)
					} else {
						turnedAway.Add(1)
					}
				}
			})
		}
		for i, r := range q.UntilClosed() {
			yields[i].Add(1)
			ran.Add(int64(r.Value))
			refused.Add(int64(1 - r.Value))
			if runs[i].Load() != int64(r.Value) || errors.Is(r.Err, hostmap.ErrNotAdmitted) == (r.Value == 1) {
				t.Fatalf("item %d ran %d times, and gave %+v", i, runs[i].Load(), r)
			}
		}
		wg.Wait()
		cancel()
		for i := range accepted {
			if a := accepted[i].Load(); yields[i].Load() != a || runs[i].Load() > a {
				t.Fatalf("round %d, item %d: accepted %d, run %d, yielded %d", round, i, a, runs[i].Load(), yields[i].Load())
			}
		}
		testkit.Idle(t, l)
	}
	equalSlices(t, "events", []int64{events[0].Load(), events[1].Load(), events[2].Load()}, ran.Load(), refused.Load(), ran.Load())
	if ran.Load() == 0 || refused.Load() == 0 || turnedAway.Load() == 0 {
		t.Error("there was no race")
	}
}

func TestLeavingAQueuesLoopStartsNothingMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{PerHost: 1})
		var peaks testkit.Peaks
		q := hostmap.NewQueue(t.Context(), l, host, func(ctx context.Context, item string) (string, error) {
			defer peaks.Enter(host(item))()
			if item == "b0" {
				time.Sleep(time.Second)
				return "", errors.New("fatal")
			}
			<-ctx.Done()
			time.Sleep(time.Second)
			return item, nil
		})
		add(t, q, itemsOn("ab", 100)...)
		for range q.UntilIdle() {
			synctest.Wait()
			break
		}
		testkit.Idle(t, l)
		now, total := peaks.Count()
		equalSlices(t, "running and started", []int{now, total}, 0, 3)
	})
}

func TestQueueRepeatsAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task, check := failWith(t, func() { panic("boom") })
		q := hostmap.NewQueue(t.Context(), testkit.Limiter(t, hostmap.Config{}), host, task)
		add(t, q, itemsOn("ab", 9)...)
		got := fmt.Sprint(testkit.Panic(func() { values(q.UntilClosed()) }))
		check()
		equal(t, "the panic shows its value", strings.Contains(got, "boom"), true)
	})
}

func TestQueueIsBoundedByMaxWaiting(t *testing.T) {
	play(t, hostmap.Config{PerHost: 1, MaxWaiting: 1}, true, func(s *stage) {
		q := hostmap.NewQueue(s.Context(), s.l, host, s.hold)
		add(s.T, q, "a1", "a2", "b1")
		wantRefusal(s.T, q.Add(s.Context(), "a3"), "a", false, hostmap.ErrQueueFull)
		s.finish("a1", "b1", "a2")
		equalSlices(s.T, "values", values(q.UntilIdle()), "a1", "b1", "a2")
	})
}

func TestAddsContextGivesOnlyAPriorityAndACost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := testkit.Limiter(t, hostmap.Config{PerHost: 1, Interval: time.Second, Burst: 5}), time.Now()
		q := hostmap.NewQueue(t.Context(), l, host, func(ctx context.Context, item string) (string, error) {
			began := time.Since(start)
			for range 2 { // the second waits if the cost was carried on
				slot, err := l.Acquire(ctx, item)
				if slot.Release(); err != nil {
					return "", err
				}
			}
			return fmt.Sprint(item, " ", began, " ", time.Since(start), " ", ctx.Value(nameKey{})), nil
		})
		ended, cancel := context.WithCancel(context.WithValue(t.Context(), nameKey{}, "not kept"))
		cancel()
		l.Pause("a", time.Second)
		add(t, q, "a-plain")
		equal(t, "error", q.Add(hostmap.WithCost(hostmap.WithPriority(ended, 1), 5), "a-dear"), nil)
		equalSlices(t, "values", values(q.UntilIdle()), "a-dear 1s 6s <nil>", "a-plain 6s 6s <nil>")
	})
}

func TestQueueGivesItsMemoryBack(t *testing.T) {
	const items = 50_000
	l, keys := testkit.Limiter(t, hostmap.Config{}), itemsOn("a", 100)
	gate, before := make(chan struct{}), testkit.LiveHeap()
	q := hostmap.NewQueue(t.Context(), l, strings.Clone, func(context.Context, string) (string, error) { <-gate; return "", nil })
	for i := range items {
		add(t, q, keys[i%len(keys)])
	}
	close(gate)
	left := items
	for range q.UntilIdle() {
		if left--; left == 0 && testkit.LiveHeap()-before > 500_000 {
			t.Errorf("%d bytes are kept by an empty queue", testkit.LiveHeap()-before)
		}
	}
}

func TestMaxTasksCapsTasksAlone(t *testing.T) {
	play(t, hostmap.Config{Global: 1, MaxTasks: 2}, true, func(s *stage) {
		s.arrive("a1", "b1", "c1")
		s.l.SetLimits(5, 0)
		s.want("a1", "b1")
	})
	play(t, hostmap.Config{Global: 1, MaxTasks: 2}, false, func(s *stage) {
		s.arrive("a1", "b1")
		s.want("a1")
	})
}

func TestClosedQueueWithNoLoopIsFreed(t *testing.T) {
	l := testkit.Limiter(t, hostmap.Config{})
	before := testkit.LiveHeap()
	for range 100 {
		q := hostmap.NewQueue(t.Context(), l, host, echo)
		add(t, q, "a"+strings.Repeat(" ", 100_000))
		q.Close()
	}
	testkit.Await(t, "the queues are freed", func() bool { return testkit.LiveHeap()-before < 1<<20 })
}

func TestLoopAfterCloseStillGetsEveryResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := hostmap.NewQueue(t.Context(), hostmap.NewLimiter(hostmap.Config{PerHost: 1}), host, func(ctx context.Context, _ string) (string, error) {
			time.Sleep(time.Second)
			return "ran", ctx.Err()
		})
		add(t, q, "a1", "a2")
		synctest.Wait()
		q.Close()
		time.Sleep(time.Hour)
		got := map[string]bool{}
		for item, r := range q.UntilClosed() {
			got[item] = r.Err == nil
		}
		equal(t, "results", fmt.Sprint(got), "map[a1:true a2:false]")
	})
}
