package admit

import (
	"context"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// Acquire waits for a slot on level 0. Package transport passes an *activity.Request as
// ctx, which wraps the real context and lets the limiter watch the request.
func (l *Limiter) Acquire(ctx context.Context, key string) (Slot, error) {
	since := l.Timestamp()
	from := Requester{callSite: l.callSite()}
	r, isRequest := ctx.(*activity.Request)
	if isRequest {
		ctx, r.Limiter = r.Context, l
		task := l.taskOf(ctx)
		from.request, from.task = r, task.slot
		from.ownTimeLimit = r.Redirected && hasOwnTimeLimit(r, task)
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

// acquire is Acquire without the calls to the observer. If the work can start at once and
// no coordinator has to be asked, it allocates nothing.
func (l *Limiter) acquire(ctx context.Context, key string, since time.Duration, from *Requester) (Slot, error) {
	if ctx.Err() != nil {
		return Slot{}, l.Error(key, ContextError(ctx))
	}
	options, grouped := OptionsOf(ctx), l.WithGroup(key)
	l.mu.Lock()
	// The standstill detector needs the start time of every HTTP request.
	l.catchUpIfLocked(from.request != nil)
	ln := l.sched.LaneIn(0, grouped.Key, grouped.Group)
	if l.fleet == nil && l.sched.CanStart(ln, options.Cost) {
		s := l.startLocked(ln, options.Cost, nil, from)
		l.dispatchAndUnlock(nil)
		return s, nil
	}
	c := &caller{from: *from, answered: make(chan struct{})}
	c.ticket.Owner, c.ticket.Since, c.ticket.Cost = c, since, options.Cost
	full := l.enqueueCallerLocked(c, ln, options.Priority)
	retrySetAside := l.trySetAsideLocked(c)
	l.dispatchAndUnlock(nil)
	if full != nil {
		return Slot{}, full
	}
	return l.await(ctx, c, key, retrySetAside)
}

// A caller is a goroutine that waits in Acquire.
type caller struct {
	ticket   Ticket
	from     Requester
	answered chan struct{} // closed once slot or err is set
	slot     Slot
	err      error
	setAside bool // this wait keeps its task set aside; guarded by the limiter's lock
}

// enqueueCallerLocked queues the caller, and tells the standstill detector, which may let
// it borrow a slot. It returns the refusal if the lane's queue is full.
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

// await blocks until the queued caller is granted a slot or refused.
//
// Three things race: a grant, a refusal by the limiter, and the end of ctx or of the
// request's QueueTimeout. The last only withdraws the ticket, which is a refusal if the
// ticket is still queued and does nothing otherwise. So exactly one answer comes in every
// case.
func (l *Limiter) await(ctx context.Context, c *caller, key string, retrySetAside bool) (Slot, error) {
	var timedOut <-chan time.Time
	if c.from.request != nil && c.from.request.QueueTimeout > 0 {
		timer := time.NewTimer(c.from.request.QueueTimeout)
		defer timer.Stop()
		timedOut = timer.C
	}
	ended := ctx.Done()
	// If only the answer can end the wait, the plain receive after the loop is enough.
	waiting := ended != nil || timedOut != nil || retrySetAside
	for gap := firstAsideGap; waiting; gap = min(2*gap, longestAsideGap) {
		var tryAside <-chan time.Time
		if retrySetAside {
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
			retrySetAside = l.trySetAside(c)
			waiting = true
		}
	}
	<-c.answered
	if c.err == nil && ctx.Err() != nil {
		// The grant won the race, but a caller whose context has ended must not get a
		// slot.
		c.slot.Release(nil)
		return Slot{}, l.Error(key, ContextError(ctx))
	}
	return c.slot, c.err
}
