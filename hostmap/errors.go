package hostmap

import (
	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// ErrNotAdmitted means that a request or task never got a slot, and so never
// started. Every refusal by the limiter matches it under errors.Is, whatever the
// reason.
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

// These names keep the inner packages out of the documentation.
var (
	errNotAdmitted = policy.ErrNotAdmitted
	errHostDown    = policy.ErrHostDown
	errQueueFull   = admit.ErrQueueFull
)

// mustHave fails on the caller's goroutine, before any work has started.
func mustHave(hasKey, hasTask bool) {
	if !hasKey {
		panic("hostmap: the key function is nil")
	}
	if !hasTask {
		panic("hostmap: the task function is nil")
	}
}
