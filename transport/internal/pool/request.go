package pool

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"time"
)

// maxRejections is how many new HTTP/2 connections in a row may turn one request away.
// net/http itself would dial again for ever.
const maxRejections = 4

// maxAbandonedDials is how many dials may go on for a silent host, with no request waiting for them.
const maxAbandonedDials = 4

var errRejected = errors.New("transport: the server turned the request away on each new HTTP/2 connection (GOAWAY or REFUSED_STREAM)")

// A Request is one request's use of an origin.
type Request struct {
	// Global returns the global cap that the request keeps to. The caller sets it.
	Global func() int

	ctx    context.Context
	origin *origin
	proxy  *url.URL
	ended  sync.Once

	// mu guards what follows, which net/http's goroutines tell.
	mu            sync.Mutex
	conn          net.Conn // of the latest try; nil until it has one
	handshakes    int      // begun in that try
	newConns      int      // connections on which it was the first request, since answers changed
	responsesSeen uint64   // the origin's, when the request last heard from it
}

// requestKey names the pool, since a dialer may send requests through another.
type requestKey struct{ pool *Pool }

// requestOf also takes the context of a dial, in which net/http keeps a request's values.
func (p *Pool) requestOf(ctx context.Context) *Request {
	r, found := ctx.Value(requestKey{p}).(*Request)
	if !found {
		return &Request{Global: func() int { return minGlobal }}
	}
	return r
}

func (p *Pool) chosenProxy(req *http.Request) (*url.URL, error) {
	return p.requestOf(req.Context()).proxy, nil
}

// RoundTrip sends a request that the pool Takes, and says whether an error is the
// proxy's doing. The caller must call r.End once the request needs no connection.
func (p *Pool) RoundTrip(r *Request, req *http.Request) (resp *http.Response, proxyAtFault bool, err error) {
	key := originKey{scheme: req.URL.Scheme, host: req.URL.Host}
	if p.Base.Proxy != nil {
		r.proxy, err = p.Base.Proxy(req)
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, true, err
	}
	if r.proxy != nil {
		key.proxy = r.proxy.String()
		if key.scheme == "http" && !strings.HasPrefix(r.proxy.Scheme, "socks") { // there is no tunnel
			key.host = ""
		}
	}
	r.ctx, r.origin = req.Context(), p.enter(key)
	r.responsesSeen = r.origin.responses.Load()
	trace := &httptrace.ClientTrace{GetConn: r.getConn, TLSHandshakeStart: r.handshakeStart, GotConn: r.gotConn}
	resp, err = r.origin.transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(context.WithValue(r.ctx, requestKey{p}, r), trace)))
	p.mu.Lock()
	r.origin.awaitingResponse--
	p.mu.Unlock()
	if err != nil {
		r.end(err)
		return nil, r.stoppedAtProxy(), err
	}
	resp.Request = req
	r.noteResponse(resp)
	return resp, false, nil
}

func (r *Request) getConn(string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conn, r.handshakes = nil, 0
}

func (r *Request) handshakeStart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handshakes++
}

func (r *Request) gotConn(info httptrace.GotConnInfo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conn = info.Conn
	answers := r.origin.responses.Load()
	if answers != r.responsesSeen {
		r.responsesSeen, r.newConns = answers, 0
	}
	if !info.Reused { // A server may refuse a request for the sake of those before it, but not the first.
		r.newConns++
	}
}

func (r *Request) rejectedTooOften() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.newConns >= maxRejections
}

// stoppedAtProxy reports whether a failed request never got past its proxy. The error
// cannot tell: for a refused tunnel, it is just the status's text.
func (r *Request) stoppedAtProxy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.proxy == nil || r.conn != nil || r.newConns >= maxRejections {
		return false
	}
	return r.handshakes == 0 || r.handshakes == 1 && r.proxy.Scheme == "https"
}

// noteResponse hands over the connection after a 101, which is then the caller's to close.
func (r *Request) noteResponse(resp *http.Response) {
	r.mu.Lock()
	r.responsesSeen = r.origin.responses.Add(1)
	conn := r.conn
	r.mu.Unlock()
	if resp.StatusCode != http.StatusSwitchingProtocols || conn == nil {
		return
	}
	for secure, isTLS := conn.(*tls.Conn); isTLS; secure, isTLS = conn.(*tls.Conn) {
		conn = secure.NetConn()
	}
	own, wrapped := conn.(*socket) // not if DialTLSContext made it
	r.origin.untrack(func(s *socket) bool {
		return s == own || !wrapped && s.Conn != nil && fmt.Sprint(s.LocalAddr()) == fmt.Sprint(conn.LocalAddr())
	})
}

// End may be called many times, and on a Request that was never sent.
func (r *Request) End() {
	if r.origin != nil {
		r.end(nil)
	}
}

// end retires the origin if its connection may have gone silent: the request ran out of
// time, and no answer has come meanwhile. A caller's cancellation shows nothing of the kind.
//
// A request that never had a connection leaves its dial running, since later ones may need
// one that is slower than their timeout. The origin is retired once a few have collected.
func (r *Request) end(err error) {
	r.ended.Do(func() {
		o := r.origin
		r.mu.Lock()
		connected, heard := r.conn != nil, r.responsesSeen != o.responses.Load()
		r.mu.Unlock()
		o.pool.mu.Lock()
		defer o.pool.trimAndUnlock(o)
		if !heard && (connected && timedOut(r.ctx, err) || !connected && o.spareLocked() >= maxAbandonedDials) {
			o.retireLocked()
		}
		o.updateLocked(func() { o.requests-- })
	})
}

// timedOut also goes by the clock, since http.Client can cancel just before its deadline's timer fires.
func timedOut(ctx context.Context, err error) bool {
	deadline, has := ctx.Deadline()
	var netErr net.Error
	return has && !time.Now().Before(deadline) || errors.Is(context.Cause(ctx), context.DeadlineExceeded) ||
		errors.As(err, &netErr) && netErr.Timeout()
}
