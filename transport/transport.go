// Package transport limits how many requests an http.Client has open, in all and
// for each host.
//
//	limiter := hostmap.NewLimiter(hostmap.Config{Global: 20, PerHost: 4})
//	client := transport.NewClient(limiter)
//
// If you want only the two caps, that is all that you need. To cap a client that
// you already have, use [Wrap].
//
// A request holds its slot until its response body ends. A program that keeps one
// body open while it sends another request still finishes: see [Transport].
//
// Build a [Transport] for more: timeouts that leave out the wait for a slot, keys
// of your own, or [ReadFeedback] to obey a server's rate-limit headers. Every
// Transport tells its limiter how each request ended, which is what
// [hostmap.Config.MaxPerHost] and [hostmap.Config.GiveUpAfter] learn from.
package transport

import (
	"net/http"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport/internal/pool"
)

// Transport is an [http.RoundTripper] that keeps requests under a limiter's caps,
// by waiting for a slot before it sends each one. Build one when you need an
// option that [NewClient] and [Wrap] do not set. The zero value works. The fields
// must not change after first use.
//
// The caps count requests, not connections, so they hold on HTTP/2. A Transport
// does not retry. If you use a retrying or caching transport, have that one call
// this one.
//
// The slot is freed as soon as one of these happens:
//   - the body is closed;
//   - a read reaches EOF or the last byte of Content-Length, or fails;
//   - the request's context ends, or Timeout or StallTimeout runs out;
//   - the caller has not read for 10 ms, and the rest of the body, which the
//     transport then reads ahead, fits in 256 KiB.
//
// A response with no body, with status 101, or that is an event stream in answer to a
// GET frees its slot when the headers arrive.
//
// A request is idle while the transport waits for its caller, to read the response or
// to supply the request's body. So that no program waits for itself, idle requests
// make room, unless StrictCaps is set:
//   - If all the slots that a later request needs have been idle for a second, it
//     borrows one. At most twice the cap are then open.
//   - A request that has been idle for a minute, while work waits for its slot, stops
//     counting. Its body can still be read.
//
// A request takes no slot if Base sends it under the context of another request that
// already holds a slot of the same limiter.
type Transport struct {
	// Base sends the requests. Nil means a new pool of connections, as [NewClient]
	// makes.
	Base http.RoundTripper

	// Limiter holds the caps. Nil means a new limiter with the defaults.
	Limiter *hostmap.Limiter

	// Key says which host a request counts against. Set it to have several hosts
	// share one cap, or to split one. Nil means hostmap.URLKey(req.URL).
	Key func(*http.Request) string

	// Timeout, if positive, is how long a request may take once it has its slot, up
	// to the end of its body. Each hop of a redirect gets the full time. The error
	// has a Timeout method that is true, and does not match
	// [hostmap.ErrNotAdmitted].
	Timeout time.Duration

	// StallTimeout, if positive, fails a request when the server has made no
	// progress for this long. Timeout must allow for the largest download, so set
	// this as well to notice a stall soon.
	//
	// It runs only while the transport waits for the server: to connect, to take
	// more of the request's body, to send the headers, or during a Read of the
	// response. It does not run while you are slow to read the response, or to supply
	// the request's body. The error is like Timeout's, and says that the server stalled.
	//
	// If it is zero, a request with no Timeout and no deadline fails in the same way once
	// work has waited ten minutes for a cap whose slots were all silent. Its host then
	// gets one slot until it answers. A negative StallTimeout turns that off.
	StallTimeout time.Duration

	// QueueTimeout, if positive, is how long a request may wait for a slot. The
	// error matches [hostmap.ErrNotAdmitted] and [context.DeadlineExceeded].
	QueueTimeout time.Duration

	// ReleaseAtHeaders keeps long-lived responses, such as watches, from using up
	// slots. If it returns true for a response, the slot is freed at once, while the
	// body stays open. Both timeouts still apply to it. Nil picks the responses of type
	// text/event-stream to a GET, unless StrictCaps is set.
	ReleaseAtHeaders func(*http.Response) bool

	// StrictCaps counts every response until its body ends, however long it is left open.
	// A program that holds one response while it sends another request can then wait for itself.
	StrictCaps bool

	// MaxRetryAfter is the longest wait that a server may ask for. A longer one is
	// cut to this length.
	//
	// With no Feedback, a positive value also turns such waits on: a 429, 503, 529 or
	// 418 with a Retry-After header pauses its host. With a Feedback, it bounds every
	// Pause and Reset, and is an hour unless positive. Either way, the caller still
	// gets the response.
	MaxRetryAfter time.Duration

	// Feedback lets a host's responses delay later requests to it. Set it to
	// [ReadFeedback] to obey the common rate-limit headers, or to a function of
	// your own. If it is nil, the limiter is told only the outcome, and the pause
	// that MaxRetryAfter describes.
	//
	// It gets either the response, as soon as the headers arrive, or the error,
	// which may be wrapped. It runs while the slot is held, on many goroutines at
	// once, and never for a request that got no slot. If it panics, the body is
	// closed, the slot is freed, and the panic goes on to the caller.
	Feedback func(*http.Response, error) hostmap.Feedback

	// init sets these on first use, except that NewClient and Wrap may supply pool.
	once      sync.Once
	base      http.RoundTripper
	limiter   *hostmap.Limiter
	pool      *pool.Pool // nil if the base is the user's own
	globalCap func() int // returns the limiter's current global cap
}

// init fills in the defaults, once.
func (t *Transport) init() {
	t.once.Do(func() {
		t.base, t.limiter = t.Base, t.Limiter
		if t.limiter == nil {
			t.limiter = new(hostmap.Limiter)
		}
		t.globalCap = func() int { return t.limiter.Stats().Limit }
		if t.base == nil {
			t.pool = newPool(t.limiter)
			t.base = t.pool.Base
		}
		if t.pool != nil && t.base != t.pool.Base { // The user replaced Base after NewClient.
			t.pool = nil
		}
	})
}

// CloseIdleConnections closes the connections that are not in use. It calls Base's
// method of that name, and does nothing if there is none.
func (t *Transport) CloseIdleConnections() {
	t.init()
	if t.pool != nil {
		t.pool.CloseIdleConnections()
		return
	}
	base, ok := t.base.(interface{ CloseIdleConnections() })
	if ok {
		base.CloseIdleConnections()
	}
}
