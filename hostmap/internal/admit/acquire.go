package admit

import (
	"context"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// Acquire waits for a slot on level 0. Package transport passes an activity.Request
// as ctx.
func (l *Limiter) Acquire(ctx context.Context, key string) (Slot, error) {
	since, from := l.Timestamp(), Requester{origin: l.here()}
	r, isRequest := ctx.(*activity.Request)
	if isRequest {
		ctx, r.Limiter = r.Context, l
		task := l.taskOf(ctx)
		from.request, from.task, from.hurried = r, task.slot, r.Redirected && hasOwnLimit(r, task)
	}
	s, err := l.acquire(ctx, key, since, &from)
	if err != nil {
		l.Abandoned(ctx, key, false, since)
		return Slot{}, err
	}
	if l.cfg.Observe != nil {
		s.admittedOrRelease(ctx, since)
	}
	return s, nil
}

func (l *Limiter) acquire(ctx context.Context, key string, since time.Duration, from *Requester) (Slot, error) {
	if ctx.Err() != nil {
		return Slot{}, l.Error(key, ContextError(ctx))
	}
	options, address := OptionsOf(ctx), l.WithGroup(key)
	l.mu.Lock()
	l.catchUpIfLocked(from.request != nil)
	ln := l.sched.LaneIn(0, address.Key, address.Group)
	if l.fleet == nil && l.sched.CanStart(ln, options.Cost) {
		s := l.startLocked(ln, options.Cost, nil, from)
		l.dispatchAndUnlock(nil)
		return s, nil
	}
	c := &caller{from: *from, answered: make(chan struct{})}
	c.ticket.Owner, c.ticket.Since, c.ticket.Cost = c, since, options.Cost
	full := l.enqueueCallerLocked(c, ln, options.Priority)
	mayBeSetAside := l.trySetAsideLocked(c)
	l.dispatchAndUnlock(nil)
	if full != nil {
		return Slot{}, full
	}
	return l.await(ctx, c, key, mayBeSetAside)
}

// A caller is a goroutine that waits in Acquire.
type caller struct {
	ticket   Ticket
	from     Requester
	answered chan struct{} // closed once slot or err is set
	slot     Slot
	err      error
	setAside bool // its task, for this wait; guarded by the limiter's lock
}

func (l *Limiter) enqueueCallerLocked(c *caller, ln *lane, priority int) (full error) {
	seq, full := l.enqueueLocked(&c.ticket, ln, priority, true)
	if full != nil {
		return full
	}
	l.arrivals.Store(seq + 1)
	w := standstill.Waiter{Ticket: &c.ticket, Seq: seq, Priority: priority}
	if c.from.request != nil {
		w.Kind = c.from.request.Kind
	}
	l.detector.Queued(w)
	return nil
}

func (c *caller) Requester() *Requester { return &c.from }

func (c *caller) Admit(g Grant) {
	c.slot = g.Slot
	close(c.answered)
}

func (c *caller) Refuse(r Refusal) {
	c.err = r.Err
	close(c.answered)
}

// await waits out a race of three: a grant, a refusal by the limiter, and the
// end of ctx or of a request's QueueTimeout. The last one only withdraws the ticket, so
// exactly one answer comes in every case.
func (l *Limiter) await(ctx context.Context, c *caller, key string, mayBeSetAside bool) (Slot, error) {
	var timedOut <-chan time.Time
	if c.from.request != nil && c.from.request.QueueTimeout > 0 {
		timer := time.NewTimer(c.from.request.QueueTimeout)
		defer timer.Stop()
		timedOut = timer.C
	}
	ended := ctx.Done()
	for gap, waiting := firstAsideGap, ended != nil || timedOut != nil || mayBeSetAside; waiting; gap = min(2*gap, longestAsideGap) {
		var tryAside <-chan time.Time
		if mayBeSetAside {
			tryAside = time.After(gap)
		}
		waiting = false
		select {
		case <-c.answered:
		case <-timedOut:
			l.Withdraw(&c.ticket, context.DeadlineExceeded)
		case <-ended:
			l.Withdraw(&c.ticket, ContextError(ctx))
		case <-tryAside:
			waiting, mayBeSetAside = true, l.trySetAside(c)
		}
	}
	<-c.answered
	if c.err == nil && ctx.Err() != nil {
		// The grant came first, but an ended context must take nothing.
		c.slot.Release(nil)
		return Slot{}, l.Error(key, ContextError(ctx))
	}
	return c.slot, c.err
}

// admittedOrRelease tells the observer. If that panics, the caller never gets the slot,
// so it is released here.
func (s Slot) admittedOrRelease(ctx context.Context, since time.Duration) {
	unclaimed := s
	defer func() { unclaimed.Release(nil) }()
	s.Admitted(ctx, since)
	unclaimed = Slot{}
}
