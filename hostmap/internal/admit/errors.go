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
	Condition string // what kept the host shut at the time, if anything
}

// Error returns the error for work that was refused before it came to wait.
func (l *Limiter) Error(key string, cause error) error {
	return l.cfg.Error(RefusalDetails{Key: key, Cause: cause})
}

// errorLocked returns the error for work of this cost that waited on a lane, or would have.
func (l *Limiter) errorLocked(ln *lane, cost int, cause error) error {
	now := l.sched.Now()
	w := l.orFleet(l.sched.WaitReason(ln, now, cost).Longer(l.sched.WaitReason(ln, now, ln.NextCost())))
	r := RefusalDetails{Key: ln.Key(), Cause: cause, Reason: w.Reason, Condition: l.sched.Status(ln, cost).Condition()}
	if w.Until > 0 {
		r.Until = l.clock.epoch.Add(w.Until)
	}
	return l.cfg.Error(r)
}

// orFleet takes why some work waits, as far as the scheduler knows.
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

func (f *PanicError) Error() string {
	if f.Value == nil {
		return fmt.Sprintf("hostmap: runtime.Goexit was called\n\n%s", f.stack)
	}
	return fmt.Sprintf("hostmap: panic: %v\n\n%s", f.Value, f.stack)
}

func (f *PanicError) Unwrap() error {
	err, _ := f.Value.(error)
	return err
}

// CatchPanic calls f, and then failed if f panicked or called Goexit. A panic ends
// there. Nothing can stop a Goexit, so in that case Guard does not return.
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
