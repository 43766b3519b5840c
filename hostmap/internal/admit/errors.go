package admit

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// ErrQueueFull is the cause of a refusal under MaxWaiting.
var ErrQueueFull error = policy.Cause("the host's queue is full")

// RefusalDetails describes work for Key that never started.
type RefusalDetails struct {
	Key       string
	Cause     error
	Reason    policy.Reason
	Until     time.Time
	Condition string // the host's state in words, if that blocked the work
}

// Error returns the error for work that was refused before it came to wait.
func (l *Limiter) Error(key string, cause error) error {
	return l.cfg.Error(RefusalDetails{Key: key, Cause: cause})
}

// errorLocked returns the error for work of this cost that waited on a lane, or would
// have. The error says why the work waited. The work cannot pass the lane's first waiter,
// so that waiter's reason is given if it lasts longer.
func (l *Limiter) errorLocked(ln *lane, cost int, cause error) error {
	now := l.sched.Now()
	own := l.sched.WaitReason(ln, now, cost)
	first := l.sched.WaitReason(ln, now, ln.NextCost())
	w := l.orFleet(own.Longer(first))
	r := RefusalDetails{Key: ln.Key(), Cause: cause, Reason: w.Reason, Condition: l.sched.Status(ln, cost).Condition()}
	if w.Until > 0 {
		r.Until = l.clock.epoch.Add(w.Until)
	}
	return l.cfg.Error(r)
}

// orFleet returns w, the scheduler's reason why some work waits. If the scheduler knows of
// none and there is a coordinator, the work must be waiting for the fleet.
func (l *Limiter) orFleet(w policy.Wait) policy.Wait {
	if l.fleet != nil {
		return w.Longer(policy.Wait{Reason: policy.HeldByFleet})
	}
	return w
}

// A PanicError is a panic or a Goexit in user code, on one of our goroutines.
type PanicError struct {
	Value any // nil for a Goexit
	stack []byte
}

// Error includes the stack of the goroutine that panicked.
func (e *PanicError) Error() string {
	if e.Value == nil {
		return fmt.Sprintf("hostmap: runtime.Goexit was called\n\n%s", e.stack)
	}
	return fmt.Sprintf("hostmap: panic: %v\n\n%s", e.Value, e.stack)
}

// Unwrap returns the panic's value, if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// CatchPanic calls f, and then failed if f panicked or called Goexit. A panic ends
// there. Nothing can stop a Goexit, so in that case CatchPanic does not return.
func CatchPanic(f func(), failed func(*PanicError)) {
	returned := false
	defer func() {
		if !returned {
			failed(&PanicError{Value: recover(), stack: debug.Stack()})
		}
	}()
	f()
	returned = true
}
