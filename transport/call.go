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

// A call is one request, from its wait for a slot to the end of its body.
type call struct {
	// These are fixed before the request is sent.
	req        *http.Request // the caller's
	activity   activity.Request
	slot       hostmap.Slot // the zero one if outer is set
	outer      *call        // holds the slot for this one: see nested.go
	ctx        callContext
	watchdog   watchdog.Watchdog
	pooled     pool.Request
	hasTimeout bool // by Timeout or StallTimeout

	body responseBody

	slotFreed, ended   atomic.Bool
	uploading          atomic.Bool                     // the request's body has been read in part, and is open
	innerFeedback      atomic.Pointer[boundedFeedback] // what a nested Transport read in the response
	innerReleasesEarly atomic.Bool                     // that one would have freed the slot at the headers
	panicked           atomic.Pointer[error]           // see keepPanic
}

// start returns a copy of the request to send in its place.
func (c *call) start(t *Transport) *http.Request {
	c.ctx = callContext{c.req.Context(), t.limiter, c}
	ctx := c.watchdog.Start(&c.ctx, &c.activity, t.Timeout, t.StallTimeout)
	_, hasDeadline := ctx.Deadline()
	if hasDeadline || t.StallTimeout != 0 {
		cmp.Or(c.outer, c).activity.ExemptFromSilenceLimit()
	}
	c.activity.NoteProgress(1, 0) // it waits for the server until the caller has the response
	return c.req.WithContext(ctx)
}

// end is called when the response has ended, or none will come. It may be called again.
func (c *call) end() {
	defer c.freeSlot()
	c.ended.Store(true)
	// With no time limit, an upload goes on after an early answer, as it does with plain
	// net/http. This races with uploadClosed, and at least one sees the other.
	if c.hasTimeout || !c.uploading.Load() {
		c.stopIO()
	}
}

func (c *call) uploadClosed() {
	c.uploading.Store(false)
	if c.ended.Load() {
		c.stopIO()
	} else {
		c.body.armReadAhead()
	}
}

// stopIO is called when the request needs its connection and its context no longer.
func (c *call) stopIO() {
	c.pooled.End()
	c.watchdog.Stop()
}

// freeSlot frees the slot. It may be called many times.
func (c *call) freeSlot() {
	if !c.slotFreed.Load() { // saves a turn at the limiter's lock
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

// savePanic is deferred on the transport's own goroutines, where a panic of the observer,
// the coordinator or the base would end the process. It keeps one for the body's owner.
func (c *call) savePanic() {
	value := recover()
	if value != nil {
		err := fmt.Errorf("transport: panic while reading ahead or freeing a request's slot: %v\n\n%s", value, debug.Stack())
		c.panicked.Store(&err)
	}
}

// rethrowPanic misses a panic that is still to come, which is then dropped. Waiting for
// it would deadlock an observer that closes this body.
func (c *call) rethrowPanic() {
	if c.panicked.Load() == nil {
		return
	}
	err := c.panicked.Swap(nil)
	if err != nil {
		panic(*err)
	}
}

// afterDone has call run when ctx ends, unless it is stopped first.
func afterDone(ctx context.Context, f func()) (stop func() bool) {
	if ctx.Done() == nil {
		return func() bool { return false }
	}
	return context.AfterFunc(ctx, f)
}
