package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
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

func addAfter(t *testing.T, q *queue, d time.Duration, items ...string) {
	t.Helper()
	for _, item := range items {
		if err := q.AddAfter(context.Background(), item, d); err != nil {
			t.Error(err)
		}
	}
}

func TestDelayedItemsJoinInOrderAndAreWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := testkit.Limiter(t, hostmap.Config{PerHost: 1, MaxWaiting: 1}), time.Now()
		q := hostmap.NewQueue(t.Context(), l, host, func(context.Context, string) (string, error) {
			return time.Since(start).String(), nil
		})
		goroutines, late := runtime.NumGoroutine(), itemsOn("a", 1000)
		addAfter(t, q, time.Hour, late...)
		addAfter(t, q, time.Minute, "a-early")
		if runtime.NumGoroutine() > goroutines || len(l.Hosts()) > 0 {
			t.Errorf("delayed items have goroutines, or hosts: %v", l.Hosts())
		}
		addAfter(t, q, -1, "a-now")
		want := []string{"a-now 0s", "a-early 1m0s"}
		for _, item := range late {
			want = append(want, item+" 1h0m0s")
		}
		var got []string
		for item, r := range q.UntilIdle() {
			got = append(got, item+" "+r.Value)
		}
		equalSlices(t, "results", got, want...)
	})
}

func TestTurnedAwayItemsKeepTheirOrder(t *testing.T) {
	for name, stop := range map[string]func(*queue, context.CancelFunc){
		"Close":  func(q *queue, _ context.CancelFunc) { q.Close() },
		"cancel": func(_ *queue, cancel context.CancelFunc) { cancel() },
		"Remove": func(q *queue, _ context.CancelFunc) { q.Remove(func(string) bool { return true }) },
	} {
		t.Run(name, func(t *testing.T) { // on the real clock, so that slots are granted meanwhile
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			l := testkit.Limiter(t, hostmap.Config{Interval: 50 * time.Microsecond})
			q := hostmap.NewQueue(ctx, l, host, func(context.Context, string) (string, error) { return "", nil })
			place := map[string]int{}
			for i := range 20_000 {
				item := fmt.Sprintf("%c%d", 'a'+i%7, i)
				place[item] = i + i%3/2*20_000 // the delayed ones would have started last
				addAfter(t, q, time.Duration(i%3/2)*math.MaxInt64, item)
			}
			stop(q, cancel)
			var refused []int
			yielded := 0
			for item, r := range q.UntilIdle() {
				if yielded++; r.Err != nil {
					refused = append(refused, place[item])
				}
			}
			if yielded != len(place) || len(refused) < len(place)/3 || !slices.IsSorted(refused) {
				t.Errorf("%d yielded and %d refused; in order: %v", yielded, len(refused), slices.IsSorted(refused))
			}
		})
	}
}

func TestRemoveLeavesTheRunningAndTheRest(t *testing.T) {
	play(t, hostmap.Config{PerHost: 1}, true, func(s *stage) {
		q := hostmap.NewQueue(s.Context(), s.l, host, s.hold)
		add(s.T, q, "a1", "b1", "a2", "b2")
		addAfter(s.T, q, time.Hour, "a3")
		add(s.T, q, "a4")
		s.want("a1", "b1")
		onA := func(item string) bool { return s.l.Stats().Limit > 0 && strings.HasPrefix(item, "a") } // takes the lock
		equal(s.T, "removed", q.Remove(onA), 3)
		equal(s.T, "removed again", q.Remove(onA), 0)
		var got []string
		for item, r := range q.UntilIdle() {
			got = append(got, fmt.Sprint(item, " ", errors.Is(r.Err, hostmap.ErrNotAdmitted)))
			if item == "a3" {
				s.finish("a1", "b1", "b2")
			}
		}
		equalSlices(s.T, "results", got, "a2 true", "a4 true", "a3 true", "a1 false", "b1 false", "b2 false")
		equal(s.T, "time taken", time.Since(s.begun), 0)
	})
}

func TestResultsAreExactWhenEverythingRaces(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			const adders, each = 3, 40
			var ran, accepted [adders * each]atomic.Int32
			var removed atomic.Int64
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			l := testkit.Limiter(t, hostmap.Config{Global: 3, MaxWaiting: int(seed%2) * 4})
			q := hostmap.NewQueue(ctx, l, func(i int) string { return fmt.Sprint(i % 3) }, func(_ context.Context, i int) (int, error) {
				time.Sleep(time.Duration(i % 2))
				return int(ran[i].Add(1)), nil
			})
			var wg sync.WaitGroup
			for a := range adders {
				wg.Go(func() {
					rng := rand.New(rand.NewPCG(seed, uint64(a)))
					for i := a * each; i < (a+1)*each; i++ {
						time.Sleep(time.Duration(rng.IntN(4) / 3))
						var err error
						if rng.IntN(2) == 0 {
							err = q.Add(ctx, i)
						} else {
							err = q.AddAfter(ctx, i, time.Duration(rng.IntN(4)))
						}
						if err == nil {
							accepted[i].Add(1)
						}
						if n := rng.IntN(30); n < 5 {
							removed.Add(int64(q.Remove(func(i int) bool { return i%5 == n })))
						}
					}
				})
			}
			wg.Go(func() {
				time.Sleep(time.Duration(seed % 16))
				[]func(){q.Close, cancel}[seed/2%2]()
			})
			var yielded [adders * each]int32
			var asRemoved, refused int64
			for i, r := range q.UntilClosed() {
				yielded[i]++
				if (r.Err == nil) != (ran[i].Load() == 1) {
					t.Errorf("seed %d: item %d ran %d times, and has the error %v", seed, i, ran[i].Load(), r.Err)
				}
				if r.Err != nil {
					refused++
					asRemoved += int64(strings.Count(r.Err.Error(), "removed"))
				}
			}
			wg.Wait()
			for i, n := range yielded {
				equal(t, fmt.Sprint("seed ", seed, ": results of item ", i), n, accepted[i].Load())
			}
			if n := removed.Load(); n < asRemoved || n > refused { // the end may overtake a removal
				t.Errorf("seed %d: Remove counted %d, and %d of %d refusals name it", seed, n, asRemoved, refused)
			}
		})
	}
}
