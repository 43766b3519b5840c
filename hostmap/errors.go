package hostmap

import (
	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// ErrNotAdmitted matches every refusal: this admission never happened. That
// alone does not make a retry safe, since an earlier hop of a redirect, or a
// task that passes the error on, may have done work.
var ErrNotAdmitted = errNotAdmitted

// ErrQueueFull matches a refusal under [Config.MaxWaiting]. It also matches
// [ErrNotAdmitted].
var ErrQueueFull = errQueueFull

// ErrHostDown matches the refusal of work for a host that has been unreachable
// for [Config.GiveUpAfter]. It also matches [ErrNotAdmitted].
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
