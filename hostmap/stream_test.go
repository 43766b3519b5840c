package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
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

type (
	results    = iter.Seq2[string, hostmap.Result[string]]
	streamFunc = func(context.Context, *hostmap.Limiter, int, iter.Seq[string], func(string) string,
		func(context.Context, string) (string, error)) results
)

// bothStreams runs a test in a bubble, for Stream and for StreamUnordered.
func bothStreams(t *testing.T, test func(t *testing.T, l *hostmap.Limiter, stream streamFunc)) {
	for name, stream := range map[string]streamFunc{
		"ordered": hostmap.Stream[string, string], "unordered": hostmap.StreamUnordered[string, string],
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, testkit.Limiter(t, hostmap.Config{}), stream) })
		})
	}
}

func values(seq results) (got []string) {
	for _, r := range seq {
		got = append(got, r.Value)
	}
	return got
}

// An endless input counts what was pulled from it, on hosts a and b in turn.
type endless struct {
	pulled  atomic.Int64
	stopped atomic.Bool
}

func (e *endless) items(yield func(string) bool) {
	defer e.stopped.Store(true)
	for i := 0; ; i++ {
		if e.pulled.Add(1); !yield(fmt.Sprintf("%c%d", 'a'+i%2, i/2)) {
			return
		}
	}
}

func from(c <-chan string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for item := range c {
			if !yield(item) {
				return
			}
		}
	}
}

func TestStreamKeepsOrderAndCaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := itemsOn("abcdefg", 20)
		for _, window := range []int{-1, 0, 100, math.MaxInt} {
			var peaks testkit.Peaks
			seq := hostmap.Stream(t.Context(), nil, window, slices.Values(items), host, func(_ context.Context, item string) (string, error) {
				defer peaks.Enter(host(item))()
				time.Sleep(time.Duration(len(items) - slices.Index(items, item)))
				return item, nil
			})
			equalSlices(t, "values", values(seq), items...)
			equalSlices(t, "values of a second loop", values(seq), items...)
			peaks.Want(t, 20, 4)
		}
		equalSlices(t, "values of no input", values(hostmap.Stream(t.Context(), nil, 0, slices.Values(items[:0]), host, echo)))
	})
}

func TestSlowLoopBoundsThePullAndHoldsNoSlot(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		for window, want := range map[int]int64{1: 1, 7: 7, 0: 10_000} {
			var input endless
			var done int64
			for item, r := range stream(t.Context(), l, window, input.items, host, echo) {
				synctest.Wait()
				equal(t, "result", r, hostmap.Result[string]{Value: item})
				done++
				equal(t, "pulled ahead", input.pulled.Load()-done, want)
				if testkit.Idle(t, l); done == 3 {
					break
				}
			}
			equal(t, "input stopped", input.stopped.Load(), true)
			equal(t, "pulled in all", input.pulled.Load(), want+3)
		}
	})
}

func TestInputFedByItsOwnResults(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		for window := range 3 {
			frontier, last := make(chan string), ""
			go func() { frontier <- "a" }()
			for last = range stream(t.Context(), l, window, from(frontier), host, echo) {
				if len(last) < 50 {
					frontier <- last + "a"
				} else {
					close(frontier)
				}
			}
			equal(t, "steps", len(last), 50)
		}
	})
}

func TestFullWindowTakesOneItemForEachResult(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		const window = 3
		frontier, yielded := make(chan string), 0
		input := func(yield func(string) bool) {
			if yield("a") && yield("b") && yield("c") {
				from(frontier)(yield)
			}
		}
		for item := range stream(t.Context(), l, window, input, host, echo) {
			if yielded++; yielded < 50 {
				frontier <- item
			} else if yielded == 50 {
				close(frontier)
			}
		}
		equal(t, "yielded", yielded, 49+window)
	})
}

func TestStalledFirstItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := append([]string{"stalled"}, itemsOn("a", 99)...)
		var finished atomic.Int64
		task := func(_ context.Context, item string) (string, error) {
			if item == "stalled" {
				time.Sleep(time.Hour)
				return fmt.Sprint("after ", finished.Swap(0)), nil
			}
			finished.Add(1)
			return item, nil
		}
		equal(t, "last unordered", values(hostmap.StreamUnordered(t.Context(), nil, 5, slices.Values(items), host, task))[99], "after 99")
		equal(t, "first ordered", values(hostmap.Stream(t.Context(), nil, 5, slices.Values(items), host, task))[0], "after 4")
	})
}

