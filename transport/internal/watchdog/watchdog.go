// Package watchdog ends a request that passes its Timeout or StallTimeout, or that the
// limiter fails for its server's silence. It does so by ending the context that the request
// is sent with.
package watchdog

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/internal/activity"
	"github.com/hostlimit/hostlimit/transport/internal/blame"
)

// These are the texts of the errors. Each has one verb, for the time limit.
const (
	timeoutFormat = "transport: no complete response within the Timeout of %v"
	stallFormat   = "transport: the server stalled: no progress within the StallTimeout of %v"
	silenceFormat = "transport: the server stalled: no progress in %v, while other work waited for the slot " +
		"(set Timeout, StallTimeout or a deadline to choose the limit, or a negative StallTimeout for none)"
)

// A Watchdog watches one request. Start must be its first call.
type Watchdog struct {
	ctx         context.Context
	cancel      context.CancelCauseFunc
	stopTimeout context.CancelFunc // nil without a Timeout
	timeoutErr  blame.Timeout      // the context's cause if Timeout runs out

	mu         sync.Mutex
	stallTimer *time.Timer    // nil without a StallTimeout
	stallErr   *blame.Timeout // the context's cause after a stall or FailSilent
}

// Start starts the timers, and returns the context to send the request with. A limit that is
// not positive is off. r tells whether the request is waiting for its server.
func (w *Watchdog) Start(ctx context.Context, r *activity.Request, timeout, stallTimeout time.Duration) context.Context {
	if timeout > 0 {
		w.timeoutErr = blame.Timeout{Format: timeoutFormat, Limit: timeout}
		ctx, w.stopTimeout = context.WithTimeoutCause(ctx, timeout, &w.timeoutErr)
	}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	if stallTimeout <= 0 {
		return w.ctx
	}
	w.mu.Lock() // The timer may fire before stallTimer is assigned.
	defer w.mu.Unlock()
	w.stallTimer = time.AfterFunc(stallTimeout, func() { w.checkStall(r.State(), stallTimeout) })
	return httptrace.WithClientTrace(w.ctx, &httptrace.ClientTrace{
		GotConn:              func(httptrace.GotConnInfo) { r.NoteProgress(0, 0) },
		GotFirstResponseByte: func() { r.NoteProgress(0, 0) },
	})
}

// checkStall fails the request if it has waited limit for its server. Otherwise it sets the
// timer for the soonest time at which that could be so. This is cheaper than resetting the
// timer on each read.
func (w *Watchdog) checkStall(s activity.State, limit time.Duration) {
	left := limit
	if !s.Idle {
		left -= s.SinceProgress
	}
	if left <= 0 {
		w.fail(stallFormat, limit)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// This races with Stop, which ends the context before it takes mu. So either this sees the
	// ended context, or Stop comes later and stops the timer that is set here.
	if w.ctx.Err() == nil {
		w.stallTimer.Reset(left)
	}
}

// FailSilent ends a request whose server has been silent for this long.
func (w *Watchdog) FailSilent(d time.Duration) { w.fail(silenceFormat, d.Round(time.Minute)) }

// fail ends the context with a timeout error. It stores the error first, so that Explain
// finds it as soon as the base returns.
func (w *Watchdog) fail(format string, limit time.Duration) {
	cause := &blame.Timeout{Format: format, Limit: limit}
	w.mu.Lock()
	w.stallErr = cause
	w.mu.Unlock()
	w.cancel(cause)
}

// Context returns the context that the watchdog ends.
func (w *Watchdog) Context() context.Context { return w.ctx }

// Stop ends the request's context and stops the timers. It may be called more than once.
func (w *Watchdog) Stop() {
	w.cancel(nil)
	if w.stopTimeout != nil {
		w.stopTimeout()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stallTimer != nil {
		w.stallTimer.Stop()
	}
}

// Explain returns the watchdog's own error in place of err if the watchdog ended the
// context, since a base may report that with any error. Otherwise it returns err.
func (w *Watchdog) Explain(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, cause := range [...]*blame.Timeout{&w.timeoutErr, w.stallErr} {
		if err != nil && cause != nil && errors.Is(context.Cause(w.ctx), cause) {
			// A pointer into w would keep the whole request in memory for as long as the error.
			copied := *cause
			return &copied
		}
	}
	return err
}
