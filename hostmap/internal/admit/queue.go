package admit

import "github.com/hostlimit/hostlimit/hostmap/internal/sched"

// An Bulk is the tickets that come at one moment.
type Bulk struct {
	WorkOptions
	Level   int
	Tickets []Ticket
	Keys    []string // one for each ticket
	Groups  []string // the same, or nil
	Items   int      // in all the tickets together
}

// EnqueueAll queues every ticket before any of them starts. It takes the lock a
// step at a time, so a large intake holds up only those who rank behind it.
func (l *Limiter) EnqueueAll(in Bulk) {
	since := l.Timestamp()
	var space sched.LaneBuffer
	if len(in.Tickets) > step { // a small intake can grow the heap under the lock
		space = make(sched.LaneBuffer, 0, len(in.Tickets)+step)
	}
	l.mu.Lock()
	l.catchUpLocked()
	seq := l.sched.ReserveSeq(in.Items)
	l.sched.BeginBulk(in.Level, seq, space)
	for i := range in.Tickets {
		if i%step == step-1 {
			l.dispatchAndUnlock(nil)
			l.mu.Lock()
			l.catchUpLocked()
		}
		in.Tickets[i].Since, in.Tickets[i].Cost = since, in.Cost
		a := GroupedKey{Key: in.Keys[i]}
		if in.Groups != nil {
			a.Group = in.Groups[i]
		}
		l.sched.Enqueue(l.sched.LaneIn(in.Level, a.Key, a.Group), &in.Tickets[i], in.Priority, seq)
	}
	l.sched.EndBulk(in.Level, seq)
	l.dispatchAndUnlock(nil)
}

// Enqueue queues a ticket that has one item. If it is bounded by MaxWaiting and
// its lane is full, the refusal is returned, and the ticket's owner is not told.
func (l *Limiter) Enqueue(t *Ticket, level int, a GroupedKey, priority int, bounded bool) (full error) {
	l.mu.Lock()
	l.catchUpLocked()
	_, full = l.enqueueLocked(t, l.sched.LaneIn(level, a.Key, a.Group), priority, bounded)
	l.dispatchAndUnlock(nil)
	return full
}

// enqueueLocked returns the ticket's place in the order of arrival.
func (l *Limiter) enqueueLocked(t *Ticket, ln *lane, priority int, bounded bool) (seq int64, full error) {
	if bounded && l.queueFullLocked(ln) {
		return 0, l.errorLocked(ln, t.Cost, ErrQueueFull)
	}
	seq = l.sched.ReserveSeq(1)
	l.sched.Enqueue(ln, t, priority, seq)
	return seq, nil
}

// Withdraw refuses the ticket's waiting items. It races with their start, and
// the lock decides: an item that has been granted is no longer in the queue, so
// its owner gets the grant and no refusal.
func (l *Limiter) Withdraw(t *Ticket, cause error) {
	l.mu.Lock()
	l.catchUpLocked()
	if t.Lane() == nil {
		l.dispatchAndUnlock(nil)
		return
	}
	r := l.withdrawLocked(t, cause)
	l.dispatchAndUnlock(nil)
	waiterOf(t).Refuse(r)
}

// withdrawLocked takes a queued ticket out. The caller must deliver the refusal.
func (l *Limiter) withdrawLocked(t *Ticket, cause error) Refusal {
	ln := t.Lane()
	r := Refusal{t, ln.Key(), l.errorLocked(ln, t.Cost, cause)}
	l.leftQueueLocked(t)
	if l.fleet != nil {
		l.fleet.Withdraw(t)
	} else {
		l.sched.Withdraw(t)
	}
	return r
}

// queueFullLocked reports whether the lane has MaxWaiting waiters, not counting
// those that have room and wait only for their turn or a coordinator's answer.
func (l *Limiter) queueFullLocked(ln *lane) bool {
	if l.cfg.MaxWaiting <= 0 {
		return false
	}
	backlog := ln.Waiting
	if l.fleet == nil || !l.fleet.Full(ln) {
		backlog -= l.sched.Room(ln)
	}
	return backlog >= l.cfg.MaxWaiting
}
