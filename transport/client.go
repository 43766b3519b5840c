package transport

import (
	"net/http"

	"github.com/hostlimit/hostlimit/hostmap"
)

// NewClient returns a client under l's caps, whose Transport is a [*Transport].
// A nil l means a new limiter with the defaults. The client has its own pool of
// connections, so keep it and reuse it. It has no timeout: set
// [Transport.Timeout], since the client's own would count the time in the queue.
//
// The pool's sockets are bounded, however many hosts it meets. [Transport.Base]
// is an [*http.Transport], whose TLS settings, proxy and dialer may be set
// before the first request. Replacing Base itself gives up the bound.
func NewClient(l *hostmap.Limiter) *http.Client {
	if l == nil {
		l = new(hostmap.Limiter)
	}
	p := newPool(l)
	return &http.Client{Transport: &Transport{Base: p.base, Limiter: l, pool: p}}
}

// Wrap returns a copy of c under l's caps, whose Transport is a [*Transport].
// A nil c is [NewClient], a nil c.Transport is [http.DefaultTransport], and a
// nil l means a new limiter with the defaults.
//
// c.Timeout moves to [Transport.Timeout], so that it does not count the time in
// the queue. It then applies to each hop of a redirect. Bound the wait with a
// context or [Transport.QueueTimeout].
//
// If c.Transport is a *Transport with this limiter, Wrap copies it, options
// included, and a c.Timeout replaces its Timeout. Wrap cannot see one behind
// another wrapper: each request would then take two slots, and can hang.
func Wrap(c *http.Client, l *hostmap.Limiter) *http.Client {
	if c == nil {
		return NewClient(l)
	}
	t := &Transport{Base: c.Transport, Limiter: l}
	if t.Base == nil {
		t.Base = http.DefaultTransport
	}
	if inner, ok := t.Base.(*Transport); ok && inner.Limiter == l {
		t = inner.clone()
	}
	if t.Limiter == nil {
		t.Limiter = new(hostmap.Limiter)
	}
	if c.Timeout > 0 {
		t.Timeout = c.Timeout
	}
	wrapped := *c
	wrapped.Transport, wrapped.Timeout = t, 0
	return &wrapped
}

// clone shares the pool and the limiter with t, even those that t made itself.
func (t *Transport) clone() *Transport {
	t.init()
	return &Transport{
		Base: t.base, Limiter: t.limiter, Key: t.Key,
		Timeout: t.Timeout, QueueTimeout: t.QueueTimeout,
		ReleaseAtHeaders: t.ReleaseAtHeaders, MaxRetryAfter: t.MaxRetryAfter, Feedback: t.Feedback,
		pool: t.pool,
	}
}
