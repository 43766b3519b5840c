package hostmap_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// A meter drives one host of a limiter that has no other limits, on synctest's clock.
type meter struct {
	*testing.T
	*hostmap.Limiter
}

func metered(t *testing.T, c hostmap.Config, test func(meter)) {
	c.Global, c.PerHost = 100, 100
	synctest.Test(t, func(t *testing.T) { test(meter{t, testkit.Limiter(t, c)}) })
}

// start wants a request of this cost to wait so long, within a microsecond.
func (m meter) start(cost int, want time.Duration) hostmap.Slot {
	m.Helper()
	began := time.Now()
	s, err := m.Acquire(hostmap.WithCost(m.Context(), cost), "a")
	if waited := time.Since(began); err != nil || (waited-want).Abs() > time.Microsecond {
		m.Errorf("a cost of %d waited %v, want %v; error: %v", cost, waited, want, err)
	}
	m.Cleanup(s.Release)
	return s
}

// held wants a request of this cost not to start within d.
func (m meter) held(cost int, d time.Duration) {
	m.Helper()
	ctx, cancel := context.WithTimeout(hostmap.WithCost(m.Context(), cost), d)
	defer cancel()
	if s, err := m.Acquire(ctx, "a"); err == nil {
		s.Release()
		m.Errorf("a cost of %d started", cost)
	}
}

func answered(s hostmap.Slot, f hostmap.Feedback) {
	s.Report(f)
	s.Release()
}

func tokensLeft(n int) hostmap.Feedback {
	return hostmap.Feedback{CostRemaining: n, CostReset: time.Minute}
}

func TestBucketAllowsAStartForEachRefill(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		answered(m.start(0, 0), hostmap.Feedback{Remaining: 0, Reset: time.Minute, Refill: 500})
		for range 3 {
			m.start(0, 120*time.Millisecond) // unanswered
			m.start(0, 120*time.Millisecond).Release()
		}
		m.Resume("a")
		m.start(0, 0)
	})
}

func TestCostFitsBesideTheUnanswered(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		small, large := m.start(10, 0), m.start(200, 0)
		answered(small, tokensLeft(250))
		m.held(51, time.Second)
		m.start(50, 0).Release() // with no word, so it counts as spent
		m.held(1, time.Second)
		answered(large, tokensLeft(30))
		m.start(30, 0)
	})
}

func TestLateAnswerDoesNotRaiseTheCosts(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		first, second := m.start(100, 0), m.start(100, 0)
		answered(second, tokensLeft(50))
		answered(first, tokensLeft(150))
		m.held(100, time.Second)
		answered(m.start(50, 0), tokensLeft(900)) // but a newer request's does
		m.start(900, 0)
	})
}

func TestLateAnswerDoesNotFillABucket(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		first, second := m.start(1, 0), m.start(599, 0)
		answered(second, hostmap.Feedback{CostRemaining: 0, CostRefill: 600, CostReset: time.Minute})
		answered(first, hostmap.Feedback{CostRemaining: 599, CostRefill: 1, CostReset: 100 * time.Millisecond})
		m.start(100, 10*time.Second)
	})
}

func TestCostThatCanNeverFitWaitsForAFullQuota(t *testing.T) {
	for _, refill := range []int{0, 600} {
		metered(t, hostmap.Config{}, func(m meter) {
			answered(m.start(600, 0), hostmap.Feedback{CostRemaining: 400, CostRefill: refill, CostReset: time.Minute})
			huge := m.start(math.MaxInt, time.Minute)
			m.held(1, time.Second)
			answered(huge, tokensLeft(1000))
			m.start(1, 0)
		})
	}
}

func TestWorkWithNoCostIsLikeTheRecent(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		for left := 10_250; left >= 250; left -= 100 {
			answered(m.start(0, 0), tokensLeft(left))
		}
		m.start(0, 0)
		m.start(0, 0)
		m.held(0, time.Second)
	})
}

func TestNamedWaitOverrulesTheCosts(t *testing.T) {
	for _, refill := range []int{0, 900} {
		metered(t, hostmap.Config{}, func(m meter) {
			answered(m.start(500, 0), hostmap.Feedback{
				Outcome: hostmap.Overloaded, Pause: 6 * time.Second, CostRemaining: 100, CostRefill: refill, CostReset: time.Hour,
			})
			m.start(500, 6*time.Second)
		})
	}
}

func TestBothQuotasHold(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		answered(m.start(1, 0), hostmap.Feedback{Refill: 60, Reset: time.Minute, CostRefill: 600, CostReset: time.Minute})
		m.start(1, time.Second)
		m.start(49, 4*time.Second)
	})
}

func TestQuotaAfterAResetIsLikeTheLast(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		for left := 2; left >= 0; left-- {
			answered(m.start(0, 0), hostmap.Feedback{Remaining: left, Reset: time.Minute})
		}
		first := m.start(0, time.Minute)
		m.start(0, 0)
		m.start(0, 0)
		m.held(0, time.Second)
		answered(first, hostmap.Feedback{Remaining: 99, Reset: time.Minute})
		m.start(0, 0)
		m.start(0, 0)
	})
}

