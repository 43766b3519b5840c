package hostmap

import (
	"context"
	"time"
)

// A Slot is the right to run one piece of work. It may be copied.
type Slot struct {
	hold *hold
	use  uint64
}

// A hold is the state behind a Slot. Holds are reused, so that Acquire need not
// allocate; counting their uses keeps an old Slot from freeing a newer one.
type hold struct {
	limiter *Limiter // fixed
	use     uint64   // guarded by limiter.mu
	permit  permit
	watch   *watch // nil unless an observer was told of the admission
}

const maxSpareHolds = 256

// A caller is an Acquire that has to wait. Its outcome is set before done closes.
type caller struct {
	ticket
	limiter *Limiter
	done    chan struct{}
	slot    Slot
	cause   error
}

func (c *caller) admit(p permit, _ int) {
	c.slot = c.limiter.slotLocked(p)
	close(c.done)
}

func (c *caller) refuse(cause error) {
	c.cause = cause
	close(c.done)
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

	l.lock()
	ln := l.sched.Lane(0, key)
	if l.sched.TryStart(ln) {
		slot = l.slotLocked(permit{lane: ln})
		l.unlock()
		return slot, nil
	}
	if l.cfg.MaxWaiting > 0 && ln.Waiting >= l.cfg.MaxWaiting {
		l.unlock()
		return Slot{}, ErrQueueFull
	}
	c := &caller{limiter: l, done: make(chan struct{})}
	c.Owner, c.Priority, c.Arrival, c.Count = c, priority, l.sched.Arrive(1), 1
	l.sched.Enqueue(ln, &c.ticket)
	l.unlock()
	return c.wait(ctx)
}

func (c *caller) wait(ctx context.Context) (slot Slot, cause error) {
	select {
	case <-c.done:
		if ctx.Err() == nil {
			return c.slot, c.cause
		}
	case <-ctx.Done():
		c.limiter.lock()
		c.limiter.sched.Cancel(&c.ticket)
		c.limiter.unlock()
	}
	// An ended context wins: a grant that raced with it is handed back.
	c.slot.Release()
	return Slot{}, whyEnded(ctx)
}

func (l *Limiter) slotLocked(p permit) Slot {
	var h *hold
	if last := len(l.spare) - 1; last >= 0 {
		h, l.spare = l.spare[last], l.spare[:last]
	} else {
		h = &hold{limiter: l}
	}
	h.permit = p
	return Slot{h, h.use}
}

func (s Slot) observeAdmitted(ctx context.Context, since time.Time) {
	// If the observer panics, the caller never gets the slot to release.
	unclaimed := s
	defer func() { unclaimed.Release() }()
	s.hold.watch = s.hold.limiter.newWatch(ctx, s.hold.permit, since)
	s.hold.watch.admitted()
	unclaimed = Slot{}
}

// Release frees the slot. A second call, from any copy, does nothing, and so
// does a call on the zero Slot.
func (s Slot) Release() {
	h := s.hold
	if h == nil {
		return
	}
	l := h.limiter
	l.lock()
	if h.use != s.use {
		l.unlock()
		return
	}
	p, w := h.permit, h.watch
	h.use, h.permit, h.watch = h.use+1, permit{}, nil
	if len(l.spare) < maxSpareHolds {
		l.spare = append(l.spare, h)
	}
	l.sched.Finish(p.lane)
	l.unlock()
	w.released()
}
