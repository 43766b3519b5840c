package admit

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// ErrQueueFull is the cause of a refusal under MaxWaiting.
var ErrQueueFull error = policy.Reason("the host's queue is full")

// A RefusalError says that work for Key never started.
type RefusalError struct {
	Key     string
	Cause   error
	trouble string // what kept the host shut at the time, if anything
}

func (e *RefusalError) Error() string {
	text := fmt.Sprintf("hostmap: not admitted for %q: %v", e.Key, e.Cause)
	if e.trouble != "" {
		text += " (the host was " + e.trouble + ")"
	}
	return text
}

func (e *RefusalError) Unwrap() []error { return []error{policy.ErrNotAdmitted, e.Cause} }

// Timeout is needed here because url.Error does not unwrap to look for it.
func (e *RefusalError) Timeout() bool { return errors.Is(e.Cause, context.DeadlineExceeded) }

// A Failure is a panic or a Goexit in user code, on one of our goroutines.
type Failure struct {
	Value any // nil for a Goexit
	stack []byte
}

func (f *Failure) Error() string {
	if f.Value == nil {
		return fmt.Sprintf("hostmap: runtime.Goexit was called\n\n%s", f.stack)
	}
	return fmt.Sprintf("hostmap: panic: %v\n\n%s", f.Value, f.stack)
}

func (f *Failure) Unwrap() error {
	err, _ := f.Value.(error)
	return err
}

// Guard calls f, and then failed if f panicked or called Goexit. A panic ends
// there. Nothing can stop a Goexit, so in that case Guard does not return.
func Guard(f func(), failed func(*Failure)) {
	returned := false
	defer func() {
		if !returned {
			failed(&Failure{Value: recover(), stack: debug.Stack()})
		}
	}()
	f()
	returned = true
}
