package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A request that is sent under the context of one that holds a slot of the same limiter
// takes no second slot, since it could wait for the first for ever. That happens when
// one limiter is twice in a chain, or a base fetches a token.

// A markedContext says that the requests below it belong to a flight.
type markedContext struct {
	context.Context
	limiter *hostmap.Limiter
	flight  *flight
}

type flightKey struct{ limiter *hostmap.Limiter }

func (c *markedContext) Value(key any) any {
	if key == (flightKey{c.limiter}) {
		return c.flight
	}
	return c.Context.Value(key)
}

// holderOf returns the flight that holds a slot of l for ctx, or nil.
func holderOf(ctx context.Context, l *hostmap.Limiter) *flight {
	f, _ := ctx.Value(flightKey{l}).(*flight)
	if f != nil && f.outer != nil {
		f = f.outer
	}
	if f == nil || f.freed.Load() {
		return nil
	}
	return f
}

// isOuters reports whether the request is the outer flight's own, and not one that the
// base made up. The inner Transport's settings then count too, so its findings are passed up.
func (f *flight) isOuters() bool { return f.outer != nil && *f.req.URL == *f.outer.req.URL }

// report tells the limiter how the request went.
func (f *flight) report(t *Transport, asked hostmap.Feedback) {
	reads, inner := t.Feedback != nil || t.MaxRetryAfter > 0, f.inner.Load()
	r := reading{bounded: t.bounded(asked)}
	r.askedWait = askedWait(asked, r.bounded)
	switch {
	case reads && f.isOuters():
		passed := r
		f.outer.inner.Store(&passed)
	case !reads && inner != nil:
		r = *inner
	}
	f.activity.AskedWait = r.askedWait
	f.slot.Report(r.bounded)
}

// A reading is what a Transport has made of a response or an error.
type reading struct {
	bounded   hostmap.Feedback
	askedWait time.Duration
}

// callersRequest returns what the caller should find in Response.Request, where the base
// has put got. The context that was sent ends with the body, and lets requests pass the
// caps, so it must not come back.
func (f *flight) callersRequest(sent, got *http.Request) *http.Request {
	switch {
	case got == sent:
		return f.req
	case got == nil || got.Context().Value(flightKey{f.marked.limiter}) != f:
		return got
	}
	return got.WithContext(returnedContext{f.req.Context(), context.WithoutCancel(got.Context())})
}

// A returnedContext is the caller's, with the values that a base has added.
type returnedContext struct {
	context.Context
	below context.Context
}

func (c returnedContext) Value(key any) any {
	_, isMark := key.(flightKey)
	value := c.below.Value(key)
	if isMark || value == nil {
		return c.Context.Value(key)
	}
	return value
}
