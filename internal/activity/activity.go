// Package activity records whom a request is waiting for: its server, or its own
// caller. Package transport keeps the record, and the limiter reads it to find
// standstills. It is a package of its own so that neither has to export it.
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

	// AskedWait is the wait that the server asked for, if MaxRetryAfter has shortened it. The
	// transport sets it before each Report, for the limiter's log.
	AskedWait time.Duration

	// mu guards what follows. The limiter takes it under its own lock, so nothing that
	// takes the limiter's lock may be called under it.
	mu           sync.Mutex
	forServer    int           // operations that are waiting for the server
	forCaller    int           // operations that are waiting for the caller
	sent         bool          // NoteProgress has been called
	lastProgress time.Duration // measured from epoch
	handedOver   int64         // see State.HandedOver
	lent         bool          // the next progress must call Reclaim
	exempt       bool          // see ExemptFromSilenceLimit
}

// A Kind describes a request, so that the limiter can guess whether an idle request is
// waiting for a queued one, as when a download is piped into an upload.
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
	// Arrivals returns how many sequence numbers the limiter has given to arriving work.
	Arrivals() int64
	// Reclaim takes back the slot that a request has lent, so that it counts again.
	Reclaim(*Request)
}

// A State is a Request at one moment.
type State struct {
	Idle          bool          // it is waiting for its caller
	Exempt        bool          // see ExemptFromSilenceLimit
	SinceProgress time.Duration // since the last NoteProgress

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
	if !r.sent { // It has its slot, but has not been sent yet.
		return State{}
	}
	return State{
		Idle:          r.forServer == 0 || r.forCaller > 0,
		Exempt:        r.exempt,
		SinceProgress: now() - r.lastProgress,
		HandedOver:    r.handedOver,
	}
}

// NoteProgress records that the request has made progress, and takes back its slot if that
// was lent. The arguments are added to the counts of operations that are waiting for the
// server and for the caller: 1 when such a wait begins, -1 when it ends, and otherwise 0.
func (r *Request) NoteProgress(forServer, forCaller int) {
	r.mu.Lock()
	r.forServer += forServer
	r.forCaller += forCaller
	r.sent, r.lastProgress = true, now()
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

// ExemptFromSilenceLimit tells the limiter never to call FailSilent. It is for a request
// that has its own time limit, or whose user has turned the silence limit off.
func (r *Request) ExemptFromSilenceLimit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exempt = true
}

// Lend marks the request's slot as lent, so that the next NoteProgress calls Reclaim.
//
// The request may have made progress since the limiter saw it idle. So Lend checks again
// under mu, and reports false if there has been any progress within idleFor.
func (r *Request) Lend(idleFor time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lent = now()-r.lastProgress >= idleFor
	return r.lent
}
