package transport

import (
	"crypto/tls"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-cleanhttp"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A pool is the base that this package makes, with a bound on its sockets.
// At the default cap of 20, they are at most:
//
//	 20  in use, or being dialed, for a request that holds a slot
//	 20  being dialed for a request that another connection has served
//	100  idle on HTTP/1, which MaxIdleConns sees to
//	 80  made for HTTP/2 since the last sweep
//	 20  spared by that sweep because they were busy
type pool struct {
	base *http.Transport

	once    sync.Once
	limiter *hostmap.Limiter
	spares  atomic.Int64 // dials that go on after their request was served
}

// newPool keeps as many idle connections as can be in use at once. With
// go-cleanhttp's own limits, each burst under a higher cap would dial again.
func newPool(l *hostmap.Limiter) *pool {
	base, global := cleanhttp.DefaultPooledTransport(), l.Stats().Limit
	base.MaxIdleConns = max(base.MaxIdleConns, global)
	base.MaxIdleConnsPerHost = max(base.MaxIdleConnsPerHost, global)
	return &pool{base: base}
}

// send is base.RoundTrip for a request that l has admitted.
func (p *pool) send(req *http.Request, l *hostmap.Limiter) (resp *http.Response, err error) {
	p.once.Do(func() { p.hook(l) })
	a, ctx := newAttempt(p, req)
	defer func() { a.end(resp != nil) }()
	resp, err = p.base.RoundTrip(req.WithContext(ctx))
	if resp != nil {
		resp.Request = req
	}
	return resp, err
}

// hook waits for the first request, so that it wraps the user's own settings.
func (p *pool) hook(l *hostmap.Limiter) {
	p.limiter = l
	base := p.base
	base.CloseIdleConnections() // makes net/http fill in TLSNextProto
	if base.Proxy != nil {
		base.Proxy = p.watchProxy(base.Proxy)
	}
	if base.DialContext != nil {
		base.DialContext = p.watchDial(base.DialContext)
	}
	if base.DialTLSContext != nil {
		base.DialTLSContext = p.watchDialTLS(base.DialTLSContext)
	}
	upgrade := base.TLSNextProto["h2"]
	if upgrade != nil {
		s := &sweeper{limiter: l, next: upgrade, closer: base, recent: map[*tls.Conn]struct{}{}}
		base.TLSNextProto = maps.Clone(base.TLSNextProto) // the user may share it
		base.TLSNextProto["h2"] = s.upgrade
	}
}

// reserveSpare reports whether one more dial may outlive its request.
func (p *pool) reserveSpare() bool {
	if p.spares.Add(1) > int64(p.limiter.Stats().Limit) {
		p.releaseSpare()
		return false
	}
	return true
}

func (p *pool) releaseSpare() { p.spares.Add(-1) }
