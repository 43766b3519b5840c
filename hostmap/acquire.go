package hostmap

import (
	"context"
	"time"
)

// A Slot is the right to run one piece of work. It may be copied.
type Slot struct {
	caller *caller
	use    uint64
}

// Acquire waits until key's host and the limiter both have room, and takes a
// slot, which the caller must release.
//
// If ctx ends first, or had already ended, Acquire takes nothing. Its error then
// names the key and matches [ErrNotAdmitted], ctx.Err() and the context's cause.
// It has a Timeout method, which is true for a deadline.
func (l *Limiter) Acquire(ctx context.Context, key string) (Slot, error) {
	since := l.stamp()
	slot, cause := l.acquire(ctx, key)
	if cause != nil {
		l.observeAbandoned(ctx, key, false, since)
		return Slot{}, &refusalError{key, cause}
	}
	if l.cfg.Observe != nil {
		slot.observeAdmitted(ctx, since)
	}
	return slot, nil
}

func (l *Limiter) acquire(ctx context.Context, key string) (slot Slot, cause error) {
	if ctx.Err() != nil {
		return Slot{}, whyEnded(ctx)
	}
	priority := priorityOf(ctx)

	l.lockPolling()
	ln := l.sched.Lane(0, key)
	started := l.cfg.Coordinator == nil && l.sched.TryStart(ln)
	if !started && l.cfg.MaxWaiting > 0 && l.sched.Backlog(ln) >= l.cfg.MaxWaiting {
		l.unlock()
		return Slot{}, ErrQueueFull
	}
	c := l.newCallerLocked()
	slot = Slot{c, c.use}
	if started {
		c.permit = permit{lane: ln}
		l.unlock()
		return slot, nil
	}
	c.ticket = ticket{Owner: c, Priority: priority, Arrival: l.sched.Arrive(1), Count: 1}
	l.sched.Enqueue(ln, &c.ticket)
	l.unlock()
	return slot, c.wait(ctx, slot)
}

func (s Slot) observeAdmitted(ctx context.Context, since time.Time) {
	// If the observer panics, nobody else gets the slot to release.
	unclaimed := s
	defer func() { unclaimed.Release() }()
	c := s.caller
	c.watch = c.limiter.newWatch(ctx, c.permit, since)
	c.watch.admitted()
	unclaimed = Slot{}
}

// Release frees the slot. A second call, from any copy, does nothing, and so
// does a call on the zero Slot.
func (s Slot) Release() {
	c := s.caller
	if c == nil {
		return
	}
	l := c.limiter
	l.lockPolling()
	if c.use != s.use {
		l.unlock()
		return
	}
	p, w := c.permit, c.watch
	c.retireLocked()
	if p.lease != nil {
		l.unlock()
		l.releaseLeased(p, w)
		return
	}
	l.sched.Finish(p.lane)
	l.unlock()
	w.released()
}

func (l *Limiter) releaseLeased(p permit, w *watch) {
	defer func() { // even if the coordinator panics
		l.lock()
		l.sched.Finish(p.lane)
		l.unlock()
		w.released()
	}()
	p.endLease()
}
