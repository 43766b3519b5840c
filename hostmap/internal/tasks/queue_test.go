package tasks_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/hostmap/internal/tasks"
)

// A hookClock runs each function that it is sent during one reading.
type hookClock struct {
	admit.SystemClock
	hooks chan func()
}

func (c hookClock) Now() time.Duration {
	select {
	case hook := <-c.hooks:
		hook()
	default:
	}
	return c.SystemClock.Now()
}

// With an observer, Add reads the clock after it has found the queue open, and
// before it queues the item. A Close at that moment finds nothing to withdraw.
func TestItemQueuedJustAfterCloseIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := hookClock{hooks: make(chan func(), 1)}
		l := admit.New(admit.Config{
			Sched:   sched.Config{Config: policy.Config{Global: 1, PerHost: 1}},
			Clock:   clock,
			Error:   func(r admit.RefusalDetails) error { return r.Cause },
			Observe: func(context.Context, admit.Event) {},
		})
		l.Pause(admit.Target{Name: "a"}, time.Hour)
		q := tasks.NewQueue(t.Context(), l, func(context.Context, int) (int, error) { return 0, nil })
		clock.hooks <- q.Close
		if err := q.Add(t.Context(), "a", 1, 0, true); err != nil {
			t.Fatal(err)
		}
		start, refused := time.Now(), 0
		q.Loop(false, func(_, _ int, err error) bool {
			if err != nil {
				refused++
			}
			return true
		})
		if waited := time.Since(start); refused != 1 || waited != 0 {
			t.Errorf("%d refusals after %v, want one at once", refused, waited)
		}
	})
}
