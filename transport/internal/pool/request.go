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

// maxRejections is how many new HTTP/2 connections in a row may reject one request before it
// fails. net/http itself would dial again for ever. A higher number would outlast more
// restarts of a server, and dial a broken one more often.
const maxRejections = 4

// maxAbandonedDials is how many dials to a silent host may outlive their requests before the
// origin is retired. They are canceled when it is dropped. More would give a slow host more
// chances to connect, and cost file descriptors.
const maxAbandonedDials = 4

var errRejected = errors.New("transport: the server turned the request away on each new HTTP/2 connection (GOAWAY or REFUSED_STREAM)")

// A Request is one request's use of an origin.
type Request struct {
	// Global returns the limiter's global cap, from which the bound on spare sockets is
	// computed. The caller sets it.
	Global func() int

	ctx    context.Context
	origin *origin
	proxy  *url.URL
	ended  sync.Once

	// mu guards what follows, which net/http's goroutines update through httptrace.
	mu            sync.Mutex
	conn          net.Conn // of the latest attempt; nil until that has one
	handshakes    int      // TLS handshakes begun in that attempt
	newConns      int      // new connections tried since origin.responses last changed
	responsesSeen uint64   // origin.responses, when the request last checked
}

// A requestKey is the context key for a Request. It includes the pool, because a dialer may
// send requests of its own through another pool.
type requestKey struct{ pool *Pool }

// requestOf returns the Request that ctx belongs to, or a blank one if there is none. It
// works for a dial's context too, in which net/http keeps the request's values.
func (p *Pool) requestOf(ctx context.Context) *Request {
	r, found := ctx.Value(requestKey{p}).(*Request)
	if !found {
		return &Request{Global: func() int { return minGlobal }}
	}
	return r
}

// chosenProxy is each clone's Proxy function. It returns the proxy that RoundTrip has
// already chosen, so that the user's function is called once for each request.
func (p *Pool) chosenProxy(req *http.Request) (*url.URL, error) {
	return p.requestOf(req.Context()).proxy, nil
}

// RoundTrip sends a request that the pool Handles, and says whether an error is the proxy's
// fault. The caller must call r.End once the request needs no connection.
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
		// Plain HTTP goes to an HTTP proxy without a tunnel, so all hosts can share the
		// connections to it.
		if key.scheme == "http" && !strings.HasPrefix(r.proxy.Scheme, "socks") {
			key.host = ""
		}
	}
	r.ctx, r.origin = req.Context(), p.enter(key)
	r.responsesSeen = r.origin.responses.Load()
	trace := &httptrace.ClientTrace{GetConn: r.getConn, TLSHandshakeStart: r.handshakeStart, GotConn: r.gotConn}
	ctx := httptrace.WithClientTrace(context.WithValue(r.ctx, requestKey{p}, r), trace)
	resp, err = r.origin.transport.RoundTrip(req.WithContext(ctx))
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

// getConn is called at the start of each attempt to send the request.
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

// gotConn records the attempt's connection, and counts the new ones for rejectedTooOften.
// The count starts again whenever the origin has answered any request, since that shows that
// the server works.
func (r *Request) gotConn(info httptrace.GotConnInfo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conn = info.Conn
	responses := r.origin.responses.Load()
	if responses != r.responsesSeen {
		r.responsesSeen, r.newConns = responses, 0
	}
	// A reused connection does not count, since a healthy server may close one after it has
	// served some number of requests.
	if !info.Reused {
		r.newConns++
	}
}

// rejectedTooOften is asked before each dial. If a request needs yet another connection,
// then all those that it has had must have rejected it.
func (r *Request) rejectedTooOften() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.newConns >= maxRejections
}

// stoppedAtProxy reports whether a failed request never got past its proxy. The error cannot
// show that, because for a rejected tunnel it is only the text of the status.
func (r *Request) stoppedAtProxy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.proxy == nil || r.conn != nil || r.newConns >= maxRejections {
		return false
	}
	// A TLS handshake with the host shows that the tunnel was open. With an https proxy, the
	// first handshake is the proxy's own.
	return r.handshakes == 0 || r.handshakes == 1 && r.proxy.Scheme == "https"
}

// noteResponse counts a response. After a 101, the connection is the caller's to close, so
// the pool stops tracking it.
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
	// A connection from DialTLSContext is not wrapped in its socket, so that is found by its
	// local address.
	own, wrapped := conn.(*socket)
	r.origin.untrack(func(s *socket) bool {
		if wrapped {
			return s == own
		}
		return s.Conn != nil && fmt.Sprint(s.LocalAddr()) == fmt.Sprint(conn.LocalAddr())
	})
}

// End tells the pool that the request needs no connection any more. It may be called more
// than once, and on a Request that was never sent.
func (r *Request) End() {
	if r.origin != nil {
		r.end(nil)
	}
}

// end takes the request off its origin, once. If the origin has sent no response since the
// request last checked, end retires it in two cases.
//
// If the request had a connection and ran out of time, that connection may be dead. A
// cancellation by the caller is no evidence of that.
//
// If the request never had a connection, its dial is left running, since a host that takes
// longer to connect than the timeout could otherwise never be reached. The origin is retired
// once maxAbandonedDials of those have collected.
func (r *Request) end(err error) {
	r.ended.Do(func() {
		o := r.origin
		r.mu.Lock()
		connected := r.conn != nil
		silent := r.responsesSeen == o.responses.Load()
		r.mu.Unlock()
		o.pool.mu.Lock()
		defer o.pool.trimAndUnlock(o)
		connMayBeDead := silent && connected && timedOut(r.ctx, err)
		tooManyDials := silent && !connected && o.spareSocketsLocked() >= maxAbandonedDials
		if connMayBeDead || tooManyDials {
			o.retireLocked()
		}
		o.updateLocked(func() { o.requests-- })
	})
}

// timedOut reports whether a request ended for lack of time. It also checks the clock,
// because http.Client can cancel a request just before its deadline's timer fires.
func timedOut(ctx context.Context, err error) bool {
	deadline, has := ctx.Deadline()
	var netErr net.Error
	return has && !time.Now().Before(deadline) || errors.Is(context.Cause(ctx), context.DeadlineExceeded) ||
		errors.As(err, &netErr) && netErr.Timeout()
}
