package transport

import (
	"net/http"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport/internal/pool"
)

// NewClient returns an HTTP client that keeps to l's caps. A nil l means a new
// limiter with the defaults. The client has its own pool of connections, so keep
// it and reuse it. The pool's sockets are bounded, however many hosts it meets.
//
// The client has no timeout. Its Transport is a [*Transport], so set
// [Transport.Timeout] there. The client's own Timeout would also count the wait
// for a slot.
//
// [Transport.Base] is an [*http.Transport], whose TLS settings, proxy and dialer
// may be set before the first request. Replacing Base itself gives up the bound on
// sockets.
func NewClient(l *hostmap.Limiter) *http.Client {
	if l == nil {
		l = new(hostmap.Limiter)
	}
	t := &Transport{Limiter: l, limiter: l}
	t.pool = pool.New(t.global)
	t.Base = t.pool.Base
	return &http.Client{Transport: t}
}

// Wrap puts l's caps on a client that you already have. It returns a copy of c
// whose Transport is a [*Transport], and leaves c as it is.
//
// c.Timeout moves to [Transport.Timeout], so that it does not count the wait for a
// slot. It then applies to each hop of a redirect. To bound the wait, use a
// context or [Transport.QueueTimeout].
//
// A nil c gives what [NewClient] does, a nil c.Transport means
// [http.DefaultTransport], and a nil l means a new limiter with the defaults.
//
// If c.Transport is already a *Transport with this limiter, Wrap copies it,
// options included, and a c.Timeout replaces its Timeout. If such a Transport is
// behind another wrapper, each request still takes one slot, under the outer one's key.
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
		Timeout: t.Timeout, StallTimeout: t.StallTimeout, QueueTimeout: t.QueueTimeout,
		ReleaseAtHeaders: t.ReleaseAtHeaders, StrictCaps: t.StrictCaps, MaxRetryAfter: t.MaxRetryAfter, Feedback: t.Feedback,
		pool: t.pool,
	}
}
