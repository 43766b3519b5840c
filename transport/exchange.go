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
	slot hostmap.Slot
	ctx  context.Context

	// Both are nil without a Timeout.
	cancel  context.CancelFunc
	timeout *timeoutError
}

func (x *exchange) limit(d time.Duration) {
	x.timeout = &timeoutError{d}
	x.ctx, x.cancel = context.WithTimeoutCause(x.ctx, d, x.timeout)
}

// end is for when the base needs the context no longer.
func (x *exchange) end() {
	if x.cancel != nil {
		x.cancel()
	}
	x.slot.Release()
}

// explain replaces an error that Timeout caused, since a base may report the
// end of its context in any words. Other errors pass unchanged.
func (x *exchange) explain(err error) error {
	if err != nil && x.timeout != nil && errors.Is(context.Cause(x.ctx), x.timeout) {
		return x.timeout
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
