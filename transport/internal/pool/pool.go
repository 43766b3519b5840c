// Package pool is the built-in pool of connections, with a bound on its sockets.
//
// It keeps one clone of an http.Transport for each origin, and notes the sockets that
// each clone dials. Dropping an origin closes them all, whatever state they are in, and
// frees what net/http remembers of it. An origin is dropped only when it has no request,
// so the pool never fails one.
package pool

import (
	"container/list"
	"math"
	"net/http"
	"slices"
	"sync"
)

// sparePerSlot is how many sockets may be kept for each slot of the global cap, besides
// those in use. More would save dials, and cost file descriptors.
// A lower cap than leastSlots keeps as many as that one.
const sparePerSlot, minGlobal = 10, 20

// A Pool sends requests as its Base would.
type Pool struct {
	// Base may be changed until the first request.
	Base *http.Transport

	once     sync.Once
	clonable bool

	// mu guards what follows, and the origins. No socket is closed under it.
	mu        sync.Mutex
	maxGlobal int                   // the highest global cap that the pool has served
	origins   map[originKey]*origin // those that take new requests
	all       map[*origin]struct{}  // with those that are retired
	unused    list.List             // of the origins with no request, longest unused first
	spare     int                   // the sum of the origins' spare sockets
}

// New returns a pool with the settings of base, which it does not change.
func New(base *http.Transport) *Pool {
	return &Pool{Base: base, origins: map[originKey]*origin{}, all: map[*origin]struct{}{}}
}

// Handles reports whether a request is for the pool. Any other goes to Base itself. So do
// all, if the pool could not see a clone's sockets, or if an HTTP/2 library that was
// added to Base would share them between the clones.
func (p *Pool) Handles(req *http.Request) bool {
	p.once.Do(func() {
		c := p.Base.Clone()
		p.clonable = c.DialContext != nil && c.DialTLS == nil && c.TLSNextProto["h2"] == nil //nolint:staticcheck // a user may still set DialTLS
	})
	return p.clonable && (req.URL.Scheme == "http" || req.URL.Scheme == "https")
}

// newOriginLocked makes the origin for a key.
func (p *Pool) newOriginLocked(key originKey) *origin {
	o := &origin{pool: p, key: key, transport: p.Base.Clone(), sockets: map[*socket]struct{}{}}
	t := o.transport
	// A clone offers HTTP/2 if Base does, but may not speak it unless it is told to.
	t.ForceAttemptHTTP2 = t.ForceAttemptHTTP2 || t.TLSClientConfig != nil && slices.Contains(t.TLSClientConfig.NextProtos, "h2")
	if t.MaxIdleConnsPerHost == 0 { // net/http would keep two, and each burst would dial again
		t.MaxIdleConns, t.MaxIdleConnsPerHost = 0, math.MaxInt
	}
	t.Proxy, t.DialContext = p.chosenProxy, o.trackDials(t.DialContext, false)
	if t.DialTLSContext != nil {
		t.DialTLSContext = o.trackDials(t.DialTLSContext, true)
	}
	p.origins[key], p.all[o] = o, struct{}{}
	return o
}

// enter counts a request on the origin for key.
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

func (p *Pool) overBoundLocked() bool {
	return p.spare > sparePerSlot*max(p.maxGlobal, minGlobal) && p.spare > p.Base.MaxIdleConns
}

// trimAndUnlock ends a change to an origin. It drops that origin if it is of no more
// use, and then the ones that have been unused for longest until the bound holds.
func (p *Pool) trimAndUnlock(o *origin) {
	var dropped []func()
	if o.unusedEntry != nil && (p.origins[o.key] != o || len(o.sockets) == 0) {
		dropped = append(dropped, o.dropLocked())
	}
	for p.overBoundLocked() && p.unused.Len() > 0 {
		dropped = append(dropped, p.unused.Front().Value.(*origin).dropLocked())
	}
	// An open stream keeps its origin in use, but must not keep the idle sockets too. Closing
	// those can lose a response that is just arriving, so none may be on its way.
	for _, busy := range p.origins {
		if !p.overBoundLocked() {
			break
		}
		if busy.awaitingResponse == 0 && busy.spareLocked() > 0 {
			busy.retireLocked()
			dropped = append(dropped, busy.transport.CloseIdleConnections)
		}
	}
	p.mu.Unlock()
	for _, closeSockets := range dropped {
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
