package hostmap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// ErrNotAdmitted means that a request or task never got a slot, and so never
// started. Every refusal by the limiter matches it under errors.Is, whatever the
// reason, and is a [NotAdmittedError].
//
// That alone does not make a retry safe. An earlier hop of a redirect may have
// been sent, or a task may have done some work before it passed the error on.
var ErrNotAdmitted = errNotAdmitted

// ErrQueueFull means that work was refused because too much was already waiting
// for its host: see [Config.MaxWaiting]. It also matches [ErrNotAdmitted].
var ErrQueueFull = errQueueFull

// ErrHostDown means that work was refused because its host has been down for
// [Config.GiveUpAfter]. It also matches [ErrNotAdmitted].
var ErrHostDown = errHostDown

// A NotAdmittedError says what had blocked work that the limiter refused. Every refusal
// is one: find it with [errors.As]. It matches [ErrNotAdmitted], and also its cause,
// such as [ErrQueueFull] or the error of a context.
type NotAdmittedError struct {
	Key string

	// Reason is why the work was waiting when it was refused. It is NoReason for work
	// that never came to wait, as when its context had already ended.
	Reason Reason

	// Until is when that reason ends, or zero if that is not known. Other work may
	// still be ahead then.
	Until time.Time

	cause     error
	condition string // the host's state in words, if that blocked the work
}

func notAdmitted(r admit.RefusalDetails) error {
	return &NotAdmittedError{Key: r.Key, Reason: Reason(r.Reason), Until: r.Until, cause: r.Cause, condition: r.Condition}
}

// Error names the key and the cause.
func (e *NotAdmittedError) Error() string {
	text := fmt.Sprintf("hostmap: not admitted for %q", e.Key)
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	if e.condition != "" {
		text += " (the host was " + e.condition + ")"
	}
	return text
}

// Unwrap returns [ErrNotAdmitted] and the cause.
func (e *NotAdmittedError) Unwrap() []error {
	if e.cause == nil {
		return []error{errNotAdmitted}
	}
	return []error{errNotAdmitted, e.cause}
}

// Timeout reports whether a deadline ended the wait. A url.Error asks for it.
func (e *NotAdmittedError) Timeout() bool { return errors.Is(e.cause, context.DeadlineExceeded) }

// These names keep the inner packages out of the documentation.
var (
	errNotAdmitted = policy.ErrNotAdmitted
	errHostDown    = policy.ErrHostDown
	errQueueFull   = admit.ErrQueueFull
)

// mustHave panics if the key or task function is missing. It does so on the caller's
// goroutine, before any work has started.
func mustHave(hasKey, hasTask bool) {
	if !hasKey {
		panic("hostmap: the key function is nil")
	}
	if !hasTask {
		panic("hostmap: the task function is nil")
	}
}
