package transport

import (
	"net/http"
	"sync"

	"github.com/hashicorp/go-cleanhttp"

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
	p := newPool(l)
	return &http.Client{Transport: &Transport{Base: p.Base, Limiter: l, pool: p}}
}

// newPool returns a pool that keeps as many idle connections as l lets be in use at once.
// With go-cleanhttp's own limits, each burst under a higher cap would dial again.
func newPool(l *hostmap.Limiter) *pool.Pool {
	base, global := cleanhttp.DefaultPooledTransport(), l.Stats().Limit
	base.MaxIdleConns = max(base.MaxIdleConns, global)
	base.MaxIdleConnsPerHost = max(base.MaxIdleConnsPerHost, global)
	return pool.New(base)
}

// sharedPool is the pool that stands in for http.DefaultTransport. Clients share it, as they
// would share that transport, so a program that calls Wrap for each request does not pile up
// sockets.
var sharedPool struct {
	sync.Mutex
	pool *pool.Pool
}

// defaultPool returns the shared pool for the current http.DefaultTransport. It returns nil
// if the program has put a mock or a wrapper there.
func defaultPool() *pool.Pool {
	base, plain := http.DefaultTransport.(*http.Transport)
	if !plain {
		return nil
	}
	sharedPool.Lock()
	defer sharedPool.Unlock()
	if sharedPool.pool == nil || sharedPool.pool.Base != base {
		sharedPool.pool = pool.New(base)
	}
	return sharedPool.pool
}

// Wrap puts l's caps on a client that you already have. It returns a copy of c
// whose Transport is a [*Transport], and leaves c as it is.
//
// c.Timeout moves to [Transport.Timeout], so that it does not count the wait for a
// slot. It then applies to each hop of a redirect. To bound the wait, use a
// context or [Transport.QueueTimeout].
//
// A nil c gives what [NewClient] does, and a nil l means a new limiter with the
// defaults. A nil c.Transport means a pool with bounded sockets and the settings of
// [http.DefaultTransport], which you must make before the first request. If that is not
// an [*http.Transport], it is used as it is.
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
		t.Base, t.pool = http.DefaultTransport, defaultPool()
	}
	inner, ok := t.Base.(*Transport)
	if ok && inner.Limiter == l {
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

// clone returns a Transport with t's settings. It shares t's pool and limiter, even those
// that t made for itself.
func (t *Transport) clone() *Transport {
	t.init()
	return &Transport{
		Base: t.base, Limiter: t.limiter, Key: t.Key,
		Timeout: t.Timeout, StallTimeout: t.StallTimeout, QueueTimeout: t.QueueTimeout,
		ReleaseAtHeaders: t.ReleaseAtHeaders, StrictCaps: t.StrictCaps, MaxRetryAfter: t.MaxRetryAfter, Feedback: t.Feedback,
		pool: t.pool,
	}
}
