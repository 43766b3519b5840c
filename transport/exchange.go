package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// An exchange is what one admitted request holds. Its methods may be called
// again, on any copy.
type exchange struct {
	slot     hostmap.Slot
	deadline *deadline // nil without a Timeout
}

// A deadline is the context that the base gets under a Timeout.
type deadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	err    timeoutError
}

func newDeadline(parent context.Context, limit time.Duration) *deadline {
	d := &deadline{err: timeoutError{limit}}
	d.ctx, d.cancel = context.WithTimeoutCause(parent, limit, &d.err)
	return d
}

// end is for when the base needs the context no longer. d may be nil.
func (d *deadline) end() {
	if d != nil {
		d.cancel()
	}
}

func (x exchange) end() {
	x.deadline.end()
	x.slot.Release()
}

// explain replaces an error that Timeout caused, since a base may report the
// end of its context in any words. Other errors pass unchanged.
func (x exchange) explain(err error) error {
	if d := x.deadline; err != nil && d != nil && errors.Is(context.Cause(d.ctx), &d.err) {
		return &timeoutError{d.err.limit} // a copy, which keeps no context alive
	}
	return err
}

// timeoutError is a net.Error, as the error for http.Client.Timeout is.
type timeoutError struct{ limit time.Duration }

func (e *timeoutError) Error() string {
	return fmt.Sprintf("transport: no complete response within the Timeout of %v", e.limit)
}

func (e *timeoutError) Unwrap() error   { return context.DeadlineExceeded }
func (e *timeoutError) Timeout() bool   { return true }
func (e *timeoutError) Temporary() bool { return true }
