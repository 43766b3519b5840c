package hostmap

import (
	"context"
	"errors"
	"fmt"
)

// ErrNotAdmitted matches every refusal: this admission never happened. That
// alone does not make a retry safe, since an earlier hop of a redirect, or a
// task that passes the error on, may have done work.
var ErrNotAdmitted = errors.New("hostmap: not admitted")

// ErrQueueFull matches a refusal under [Config.MaxWaiting]. It also matches
// [ErrNotAdmitted].
var ErrQueueFull error = queueFullError{}

type queueFullError struct{}

func (queueFullError) Error() string { return "the host's queue is full" }
func (queueFullError) Unwrap() error { return ErrNotAdmitted }

type refusalError struct {
	key   string
	cause error
}

func (e *refusalError) Error() string {
	return fmt.Sprintf("hostmap: not admitted for %q: %v", e.key, e.cause)
}

func (e *refusalError) Unwrap() []error { return []error{ErrNotAdmitted, e.cause} }

// Timeout is needed here because url.Error does not unwrap to look for it.
func (e *refusalError) Timeout() bool { return errors.Is(e.cause, context.DeadlineExceeded) }

// whyEnded returns an error that matches both the error and the cause of an
// ended context.
func whyEnded(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if cause == nil || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}
