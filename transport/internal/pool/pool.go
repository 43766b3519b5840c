// Package pool is the built-in pool of connections, with a bound on its sockets.
//
// It keeps one clone of an http.Transport for each origin, and notes the sockets that
// each clone dials. Dropping an origin closes them all, whatever state they are in, and
// frees what net/http remembers of it. An origin is dropped only when it has no request,
// so that never makes a request fail.
//
// An origin whose connections seem stuck is retired: new requests get a new clone, and the
// old one is dropped when its last request ends. The bound applies to spare sockets, which
// are those that an origin has beyond its number of requests.
package pool

import (
	"container/list"
	"math"
	"net/http"
	"slices"
	"sync"
)

const (
	// sparePerSlot is how many spare sockets may be kept for each slot of the global cap.
	// More would save dials, and cost file descriptors.
	sparePerSlot = 10

	// minGlobal is the lowest global cap that the bound is computed from. Without it, a
	// program with a small cap and many hosts would dial again to save a few descriptors.
	minGlobal = 20
)

// A Pool sends requests as its Base would.
type Pool struct {
	// Base may be changed until the first request.
	Base *http.Transport

	once     sync.Once
	clonable bool // see Handles

	// mu guards what follows, and the origins. No socket is closed under it.
	mu        sync.Mutex
	maxGlobal int                   // the highest global cap that the pool has served
	origins   map[originKey]*origin // those that take new requests
	all       map[*origin]struct{}  // those, and the retired ones
	unused    list.List             // of the origins with no request, longest unused first
	spare     int                   // the sum of the origins' spare sockets
}

// New returns a pool with the settings of base, which it does not change.
func New(base *http.Transport) *Pool {
	return &Pool{Base: base, origins: map[originKey]*origin{}, all: map[*origin]struct{}{}}
}

// Handles reports whether req may be passed to RoundTrip. If not, it must be sent by Base
// itself. The pool handles only http and https. It handles nothing if it could not see a
// clone's dials, or if an HTTP/2 library that was added to Base would share connections
// between the clones.
func (p *Pool) Handles(req *http.Request) bool {
	p.once.Do(func() {
		c := p.Base.Clone()
		p.clonable = c.DialContext != nil && c.DialTLS == nil && c.TLSNextProto["h2"] == nil //nolint:staticcheck // a user may still set DialTLS
	})
	return p.clonable && (req.URL.Scheme == "http" || req.URL.Scheme == "https")
}

// newOriginLocked clones Base for key, and adds the new origin to the pool.
func (p *Pool) newOriginLocked(key originKey) *origin {
	o := &origin{pool: p, key: key, transport: p.Base.Clone(), sockets: map[*socket]struct{}{}}
	t := o.transport
	// A clone inherits Base's offer of HTTP/2 in the TLS handshake. But with a custom
	// dialer, net/http speaks HTTP/2 only if it is forced to.
	offersHTTP2 := t.TLSClientConfig != nil && slices.Contains(t.TLSClientConfig.NextProtos, "h2")
	t.ForceAttemptHTTP2 = t.ForceAttemptHTTP2 || offersHTTP2
	if t.MaxIdleConnsPerHost == 0 { // net/http would keep only two, so each burst would dial again.
		t.MaxIdleConns, t.MaxIdleConnsPerHost = 0, math.MaxInt
	}
	t.Proxy, t.DialContext = p.chosenProxy, o.trackDials(t.DialContext, false)
	if t.DialTLSContext != nil {
		t.DialTLSContext = o.trackDials(t.DialTLSContext, true)
	}
	p.origins[key], p.all[o] = o, struct{}{}
	return o
}

// enter counts a new request on the origin for key, which it makes if there is none.
func (p *Pool) enter(key originKey) *origin {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.origins[key]
	if o == nil {
		o = p.newOriginLocked(key)
	}
	o.awaitingResponse++
	o.updateLocked(func() { o.requests++ })
	return o
}

// overBoundLocked reports whether there are too many spare sockets. A higher MaxIdleConns on
// Base raises the bound.
func (p *Pool) overBoundLocked() bool {
	return p.spare > sparePerSlot*max(p.maxGlobal, minGlobal) && p.spare > p.Base.MaxIdleConns
}

// trimAndUnlock follows a change to o. It drops o if that has no request, and is retired or
// has no socket. Then it drops the origins that have been unused for longest, until the pool
// is within its bound. It closes sockets only after it unlocks, because socket.Close takes
// the lock.
func (p *Pool) trimAndUnlock(o *origin) {
	var closers []func()
	if o.unusedEntry != nil && (p.origins[o.key] != o || len(o.sockets) == 0) {
		closers = append(closers, o.dropLocked())
	}
	for p.overBoundLocked() && p.unused.Len() > 0 {
		closers = append(closers, p.unused.Front().Value.(*origin).dropLocked())
	}
	// If that was not enough, the rest are on origins that are in use, perhaps by one long
	// stream. Those are retired, and their idle connections closed. net/http can lose a
	// response that arrives just then, so an origin that awaits one is skipped.
	for _, busy := range p.origins {
		if !p.overBoundLocked() {
			break
		}
		if busy.awaitingResponse == 0 && busy.spareSocketsLocked() > 0 {
			busy.retireLocked()
			closers = append(closers, busy.transport.CloseIdleConnections)
		}
	}
	p.mu.Unlock()
	for _, closeSockets := range closers {
		closeSockets()
	}
}

// CloseIdleConnections drops the unused origins, and closes the others' idle connections.
func (p *Pool) CloseIdleConnections() {
	closers := []func(){p.Base.CloseIdleConnections}
	p.mu.Lock()
	for o := range p.all {
		if o.requests == 0 {
			closers = append(closers, o.dropLocked())
		} else {
			closers = append(closers, o.transport.CloseIdleConnections)
		}
	}
	p.mu.Unlock()
	for _, closeIdle := range closers {
		closeIdle()
	}
}
