package hostmap

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
	"time"
)

func TestExpiredTimesAreForgottenUnprompted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter(Config{Interval: time.Second})
		slot, _ := l.Acquire(t.Context(), "paced")
		slot.Release()
		l.Pause("paused", time.Minute)
		for _, want := range []int{2, 1, 0} {
			synctest.Wait()
			// Hosts would prompt the limiter to look at the clock.
			l.mu.Lock()
			if got := maps.Collect(l.sched.Hosts); len(got) != want || (l.clock.timer != nil) != (want > 0) {
				t.Errorf("hosts %v and timer %v, want %d hosts", got, l.clock.timer, want)
			}
			l.mu.Unlock()
			time.Sleep(30 * time.Second)
		}
	})
}

func TestClockIsNotReadWithoutATimedFeature(t *testing.T) {
	l := NewLimiter(Config{PerHost: 1, Order: LeastBusy, MaxWaiting: 9})
	l.SetRule("a", Rule{Limit: 2})
	Map(t.Context(), l, []string{"a", "a", "a", "b"}, Key, func(ctx context.Context, key string) (int, error) {
		slot, err := l.Acquire(ctx, key)
		slot.Release()
		return 0, err
	})
	if !l.clock.epoch.IsZero() || !l.stamp().IsZero() {
		t.Error("the clock was read")
	}
	l.SetRule("a", Rule{Interval: time.Second})
	if l.SetRule("a", Rule{}); l.sched.Timed() {
		t.Error("a deleted interval still has the clock read")
	}
}

func TestNewcomerDoesNotBeatALateTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, order := NewLimiter(Config{PerHost: 1}), make(chan string, 2)
		use := func(name string) {
			slot, _ := l.Acquire(t.Context(), "a")
			order <- name
			slot.Release()
		}
		l.Pause("a", time.Second)
		l.clock.timer.Stop()
		go use("waiter")
		time.Sleep(time.Minute)
		if use("newcomer"); <-order != "waiter" {
			t.Error("the newcomer went first")
		}
	})
}
