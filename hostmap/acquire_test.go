package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestEarliestWaiterWithRoomStarts(t *testing.T) {
	onStage(t, hostmap.Config{Global: 3, PerHost: 1}, func(s *stage) {
		s.arrive("a1", "a2", "a3", "b1")
		s.want("a1", "b1")
		s.arrive("c1", "d1", "b2")
		s.want("a1", "b1", "c1")
		s.finish("b1")
		s.want("a1", "c1", "d1")
		s.finish("a1")
		s.want("a2", "c1", "d1")
		s.finish("c1")
		s.want("a2", "b2", "d1")
	})
}

func TestDefaults(t *testing.T) {
	for name, l := range map[string]*hostmap.Limiter{
		"zero value": {},
		"zero":       hostmap.NewLimiter(hostmap.Config{}),
		"negative":   hostmap.NewLimiter(hostmap.Config{Global: -1, PerHost: -1, Interval: -1, Order: -1, MaxWaiting: -1}),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var peaks testkit.Peaks
				var wg sync.WaitGroup
				for i := range 200 {
					wg.Go(func() {
						key := strconv.Itoa(i / 20)
						defer acquire(t, l, key).Release()
						defer peaks.Enter(key)()
						time.Sleep(time.Second)
					})
					synctest.Wait()
				}
				equal(t, "Stats", l.Stats(), hostmap.Stats{Limit: 20, InFlight: 20, Waiting: 180})
				wg.Wait()
				peaks.Want(t, 20, 4)
				testkit.Idle(t, l)
			})
		})
	}
}

func TestReleaseTwiceFreesOneSlot(t *testing.T) {
	l := testkit.Limiter(t, hostmap.Config{})
	first := acquire(t, l, "a")
	duplicate := first
	first.Release()
	second := acquire(t, l, "a") // reuses the first one's state
	first.Release()
	duplicate.Release()
	hostmap.Slot{}.Release()
	equal(t, "InFlight", l.Stats().InFlight, 1)
	second.Release()
}

func TestAcquireDoesNotAllocate(t *testing.T) {
	l := testkit.Limiter(t, hostmap.Config{})
	keys := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		for _, key := range keys {
			slot, _ := l.Acquire(context.Background(), key)
			slot.Release()
		}
	}), 0)
}

func wantRefusal(t *testing.T, err error, key string, timeout bool, causes ...error) {
	t.Helper()
	for _, target := range append(causes, hostmap.ErrNotAdmitted) {
		if !errors.Is(err, target) {
			t.Fatalf("%v does not match %v", err, target)
		}
	}
	if !strings.Contains(err.Error(), strconv.Quote(key)) {
		t.Errorf("%q does not name the key %q", err, key)
	}
	equal(t, "Timeout through url.Error", (&url.Error{Err: err}).Timeout(), timeout)
}

func TestEndedContextIsRefusedDespiteRoom(t *testing.T) {
	onStage(t, hostmap.Config{}, func(s *stage) {
		cause := errors.New("shutting down")
		ctx, cancel := context.WithCancelCause(s.Context())
		cancel(cause)
		s.arriveWith(ctx, "a1")
		s.want()
		wantRefusal(s.T, s.errorOf("a1"), "a", false, context.Canceled, cause)
	})
}

func TestWaiterLeavesAtItsDeadline(t *testing.T) {
	onStage(t, hostmap.Config{PerHost: 1}, func(s *stage) {
		cause := errors.New("too late")
		ctx, cancel := context.WithTimeoutCause(s.Context(), time.Second, cause)
		defer cancel()
		s.arrive("a1")
		s.arriveWith(ctx, "a2")
		s.arrive("a3")
		time.Sleep(time.Second)
		wantRefusal(s.T, s.errorOf("a2"), "a", true, context.DeadlineExceeded, cause)
		s.finish("a1")
		s.want("a3")
	})
}

// A quiet context ends without closing Done, so a grant always comes first.
type quiet struct {
	context.Context
	ended atomic.Bool
}

func (q *quiet) Err() error {
	if q.ended.Load() {
		return context.Canceled
	}
	return nil
}

func TestEndedContextBeatsAGrant(t *testing.T) {
	onStage(t, hostmap.Config{PerHost: 1}, func(s *stage) {
		ctx := &quiet{Context: context.Background()}
		s.arrive("a1")
		s.arriveWith(ctx, "a2")
		s.arrive("a3")
		ctx.ended.Store(true)
		s.finish("a1")
		wantRefusal(s.T, s.errorOf("a2"), "a", false, context.Canceled)
		s.want("a3")
	})
}

func TestCancellationsRacingWithGrants(t *testing.T) {
	const workers, rounds = 20, 5000
	l := testkit.Limiter(t, hostmap.Config{Global: 3, PerHost: 2})
	var peaks testkit.Peaks
	var refused atomic.Int64
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := range rounds {
				key := strconv.Itoa((w + i) % 3)
				ctx, cancel := context.WithCancel(t.Context())
				wg.Go(func() {
					for range i % 8 {
						runtime.Gosched()
					}
					cancel()
				})
				slot, err := l.Acquire(ctx, key)
				if err != nil {
					refused.Add(1)
					continue
				}
				leave := peaks.Enter(key)
				runtime.Gosched()
				leave()
				slot.Release()
			}
		})
	}
	wg.Wait()
	peaks.Want(t, 3, 2)
	if n := refused.Load(); n == 0 || n == workers*rounds {
		t.Errorf("%d refusals: there was no race", n)
	}
	equal(t, "hosts in use", fmt.Sprint(l.Hosts()), "map[]")
}

func TestLimiterOutlivesABubble(t *testing.T) {
	l := testkit.Limiter(t, hostmap.Config{PerHost: 1})
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			l.Pause("a", time.Second)
			time.AfterFunc(time.Second, acquire(t, l, "a").Release)
			acquire(t, l, "a").Release()
			equal(t, "time taken", time.Since(start), 2*time.Second)
		})
	}
}
