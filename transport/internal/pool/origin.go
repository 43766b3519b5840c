package pool

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"math"
	"net"
	"net/http"
	"sync/atomic"
)

// An originKey says which requests can share connections.
type originKey struct{ proxy, scheme, host string }

// An origin is a clone of the pool's Base, with the sockets that it has dialed.
type origin struct {
	pool      *Pool
	key       originKey
	transport *http.Transport
	responses atomic.Uint64 // responses so far

	// These are guarded by pool.mu.
	requests, awaitingResponse int
	sockets                    map[*socket]struct{} // nil once it is dropped
	unusedEntry                *list.Element
}

// spareLocked returns how many sockets no request can be using. They are idle, jammed,
// or still being dialed for a request that has ended.
func (o *origin) spareLocked() int { return max(len(o.sockets)-o.requests, 0) }

// updateLocked keeps the pool's count and list true through a change of requests or sockets.
func (o *origin) updateLocked(change func()) {
	p := o.pool
	p.spare -= o.spareLocked()
	change()
	p.spare += o.spareLocked()
	unused := o.requests == 0 && o.sockets != nil
	if unused && o.unusedEntry == nil {
		o.unusedEntry = p.unused.PushBack(o)
	} else if !unused && o.unusedEntry != nil {
		p.unused.Remove(o.unusedEntry)
		o.unusedEntry = nil
	}
}

// retireLocked gives new requests a new clone. This one is dropped when its last request ends.
func (o *origin) retireLocked() {
	if o.pool.origins[o.key] == o {
		delete(o.pool.origins, o.key)
	}
}

// dropLocked takes an origin with no request, and returns a function that closes its sockets.
func (o *origin) dropLocked() (closeSockets func()) {
	var stops []func()
	for s := range o.sockets {
		stops = append(stops, s.stop)
	}
	o.retireLocked()
	delete(o.pool.all, o)
	o.updateLocked(func() { o.sockets = nil })
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// trackDials returns a dialer that notes each socket. A connection that is already secure is
// not wrapped, since net/http goes by its type, so it counts until its origin is dropped.
func (o *origin) trackDials(dial dialFunc, secure bool) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		r := o.pool.requestOf(ctx)
		if r.rejectedTooOften() {
			return nil, errRejected
		}
		ctx, cancel := context.WithCancel(ctx)
		s := &socket{origin: o, stop: cancel}
		if !o.track(s, r.Global()) {
			return nil, net.ErrClosed
		}
		conn, err := dial(ctx, network, addr)
		if err != nil || conn == nil {
			o.untrack(func(other *socket) bool { return other == s })
			return nil, err
		}
		if !s.connect(conn) {
			return nil, errors.Join(net.ErrClosed, conn.Close())
		}
		if secure {
			return conn, nil
		}
		return s, nil
	}
}

// track reports false if the origin was dropped before the dial's goroutine got to run.
//
// An origin dials only when it has no connection that it can use. If it has many spare
// sockets all the same, they are stuck, so it is retired.
func (o *origin) track(s *socket, global int) bool {
	p := o.pool
	p.mu.Lock()
	defer p.trimAndUnlock(o)
	if o.sockets == nil {
		return false
	}
	p.maxGlobal = max(p.maxGlobal, min(global, math.MaxInt/sparePerSlot))
	o.updateLocked(func() { o.sockets[s] = struct{}{} })
	if o.spareLocked() > p.maxGlobal || o.spareLocked() > 0 && p.overBoundLocked() && p.unused.Len() == 0 {
		o.retireLocked()
	}
	return true
}

// untrack stops counting the sockets that match, and will never close them.
func (o *origin) untrack(match func(*socket) bool) {
	o.pool.mu.Lock()
	defer o.pool.trimAndUnlock(o)
	o.updateLocked(func() { maps.DeleteFunc(o.sockets, func(s *socket, _ struct{}) bool { return match(s) }) })
}

// A socket is a dial, and then its connection. Its fields change under pool.mu.
type socket struct {
	net.Conn // nil during the dial
	origin   *origin
	stop     func()
}

// connect reports false if the origin was dropped too late for the dialer to notice.
func (s *socket) connect(conn net.Conn) bool {
	s.origin.pool.mu.Lock()
	defer s.origin.pool.mu.Unlock()
	s.Conn = conn
	secure, isTLS := conn.(*tls.Conn)
	if isTLS {
		conn = secure.NetConn() // TLS would wait to say goodbye
	}
	s.stop = func() { _ = conn.Close() }
	return s.origin.sockets != nil
}

func (s *socket) Close() error {
	defer s.origin.untrack(func(other *socket) bool { return other == s })
	return s.Conn.Close()
}

// CloseWrite lets the caller who gets the connection after a 101 close half of it.
func (s *socket) CloseWrite() error {
	half, ok := s.Conn.(interface{ CloseWrite() error })
	if !ok {
		return http.ErrNotSupported
	}
	return half.CloseWrite()
}
