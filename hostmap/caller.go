package hostmap

import "context"

// A caller is the state of one Acquire, until its Slot is released. Callers are
// reused, so that Acquire need not allocate; counting their uses keeps an old
// Slot from freeing a newer one.
type caller struct {
	limiter *Limiter // fixed
	use     uint64   // guarded by limiter.mu
	permit  permit
	watch   *watch // nil unless an observer was told of the admission

	// For a caller that has to wait. permit or cause is set before done fires.
	ticket
	done  signal
	cause error
	next  *caller // in limiter.toWake
}

const maxSpareCallers = 256

func (l *Limiter) newCallerLocked() *caller {
	last := len(l.spare) - 1
	if last < 0 {
		return &caller{limiter: l}
	}
	c := l.spare[last]
	l.spare[last], l.spare = nil, l.spare[:last]
	return c
}

// retireLocked makes every copy of c's Slot stale.
func (c *caller) retireLocked() {
	c.use, c.permit, c.watch = c.use+1, permit{}, nil
	if l := c.limiter; len(l.spare) < maxSpareCallers {
		l.spare = append(l.spare, c)
	}
}

// wait returns nil once c holds the slot. A refused caller is not reused.
func (c *caller) wait(ctx context.Context, slot Slot) (cause error) {
	done := c.done.listen()
	if ended := ctx.Done(); ended != nil {
		select {
		case <-done:
		case <-ended:
			cause = whyEnded(ctx)
			c.limiter.lock()
			c.limiter.withdrawLocked(&c.ticket, cause)
			c.limiter.unlock()
		}
	}
	<-done
	if c.cause == nil && ctx.Err() != nil {
		// An ended context wins: a grant that raced with it is handed back.
		slot.Release()
		return whyEnded(ctx)
	}
	return c.cause
}

func (c *caller) admit(p permit, _ int) {
	c.permit = p
	c.next, c.limiter.toWake = c.limiter.toWake, c
}

func (c *caller) refuse(cause error) {
	c.cause = cause
	c.next, c.limiter.toWake = c.limiter.toWake, c
}

// wakeAll wakes c and the callers chained to it.
func (c *caller) wakeAll() {
	for c != nil {
		next := c.next // c may be reused as soon as it fires
		c.next = nil
		c.done.fire()
		c = next
	}
}