func TestCancelledStreamYieldsAllThatItPulled(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		var input endless
		ran, refused := 0, 0
		for item, r := range stream(ctx, l, 30, input.items, host, busy(new(testkit.Peaks), host)) {
			if r.Err == nil {
				ran++
				continue
			}
			wantRefusal(t, r.Err, host(item), true, context.DeadlineExceeded)
			refused++
		}
		equalSlices(t, "ran, refused and pulled", []int{ran, refused, int(input.pulled.Load())}, 8, 22, 30)

		equalSlices(t, "values under an ended context", values(stream(ctx, l, 0, input.items, host, echo)))
		synctest.Wait()
		equal(t, "pulled", input.pulled.Load(), 30)
	})
}

func TestStreamDoesNotWaitForABlockedInput(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		for _, leave := range []bool{false, true} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			input := make(chan string, 1)
			input <- "a"
			for range stream(ctx, l, 0, from(input), func(item string) string {
				equal(t, "item", item, "a")
				return item
			}, echo) {
				if synctest.Wait(); leave {
					break
				}
			}
			cancel()
			input <- "dropped" // the bubble cannot end unless this stops the input
		}
	})
}

func TestItemThatRacesWithTheEndIsYielded(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		// The cancellation comes after the pull, and before the item is queued.
		key := func(item string) string { cancel(); time.Sleep(time.Second); return item }
		yielded := 0
		for item, r := range stream(ctx, l, 0, slices.Values([]string{"a", "b"}), key, echo) {
			wantRefusal(t, r.Err, item, false, context.Canceled)
			yielded++
		}
		equal(t, "yielded", yielded, 1)
	})
}

func TestEveryWayOutOfAStreamLeavesNothing(t *testing.T) {
	boom := errors.New("boom")
	for _, where := range []string{"task", "key", "input", "loop"} {
		for how, fail := range map[string]func(){"panic": func() { panic(boom) }, "Goexit": runtime.Goexit} {
			t.Run(where+" "+how, func(t *testing.T) {
				bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
					got, returned := failStream(t, l, stream, where, fail)
					err, _ := got.(error)
					if returned || errors.Is(err, boom) != (how == "panic") {
						t.Errorf("returned: %v, panicked with %v", returned, got)
					}
				})
			})
		}
	}
	t.Run("break", func(t *testing.T) {
		bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
			_, returned := failStream(t, l, stream, "nowhere", nil)
			equal(t, "returned", returned, true)
		})
	})
}

// failStream calls fail in one place, while eight tasks run and others wait.
func failStream(t *testing.T, l *hostmap.Limiter, stream streamFunc, where string, fail func()) (panicked any, returned bool) {
	at := func(place, item string) {
		if place == where && strings.HasPrefix(item, "x") {
			time.Sleep(time.Second)
			fail()
		}
	}
	items := append(itemsOn("ab", 9), "x")
	if where == "loop" || where == "nowhere" {
		slices.Reverse(items)
	}
	input := func(yield func(string) bool) {
		for _, item := range items {
			if at("input", item); !yield(item) {
				return
			}
		}
	}
	var peaks testkit.Peaks
	task := func(ctx context.Context, item string) (string, error) {
		if at("task", item); item != "x" {
			defer peaks.Enter(host(item))()
			<-ctx.Done()
			time.Sleep(time.Second)
		}
		return item, nil
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		panicked = testkit.Panic(func() {
			for item := range stream(t.Context(), l, 0, input, func(item string) string { at("key", item); return host(item) }, task) {
				at("loop", item)
				time.Sleep(time.Second)
				break
			}
			returned = true
		})
	})
	wg.Wait()
	testkit.Idle(t, l)
	if now, total := peaks.Count(); now != 0 || total != 8 {
		t.Errorf("%d tasks run and %d started, want 0 and 8", now, total)
	}
	return panicked, returned
}

func TestPanicAfterCancellationReachesTheLoop(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if testkit.Panic(func() {
			values(stream(ctx, l, 0, slices.Values([]string{"a"}), host, func(context.Context, string) (string, error) {
				time.Sleep(time.Minute)
				panic("late")
			}))
		}) == nil {
			t.Error("no panic")
		}
	})
}

func TestStreamWaitsASecondForAnItemThatIsBeingMade(t *testing.T) {
	bothStreams(t, func(t *testing.T, l *hostmap.Limiter, stream streamFunc) {
		for making, want := range map[time.Duration]int{300 * time.Millisecond: 11, time.Hour: 10} {
			ctx, cancel := context.WithCancel(t.Context())
			input := func(yield func(string) bool) {
				for i := 0; yield("a"); i++ {
					if i == 9 {
						cancel()
						time.Sleep(making)
					}
				}
			}
			start := time.Now()
			equal(t, "yielded", len(values(stream(ctx, l, 0, input, host, echo))), want)
			equal(t, "time taken", time.Since(start), min(making, time.Second))
			time.Sleep(making)
		}
	})
}
