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

// A callContext says that the requests below it belong to a flight.
type callContext struct {
	context.Context
	limiter *hostmap.Limiter
	call    *call
}

type callKey struct{ limiter *hostmap.Limiter }

func (c *callContext) Value(key any) any {
	if key == (callKey{c.limiter}) {
		return c.call
	}
	return c.Context.Value(key)
}

// slotHolder returns the flight that holds a slot of l for ctx, or nil.
func slotHolder(ctx context.Context, l *hostmap.Limiter) *call {
	c, _ := ctx.Value(callKey{l}).(*call)
	if c != nil && c.outer != nil {
		c = c.outer
	}
	if c == nil || c.slotFreed.Load() {
		return nil
	}
	return c
}

// forwardsOuter reports whether the request is the outer flight's own, and not one that the
// base made up. The inner Transport's settings then count too, so its findings are passed up.
func (c *call) forwardsOuter() bool { return c.outer != nil && *c.req.URL == *c.outer.req.URL }

// report tells the limiter how the request went.
func (c *call) report(t *Transport, asked hostmap.Feedback) {
	reads, inner := t.Feedback != nil || t.MaxRetryAfter > 0, c.innerFeedback.Load()
	r := boundedFeedback{feedback: t.bounded(asked)}
	r.askedWait = askedWait(asked, r.feedback)
	switch {
	case reads && c.forwardsOuter():
		passed := r
		c.outer.innerFeedback.Store(&passed)
	case !reads && inner != nil:
		r = *inner
	}
	c.activity.AskedWait = r.askedWait
	c.slot.Report(r.feedback)
}

// A boundedFeedback is what a Transport has made of a response or an error.
type boundedFeedback struct {
	feedback  hostmap.Feedback
	askedWait time.Duration
}

// callersRequest returns what the caller should find in Response.Request, where the base
// has put got. The context that was sent ends with the body, and lets requests pass the
// caps, so it must not come back.
func (c *call) callersRequest(sent, got *http.Request) *http.Request {
	switch {
	case got == sent:
		return c.req
	case got == nil || got.Context().Value(callKey{c.ctx.limiter}) != c:
		return got
	}
	return got.WithContext(returnedContext{c.req.Context(), context.WithoutCancel(got.Context())})
}

// A returnedContext is the caller's, with the values that a base has added.
type returnedContext struct {
	context.Context
	fromBase context.Context
}

func (c returnedContext) Value(key any) any {
	_, isMark := key.(callKey)
	value := c.fromBase.Value(key)
	if isMark || value == nil {
		return c.Context.Value(key)
	}
	return value
}
