// Package transport puts a global and a per-host cap on an http.Client. Use
// [NewClient] or [Wrap], or build a [Transport] for the options.
//
// A request holds its slot until its response body ends, so close every body,
// and do so before the same goroutine sends another request.
package transport

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// Transport is an [http.RoundTripper] that waits for a slot before each
// request. The caps count requests, not connections, so they hold on HTTP/2.
// It never retries: put it below any retrying or caching transport.
//
// The slot is freed at the first of: the body's EOF, a read error, Close, the
// last byte of Content-Length, the end of the request's context, and Timeout.
// A response with no body, or with status 101, frees it at the headers.
//
// The zero value works. The fields must not change after first use.
type Transport struct {
	// Base sends the requests. Nil means a pooled transport, as NewClient makes.
	Base http.RoundTripper

	// Limiter holds the caps. Nil means one of the Transport's own, with the
	// defaults.
	Limiter *hostmap.Limiter

	// Key names a request's host. Nil means hostmap.URLKey(req.URL).
	Key func(*http.Request) string

	// Timeout, if positive, bounds the time from admission to the end of the
	// body, for each hop of a redirect. Its error has a true Timeout method, and
	// does not match hostmap.ErrNotAdmitted.
	Timeout time.Duration

	// QueueTimeout, if positive, bounds the wait for a slot. Its error matches
	// hostmap.ErrNotAdmitted and context.DeadlineExceeded. Microseconds can run
	// out even when there is room.
	QueueTimeout time.Duration

	// ReleaseAtHeaders, if set, picks the responses whose bodies hold no slot,
	// such as event streams. Timeout still applies to them.
	ReleaseAtHeaders func(*http.Response) bool

	// MaxRetryAfter is the longest that one response can hold back its key.
	//
	// With no Feedback, a positive value makes a 429 or 503 with a Retry-After
	// header pause its key. With a Feedback, it bounds every Pause and Reset, and
	// is an hour unless positive. The caller still gets the response.
	MaxRetryAfter time.Duration

	// Feedback lets a host's answers hold back later requests to it. Set it to
	// [ReadFeedback] to obey the common rate-limit headers, or to a hook of your
	// own. Nil reports only the outcome, and the pause under MaxRetryAfter.
	//
	// It gets either the response, at its headers, or the error, which may be
	// wrapped. It runs while the slot is held, on many goroutines at once, and not
	// for a request that was never admitted. If it panics, the body is closed, the
	// slot is freed, and the panic goes on to the caller.
	Feedback func(*http.Response, error) hostmap.Feedback

	once    sync.Once
	base    http.RoundTripper
	limiter *hostmap.Limiter
	pool    *pool // nil if the base is the user's
}

func (t *Transport) init() {
	t.once.Do(func() {
		t.base, t.limiter = t.Base, t.Limiter
		if t.limiter == nil {
			t.limiter = new(hostmap.Limiter)
		}
		if t.base == nil {
			t.pool = newPool(t.limiter)
			t.base = t.pool.base
		}
		if t.pool != nil && t.base != t.pool.base { // replaced after NewClient
			t.pool = nil
		}
	})
}

func (t *Transport) send(req *http.Request) (*http.Response, error) {
	if t.pool != nil {
		return t.pool.send(req, t.limiter)
	}
	return t.base.RoundTrip(req)
}

// RoundTrip waits for a slot and sends req. If req is refused, the error
// matches [hostmap.ErrNotAdmitted] and nothing was sent.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.init()
	slot, err := t.admit(req)
	if err != nil {
		return nil, err
	}
	x := exchange{slot: slot}
	var resp *http.Response
	handedOver := false
	defer func() { // after a panic
		if handedOver {
			return
		}
		defer x.end()
		if resp != nil && resp.Body != nil {
			_ = resp.Body.Close()
		}
	}()

	sent, watched := t.watchUpload(req)
	if t.Timeout > 0 {
		x.deadline = newDeadline(req.Context(), t.Timeout)
		sent = sent.WithContext(x.deadline.ctx)
	}
	resp, err = t.send(sent)
	if err != nil || resp == nil {
		err = x.explain(err)
		if err != nil {
			slot.Report(t.errorFeedback(err, failureOutcome(req, watched, err)))
		}
		x.end()
		handedOver = true
		return resp, err
	}
	if resp.Request == sent {
		resp.Request = req // whose context outlives the body
	}
	slot.Report(t.responseFeedback(resp))
	t.follow(x, sent, resp)
	handedOver = true
	return resp, nil
}

// admit closes the request's body unless it returns a slot.
func (t *Transport) admit(req *http.Request) (slot hostmap.Slot, err error) {
	defer func() {
		if slot == (hostmap.Slot{}) && req.Body != nil {
			_ = req.Body.Close()
		}
	}()
	var key string
	switch {
	case req.URL == nil:
		return slot, errors.New("transport: the request's URL is nil")
	case t.Key != nil:
		key = t.Key(req)
	default:
		key = hostmap.URLKey(req.URL)
	}
	ctx := req.Context()
	if t.QueueTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.QueueTimeout)
		defer cancel()
	}
	return t.limiter.Acquire(ctx, key)
}

// follow ends the exchange, or leaves that to the response's body.
func (t *Transport) follow(x exchange, req *http.Request, resp *http.Response) {
	switch {
	case resp.Body == nil, resp.Body == http.NoBody, resp.StatusCode == http.StatusSwitchingProtocols:
		// After a 101 the caller owns the connection, and net/http no longer
		// watches the context.
		x.end()
	case bodiless(req, resp), t.ReleaseAtHeaders != nil && t.ReleaseAtHeaders(resp):
		x.slot.Release()
		if x.deadline != nil { // trailers or events may still come
			resp.Body = newBody(req.Context(), x, resp)
		}
	default:
		resp.Body = newBody(req.Context(), x, resp)
	}
}

// bodiless cannot go by http.NoBody, which HTTP/2 does not use.
func bodiless(req *http.Request, resp *http.Response) bool {
	return req.Method == http.MethodHead || resp.ContentLength == 0 ||
		resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified
}

// CloseIdleConnections calls the base's method of that name, if it has one.
func (t *Transport) CloseIdleConnections() {
	t.init()
	base, ok := t.base.(idleCloser)
	if ok {
		base.CloseIdleConnections()
	}
}
