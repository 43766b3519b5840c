package admit_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A spyClock is the system's clock, and counts what is asked of it.
type spyClock struct {
	admit.SystemClock
	readings, timers atomic.Int64 // timers are those that are pending
	late             bool         // no timer ever fires
}

func (c *spyClock) Now() time.Duration {
	c.readings.Add(1)
	return c.SystemClock.Now()
}

func (c *spyClock) AfterFunc(d time.Duration, f func()) func() bool {
	if c.late {
		return func() bool { return true }
	}
	c.timers.Add(1)
	timer := time.AfterFunc(d, func() { c.timers.Add(-1); f() })
	return func() bool {
		stopped := timer.Stop()
		if stopped {
			c.timers.Add(-1)
		}
		return stopped
	}
}

func limiterOn(clock *spyClock, hosts policy.Config) *admit.Limiter {
	hosts.Global = 20
	return admit.New(admit.Config{
		Sched: sched.Config{Order: sched.LeastBusy, Config: hosts}, MaxWaiting: 9, Clock: clock,
		Error: func(r admit.RefusalDetails) error { return r.Cause },
	})
}

func use(t *testing.T, l *admit.Limiter, key string) {
	slot, err := l.Acquire(t.Context(), key)
	if err != nil {
		t.Error(err)
	}
	slot.Release(nil)
}

func TestExpiredTimesAreForgottenUnprompted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := new(spyClock)
		l := limiterOn(clock, policy.Config{PerHost: 4, Interval: time.Second})
		use(t, l, "paced")
		l.Pause(admit.Target{Name: "paused"}, time.Minute)
		for _, want := range []int{2, 1, 0} {
			synctest.Wait()
			hosts := 0
			l.Hosts(false, func(string, sched.Usage, time.Time) { hosts++ })
			// The timer is for the hosts' alarms, so it goes with the last of them.
			if timers := clock.timers.Load(); hosts != want || timers != int64(min(want, 1)) {
				t.Errorf("%d hosts and %d timers, want %d hosts", hosts, timers, want)
			}
			time.Sleep(30 * time.Second)
		}
	})
}

func TestClockIsNotReadWithoutATimedFeature(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := new(spyClock)
		l := limiterOn(clock, policy.Config{PerHost: 1})
		l.SetRule(admit.Target{Name: "a"}, policy.Rule{Limit: 2})
		first, _ := l.Acquire(t.Context(), "b")
		go use(t, l, "b")
		synctest.Wait()
		first.Release(nil)
		use(t, l, "a")
		synctest.Wait()
		if clock.readings.Load() != 0 {
			t.Error("the clock was read")
		}
		l.SetRule(admit.Target{Name: "a"}, policy.Rule{Interval: time.Second})
		l.SetRule(admit.Target{Name: "a"}, policy.Rule{})
		clock.readings.Store(0)
		if use(t, l, "a"); clock.readings.Load() != 0 {
			t.Error("a deleted interval still has the clock read")
		}
	})
}

func TestNewcomerDoesNotBeatALateTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, order := limiterOn(&spyClock{late: true}, policy.Config{PerHost: 1}), make(chan string, 2)
		take := func(name string) {
			slot, _ := l.Acquire(t.Context(), "a")
			order <- name
			slot.Release(nil)
		}
		l.Pause(admit.Target{Name: "a"}, time.Second)
		go take("waiter")
		time.Sleep(time.Minute)

		l.Hosts(false, func(string, sched.Usage, time.Time) {})
		if u := l.Usage(); u.Requests != (sched.Counts{Waiting: 1}) {
			t.Errorf("looking at the limiter started work: %+v", u)
		}
		if take("newcomer"); <-order != "waiter" {
			t.Error("the newcomer went first")
		}
	})
}

// Each hold of the lock reads the clock once, so the readings count the holds.
func TestAlarmsThatFallDueTogetherRingInSteps(t *testing.T) {
	const hosts, mostInOneHold = 4000, 100
	for name, setAlarm := range map[string]func(*testing.T, *admit.Limiter, string){
		"pause": func(_ *testing.T, l *admit.Limiter, key string) { l.Pause(admit.Target{Name: key}, time.Second) },
		"interval": func(t *testing.T, l *admit.Limiter, key string) {
			l.SetRule(admit.Target{Name: key}, policy.Rule{Interval: time.Second})
			use(t, l, key)
		},
		"quota": func(t *testing.T, l *admit.Limiter, key string) {
			slot, _ := l.Acquire(t.Context(), key)
			slot.Report(policy.Feedback{Reset: time.Second})
			slot.Release(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				clock := new(spyClock)
				l := limiterOn(clock, policy.Config{PerHost: 1})
				for i := range hosts {
					setAlarm(t, l, strconv.Itoa(i))
				}
				clock.readings.Store(0)
				time.Sleep(time.Second)
				synctest.Wait()
				if holds := clock.readings.Load(); holds < hosts/mostInOneHold {
					t.Errorf("%d alarms rang in %d holds of the lock", hosts, holds)
				}
			})
		})
	}
}
