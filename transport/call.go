package transport

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/activity"
	"github.com/hostlimit/hostlimit/transport/internal/pool"
	"github.com/hostlimit/hostlimit/transport/internal/watchdog"
)

// A call is the state of one request, from its wait for a slot to the end of its
// response's body. Its parts are embedded by value, so that they share one allocation.
type call struct {
	// These are set up before the request is sent.
	req        *http.Request // as the caller passed it
	activity   activity.Request
	slot       hostmap.Slot // zero if outer is set
	outer      *call        // the call whose slot covers this one, or nil; see nested.go
	ctx        callContext
	watchdog   watchdog.Watchdog
	pooled     pool.Request
	hasTimeout bool // Timeout or StallTimeout is positive

	body responseBody // set up when the response arrives, if it needs a wrapper

	slotFreed atomic.Bool
	ended     atomic.Bool           // end has been called
	uploading atomic.Bool           // the base has begun to read the request's body, and has not finished
	panicked  atomic.Pointer[error] // see savePanic

	// A nested Transport that forwards this request sets these. See forwardsOuter.
	innerFeedback      atomic.Pointer[boundedFeedback] // what it read from the response or error
	innerReleasesEarly atomic.Bool                     // it would free the slot at the headers
}

// start starts the timeouts, and returns the request to send: a copy of the caller's, with a
// context that the watchdog can end.
func (c *call) start(t *Transport) *http.Request {
	c.ctx = callContext{c.req.Context(), t.limiter, c}
	ctx := c.watchdog.Start(&c.ctx, &c.activity, t.Timeout, t.StallTimeout)
	_, hasDeadline := ctx.Deadline()
	if hasDeadline || t.StallTimeout != 0 {
		// The limiter knows only the call that holds the slot, so that is the one to exempt.
		cmp.Or(c.outer, c).activity.ExemptFromSilenceLimit()
	}
	c.activity.NoteProgress(1, 0) // It waits for the server until the caller has the response.
	return c.req.WithContext(ctx)
}

// end is called when the response has ended, or none will come. It frees the slot last, so
// that the next request starts only after this one has been stopped. It may be called more
// than once.
func (c *call) end() {
	defer c.freeSlot()
	c.ended.Store(true)
	// A server may respond before it has read the whole request. With no timeout, the upload
	// then goes on, as it does with plain net/http, and uploadClosed calls stopIO.
	//
	// This races with uploadClosed. Each writes its own flag before it reads the other's, so
	// at least one of them calls stopIO.
	if c.hasTimeout || !c.uploading.Load() {
		c.stopIO()
	}
}

// uploadClosed is called when the base closes the request's body. It does what was put off
// for the upload's sake: stopping an ended call, or reading the response ahead.
func (c *call) uploadClosed() {
	c.uploading.Store(false)
	if c.ended.Load() {
		c.stopIO()
	} else {
		c.body.armReadAhead()
	}
}

// stopIO tells the pool that the request needs no connection, and ends the request's context
// and timers. It may be called more than once.
func (c *call) stopIO() {
	c.pooled.End()
	c.watchdog.Stop()
}

// freeSlot releases the slot. It may be called more than once, and concurrently.
func (c *call) freeSlot() {
	// Release is safe to repeat, so the check only saves taking the limiter's lock. The flag
	// is set afterwards, so that a concurrent call cannot return while the slot is still held.
	// It is deferred because the observer may panic in Release.
	if !c.slotFreed.Load() {
		defer c.slotFreed.Store(true)
		c.slot.Release()
	}
}

// Evict implements activity.Transport.
func (c *call) Evict() {
	defer c.savePanic()
	c.freeSlot()
}

// FailSilent implements activity.Transport.
func (c *call) FailSilent(d time.Duration) { c.watchdog.FailSilent(d) }

// savePanic is deferred on goroutines that the caller does not own, where a panic in the
// observer, the coordinator or the base would end the process. It saves the panic for
// rethrowPanic.
func (c *call) savePanic() {
	value := recover()
	if value != nil {
		err := fmt.Errorf("transport: panic while reading ahead or freeing a request's slot: %v\n\n%s", value, debug.Stack())
		c.panicked.Store(&err)
	}
}

// rethrowPanic raises a saved panic, once, on the goroutine that reads or closes the body.
//
// It does not wait for the other goroutines, so a panic that comes later may be lost.
// Waiting would deadlock if the observer, running on one of them, closed this body.
func (c *call) rethrowPanic() {
	if c.panicked.Load() == nil {
		return
	}
	err := c.panicked.Swap(nil)
	if err != nil {
		panic(*err)
	}
}

// afterDone is context.AfterFunc, except that it allocates nothing for a context that can
// never end.
func afterDone(ctx context.Context, f func()) (stop func() bool) {
	if ctx.Done() == nil {
		return func() bool { return false }
	}
	return context.AfterFunc(ctx, f)
}
