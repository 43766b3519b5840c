package hostmap

import (
	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// ErrNotAdmitted matches every refusal: this admission never happened. That
// alone does not make a retry safe, since an earlier hop of a redirect, or a
// task that passes the error on, may have done work.
var ErrNotAdmitted = errNotAdmitted

// ErrQueueFull matches a refusal under [Config.MaxWaiting]. It also matches
// [ErrNotAdmitted].
var ErrQueueFull = errQueueFull

// These names keep the inner package out of the documentation.
var (
	errNotAdmitted = admit.ErrNotAdmitted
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
