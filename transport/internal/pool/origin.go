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

// An originKey says which requests can share connections: those with the same scheme and
// host, through the same proxy. host is empty for plain HTTP through an HTTP proxy.
type originKey struct{ proxy, scheme, host string }

// An origin is a clone of the pool's Base, with the sockets that it has dialed.
type origin struct {
	pool      *Pool
	key       originKey
	transport *http.Transport
	responses atomic.Uint64 // responses so far

	// These are guarded by pool.mu.
	requests         int                  // that have entered and not ended
	awaitingResponse int                  // requests whose RoundTrip has not returned
	sockets          map[*socket]struct{} // nil once the origin is dropped
	unusedEntry      *list.Element        // its place in pool.unused, or nil
}

// spareSocketsLocked returns how many more sockets the origin has than requests. Those are idle,
// stuck in an upload, or still being dialed for a request that has ended.
func (o *origin) spareSocketsLocked() int { return max(len(o.sockets)-o.requests, 0) }

// updateLocked runs change, which alters o.requests or o.sockets, and brings pool.spare and
// pool.unused up to date. Every change to those two fields must go through it.
func (o *origin) updateLocked(change func()) {
	p := o.pool
	p.spare -= o.spareSocketsLocked()
	change()
	p.spare += o.spareSocketsLocked()
	unused := o.requests == 0 && o.sockets != nil
	if unused && o.unusedEntry == nil {
		o.unusedEntry = p.unused.PushBack(o)
	} else if !unused && o.unusedEntry != nil {
		p.unused.Remove(o.unusedEntry)
		o.unusedEntry = nil
	}
}

// retireLocked makes new requests get a new clone. This one is dropped when its last request
// ends.
func (o *origin) retireLocked() {
	if o.pool.origins[o.key] == o {
		delete(o.pool.origins, o.key)
	}
}

// dropLocked removes the origin, which must have no request, from the pool. It returns a
// function that closes the origin's sockets, to be called after unlocking.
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

// trackDials wraps dial so that the origin tracks each socket from the start of its dial.
// secure says that dial returns TLS connections. net/http recognizes those by their type, so
// they cannot be wrapped. The pool then misses their Close, and counts them until their
// origin is dropped.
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

// track starts counting a socket that is about to be dialed. It reports false if the origin
// was dropped before the dial's goroutine got to run.
func (o *origin) track(s *socket, global int) bool {
	p := o.pool
	p.mu.Lock()
	defer p.trimAndUnlock(o)
	if o.sockets == nil {
		return false
	}
	p.maxGlobal = max(p.maxGlobal, min(global, math.MaxInt/sparePerSlot))
	o.updateLocked(func() { o.sockets[s] = struct{}{} })
	// net/http dials only when it has no connection that it can use, so the origin's spare
	// sockets are probably stuck. It is retired if they are many, or if the pool is over its
	// bound and has no unused origin to drop.
	spare := o.spareSocketsLocked()
	if spare > p.maxGlobal || (spare > 0 && p.overBoundLocked() && p.unused.Len() == 0) {
		o.retireLocked()
	}
	return true
}

// untrack stops counting the sockets that match. The pool will not close them.
func (o *origin) untrack(match func(*socket) bool) {
	o.pool.mu.Lock()
	defer o.pool.trimAndUnlock(o)
	o.updateLocked(func() { maps.DeleteFunc(o.sockets, func(s *socket, _ struct{}) bool { return match(s) }) })
}

// A socket is first a dial in progress, and then the connection that it made. Its fields
// change under pool.mu.
type socket struct {
	net.Conn // nil during the dial
	origin   *origin
	stop     func() // cancels the dial, or closes the connection
}

// connect records the result of the dial. It reports false if the origin was dropped
// meanwhile, too late to cancel the dial. The caller must then close conn.
func (s *socket) connect(conn net.Conn) bool {
	s.origin.pool.mu.Lock()
	defer s.origin.pool.mu.Unlock()
	s.Conn = conn
	secure, isTLS := conn.(*tls.Conn)
	if isTLS {
		conn = secure.NetConn() // Closing the TLS layer could block while it sends close_notify.
	}
	s.stop = func() { _ = conn.Close() }
	return s.origin.sockets != nil
}

func (s *socket) Close() error {
	defer s.origin.untrack(func(other *socket) bool { return other == s })
	return s.Conn.Close()
}

// CloseWrite passes on a half-close, for a caller who gets the connection after a 101.
func (s *socket) CloseWrite() error {
	half, ok := s.Conn.(interface{ CloseWrite() error })
	if !ok {
		return http.ErrNotSupported
	}
	return half.CloseWrite()
}
