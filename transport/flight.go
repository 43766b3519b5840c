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

// A flight is one request, from its wait for a slot to the end of its body.
type flight struct {
	// These are fixed before the request is sent.
	req      *http.Request // the caller's
	activity activity.Request
	slot     hostmap.Slot // the zero one if outer is set
	outer    *flight      // holds the slot for this one: see nested.go
	marked   markedContext
	watchdog watchdog.Watchdog
	pooled   pool.Request
	limited  bool // by Timeout or StallTimeout

	body body

	freed, ended  atomic.Bool
	uploading     atomic.Bool             // the request's body has been read in part, and is open
	inner         atomic.Pointer[reading] // what a nested Transport read in the response
	innerReleased atomic.Bool             // that one would have freed the slot at the headers
	panicked      atomic.Pointer[error]   // see keepPanic
}

// start returns a copy of the request to send in its place.
func (f *flight) start(t *Transport) *http.Request {
	f.marked = markedContext{f.req.Context(), t.limiter, f}
	ctx := f.watchdog.Start(&f.marked, &f.activity, t.Timeout, t.StallTimeout)
	_, hasDeadline := ctx.Deadline()
	if hasDeadline || t.StallTimeout != 0 {
		cmp.Or(f.outer, f).activity.ExemptFromSilenceLimit()
	}
	f.activity.NoteProgress(1, 0) // it waits for the server until the caller has the response
	return f.req.WithContext(ctx)
}

// end is called when the response has ended, or none will come. It may be called again.
func (f *flight) end() {
	defer f.free()
	f.ended.Store(true)
	// With no time limit, an upload goes on after an early answer, as it does with plain
	// net/http. This races with uploadClosed, and at least one sees the other.
	if f.limited || !f.uploading.Load() {
		f.stop()
	}
}

func (f *flight) uploadClosed() {
	f.uploading.Store(false)
	if f.ended.Load() {
		f.stop()
	} else {
		f.body.expectCaller()
	}
}

// stop is called when the request needs its connection and its context no longer.
func (f *flight) stop() {
	f.pooled.End()
	f.watchdog.Stop()
}

// free frees the slot. It may be called many times.
func (f *flight) free() {
	if !f.freed.Load() { // saves a turn at the limiter's lock
		defer f.freed.Store(true)
		f.slot.Release()
	}
}

// Evict implements activity.Transport.
func (f *flight) Evict() {
	defer f.keepPanic()
	f.free()
}

// FailSilent implements activity.Transport.
func (f *flight) FailSilent(d time.Duration) { f.watchdog.FailSilent(d) }

// keepPanic is deferred on the transport's own goroutines, where a panic of the observer,
// the coordinator or the base would end the process. It keeps one for the body's owner.
func (f *flight) keepPanic() {
	value := recover()
	if value != nil {
		err := fmt.Errorf("transport: panic while reading ahead or freeing a request's slot: %v\n\n%s", value, debug.Stack())
		f.panicked.Store(&err)
	}
}

// repeatPanic misses a panic that is still to come, which is then dropped. Waiting for
// it would deadlock an observer that closes this body.
func (f *flight) repeatPanic() {
	if f.panicked.Load() == nil {
		return
	}
	err := f.panicked.Swap(nil)
	if err != nil {
		panic(*err)
	}
}

// afterEnd has call run when ctx ends, unless it is stopped first.
func afterEnd(ctx context.Context, call func()) (stop func() bool) {
	if ctx.Done() == nil {
		return func() bool { return false }
	}
	return context.AfterFunc(ctx, call)
}
