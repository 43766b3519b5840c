// Package activity records whom a request is waiting for: its server, or its own
// caller. Package transport keeps the record, and the limiter reads it to find
// standstills. It lies here so that neither has to export it.
package activity

import (
	"context"
	"sync"
	"time"
)

// A Request is the record of one HTTP request. The transport passes it to Acquire as
// the context, and the limiter takes the real context out of it.
//
// A request is idle while it waits for its caller: nobody is reading its response, or
// net/http is waiting for more of its body. Otherwise it waits for its server.
type Request struct {
	// The transport sets these before Acquire.
	context.Context
	Transport    Transport
	Kind         Kind
	QueueTimeout time.Duration
	Redirected   bool // it is a later hop of a redirect
	Strict       bool // its slot counts however long it is idle

	// Limiter is set by Acquire. It stays nil for a request that takes no slot.
	Limiter Limiter

	// AskedWait is set before a Report in which MaxRetryAfter has shortened the wait that
	// the server asked for.
	AskedWait time.Duration

	// mu guards what follows. The limiter takes it under its own lock.
	mu                   sync.Mutex
	forServer, forCaller int // calls that are waiting
	sent                 bool
	movedAt              time.Duration // from the epoch
	handedOver           int64
	lent, exempt         bool
}

// A Kind helps to guess which requests feed each other.
type Kind struct {
	Method string
	Piped  bool // its body is a stream, which may come from another response
}

// Transport is what the limiter may ask of a request's transport. Each call gets a
// goroutine of its own.
type Transport interface {
	// Evict frees the slot of an idle request, and lets the request go on.
	Evict()
	// FailSilent ends a request whose server has said nothing for this long.
	FailSilent(time.Duration)
}

// Limiter is what a request needs of the limiter that gave it a slot.
type Limiter interface {
	// Arrivals returns how many places in the order of arrival have been given out.
	Arrivals() int64
	// Reclaim has the slot of a lender count again.
	Reclaim(*Request)
}

// A State is a Request at one moment.
type State struct {
	Idle          bool
	Exempt        bool          // see Spare
	SinceProgress time.Duration // since it last moved

	// HandedOver is the limiter's Arrivals when the caller was last handed something to
	// act on. Only work that arrived since then can be what that caller is waiting for.
	HandedOver int64
}

var epoch = time.Now()

// now reads only the monotonic clock, which takes half the time of time.Now.
func now() time.Duration { return time.Since(epoch) }

// State returns the request's state now.
func (r *Request) State() State {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.sent { // it has its slot, and is yet to be sent
		return State{}
	}
	return State{Idle: r.forServer == 0 || r.forCaller > 0, Exempt: r.exempt, SinceProgress: now() - r.movedAt, HandedOver: r.handedOver}
}

// NoteProgress notes that the request has moved, and changes how many calls are waiting for
// the server and for the caller.
func (r *Request) NoteProgress(forServer, forCaller int) {
	r.mu.Lock()
	r.forServer += forServer
	r.forCaller += forCaller
	r.sent, r.movedAt = true, now()
	wasLent := r.lent
	r.lent = false
	r.mu.Unlock()
	if wasLent {
		r.Limiter.Reclaim(r)
	}
}

// HandOver notes that the caller is about to get the response, or to be asked for the
// first bytes of the request's body.
//
// Later reads do not count as handing over. A goroutine that copies a download into a
// pipe makes its first read at any time, perhaps after the upload has begun to wait.
func (r *Request) HandOver() {
	if r.Limiter == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handedOver = r.Limiter.Arrivals()
}

// ExemptFromSilenceLimit rules out FailSilent, for a request that has a time limit or is to have none.
func (r *Request) ExemptFromSilenceLimit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exempt = true
}

// Lend has the request's next Move call Reclaim. It races with that Move, so it
// reports false if the request has moved within the time given.
func (r *Request) Lend(idleFor time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lent = now()-r.movedAt >= idleFor
	return r.lent
}
