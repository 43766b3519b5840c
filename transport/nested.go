package transport

import (
	"context"
	"net/http"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A request that is sent under the context of one that holds a slot of the same limiter
// takes no second slot, since it could wait for the first for ever. That happens when
// one limiter is twice in a chain, or a base fetches a token.

// A callContext is the context that a call sends its request with. It lets a nested
// Transport find the call. It does what context.WithValue would, without an allocation.
type callContext struct {
	context.Context
	limiter *hostmap.Limiter
	call    *call
}

// A callKey is the context key for the innermost call that uses a limiter.
type callKey struct{ limiter *hostmap.Limiter }

func (c *callContext) Value(key any) any {
	if key == (callKey{c.limiter}) {
		return c.call
	}
	return c.Context.Value(key)
}

// slotHolder returns the call that ctx belongs to, or that call's outer one, if it still
// holds a slot of l. Otherwise it returns nil.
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

// forwardsOuter reports whether c is nested and has the outer call's URL. It is then taken
// to be the same request, and not an extra one such as a token fetch. The inner Transport's
// Feedback and ReleaseAtHeaders should apply to it, so their results are passed to the outer
// call, which holds the slot.
func (c *call) forwardsOuter() bool { return c.outer != nil && *c.req.URL == *c.outer.req.URL }

// callersRequest returns what the caller should find in Response.Request, where the base has
// put got. The context that was sent must not reach the caller, who might reuse it: it ends
// with the body, and requests that are made under it take no slot.
func (c *call) callersRequest(sent, got *http.Request) *http.Request {
	switch {
	case got == sent:
		return c.req
	case got == nil || got.Context().Value(callKey{c.ctx.limiter}) != c:
		return got
	}
	return got.WithContext(returnedContext{c.req.Context(), context.WithoutCancel(got.Context())})
}

// A returnedContext is the caller's context, plus the values that a base has added. It hides
// the calls that were added on the way.
type returnedContext struct {
	context.Context
	fromBase context.Context
}

func (c returnedContext) Value(key any) any {
	_, isCallKey := key.(callKey)
	value := c.fromBase.Value(key)
	if isCallKey || value == nil {
		return c.Context.Value(key)
	}
	return value
}