func TestTaskWaitsForTheCostsAndSpendsNone(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		answered(m.start(1, 0), hostmap.Feedback{CostRefill: 600, CostReset: time.Minute})
		began := time.Now()
		hostmap.Map(hostmap.WithCost(m.Context(), 100), m.Limiter, []string{"a"}, func(key string) string { return key },
			func(context.Context, string) (int, error) { return 0, nil })
		if waited := time.Since(began).Round(time.Millisecond); waited != 10*time.Second {
			m.Errorf("the task waited %v, want 10s", waited)
		}
		m.start(100, 0)
	})
}

func TestHostWithABudgetIsForgotten(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		answered(m.start(1, 0), hostmap.Feedback{Refill: 1, Reset: time.Minute, CostReset: time.Minute})
		time.Sleep(90 * time.Second)
		if hosts := m.Hosts(); len(hosts) > 0 {
			m.Errorf("Hosts = %v", hosts)
		}
	})
}

func TestRefund(t *testing.T) {
	metered(t, hostmap.Config{Interval: time.Second, Burst: 10}, func(m meter) {
		m.Refund("a", 5) // a full bucket takes no more
		m.start(10, 0)
		time.AfterFunc(time.Second, func() { m.Refund("a", 4) })
		m.start(5, time.Second)
		m.Refund("a", -3)
		m.start(1, 4*time.Second)
		m.Refund("a", math.MinInt)
		m.held(1, time.Hour)
		m.Refund("a", math.MaxInt)
		m.start(10, 0)
	})
}

// The answers are slow, so only the account of what was sent lets these start.
func TestBucketThatRefillsWithinARoundTripIsNotWaitedFor(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		answered(m.start(0, 0), hostmap.Feedback{Remaining: 1, Refill: 1, Reset: time.Second})
		m.start(0, 0)
		m.start(0, time.Second)
		for range 3 { // more than the bucket holds are unanswered
			ctx, cancel := context.WithTimeout(m.Context(), 2*time.Second)
			s, err := m.Acquire(ctx, "a")
			cancel()
			equal(m.T, "the error", err, nil)
			m.Cleanup(s.Release)
		}
	})
}

func TestRejectionOfWhatSeemedToFitLeavesAReserve(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		bucket := func(left int, o hostmap.Outcome) hostmap.Feedback {
			return hostmap.Feedback{Outcome: o, CostRemaining: left, CostRefill: 1000 - left, CostReset: time.Duration(1000-left) * time.Second}
		}
		answered(m.start(100, 0), bucket(50, hostmap.Overloaded))
		answered(m.start(100, 50*time.Second), bucket(100, hostmap.Served))
		m.start(100, 100*time.Second)
	})
}

// The reset comes nearer while the bucket stays empty, so it is a window.
func TestRefillThatDoesNotComeIsNotCountedOn(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		reset := time.Now().Add(time.Minute)
		for _, wait := range []time.Duration{0, 2 * time.Second} {
			slot := m.start(0, wait)
			answered(slot, hostmap.Feedback{Outcome: hostmap.Overloaded, Refill: 30, Reset: time.Until(reset)})
		}
		m.start(0, time.Until(reset))
	})
}

func TestLastOfALongWindowIsSpentAtGrowingGaps(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		left := func(n int) hostmap.Feedback { return hostmap.Feedback{Remaining: n, Reset: time.Hour} }
		answered(m.start(0, 0), left(999))
		answered(m.start(0, 0), left(3))
		answered(m.start(0, 45*time.Second/64), left(2))
		answered(m.start(0, 45*time.Second/16), left(1))
		answered(m.start(0, 45*time.Second/4), left(11)) // it is a bucket
		answered(m.start(0, 0), left(0))
		check := m.start(0, 45*time.Second/4) // so it is not believed when it is empty, until it rejects
		answered(check, hostmap.Feedback{Outcome: hostmap.Overloaded, Reset: time.Hour})
		m.start(0, time.Hour)
	})
}

func TestResetOfOneSecondIsTimedFromItsFirstReport(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		m.Pause("b", 2*time.Hour) // which starts the limiter's clock
		time.Sleep(time.Hour)     // The first slot starts before its host has a policy, and so has no time.
		answered(m.start(0, 0), hostmap.Feedback{Remaining: 2, Reset: time.Second})
		answered(m.start(0, 0), hostmap.Feedback{Remaining: 1, Reset: time.Second})
		answered(m.start(0, time.Second/4), hostmap.Feedback{Remaining: 0, Reset: time.Second})
		m.start(0, 3*time.Second/4) // one asks for the new quota
		m.held(0, time.Second/2)
	})
}

func TestLateAnswerFromTheLastWindowSpendsNothingOfThis(t *testing.T) {
	metered(t, hostmap.Config{}, func(m meter) {
		late, next := m.start(0, 0), m.start(0, 0)
		answered(next, hostmap.Feedback{Remaining: 4, Reset: time.Minute})
		answered(late, hostmap.Feedback{Remaining: 0, Reset: time.Millisecond})
		for range 4 {
			m.start(0, 0)
		}
		m.held(0, 30*time.Second)
	})
}
