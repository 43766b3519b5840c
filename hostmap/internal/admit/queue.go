package admit

import "github.com/hostlimit/hostlimit/hostmap/internal/sched"

// A GroupedKey is a key and its group, which is "" if it has none.
type GroupedKey struct{ Key, Group string }

// WithGroup looks up the key's group. That runs user code, which may panic, so it must be
// called outside the lock and before the work takes or counts for anything.
func (l *Limiter) WithGroup(key string) GroupedKey {
	if l.cfg.Group == nil {
		return GroupedKey{Key: key}
	}
	return GroupedKey{key, l.cfg.Group(key)}
}

// GroupsOf is WithGroup for many keys. It returns nil if there are no groups.
func (l *Limiter) GroupsOf(keys []string) []string {
	if l.cfg.Group == nil {
		return nil
	}
	groups := make([]string, len(keys))
	for i, key := range keys {
		groups[i] = l.cfg.Group(key)
	}
	return groups
}

// A Bulk is a set of tickets that arrive together, such as those of one call of Map.
type Bulk struct {
	WorkOptions
	Level   int
	Tickets []Ticket
	Keys    []string // one for each ticket
	Groups  []string // one for each ticket, or nil if there are no groups
	Items   int      // in all the tickets together
}

// EnqueueAll queues every ticket before any of them starts. It releases the lock after
// each step, so a large bulk delays only the work that ranks behind it.
func (l *Limiter) EnqueueAll(b Bulk) {
	since := l.Timestamp()
	var space sched.LaneBuffer
	// Growing the heap of ready lanes for a large bulk is slow, so that memory is
	// allocated before the lock is taken.
	if len(b.Tickets) > stepSize {
		space = make(sched.LaneBuffer, 0, len(b.Tickets)+stepSize)
	}
	l.mu.Lock()
	l.catchUpLocked()
	seq := l.sched.ReserveSeq(b.Items)
	l.sched.BeginBulk(b.Level, seq, space)
	for i := range b.Tickets {
		if i%stepSize == stepSize-1 {
			l.dispatchAndUnlock(nil)
			l.mu.Lock()
			l.catchUpLocked()
		}
		t := &b.Tickets[i]
		t.Since, t.Cost = since, b.Cost
		group := ""
		if b.Groups != nil {
			group = b.Groups[i]
		}
		l.sched.Enqueue(l.sched.LaneIn(b.Level, b.Keys[i], group), t, b.Priority, seq)
	}
	l.sched.EndBulk(b.Level, seq)
	l.dispatchAndUnlock(nil)
}

// Enqueue queues a ticket that has one item. If bounded is set and the lane already has
// MaxWaiting waiters, it returns the refusal, and does not tell the ticket's owner.
func (l *Limiter) Enqueue(t *Ticket, level int, key GroupedKey, priority int, bounded bool) (full error) {
	l.mu.Lock()
	l.catchUpLocked()
	_, full = l.enqueueLocked(t, l.sched.LaneIn(level, key.Key, key.Group), priority, bounded)
	l.dispatchAndUnlock(nil)
	return full
}

// enqueueLocked is Enqueue under the lock. It also returns the ticket's sequence number,
// which is its place among all arrivals.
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
	blocked := ln.Waiting
	if l.fleet == nil || !l.fleet.Full(ln) {
		blocked -= l.sched.Room(ln)
	}
	return blocked >= l.cfg.MaxWaiting
}
