package sched

import "time"

// Reserve is for a caller that must ask elsewhere before it may Start. It sets
// a slot aside for the lane from Next, and leaves the waiters queued, so that
// they keep their places and can still cancel. A lane has one reservation at a
// time, which keeps its starts in order.
//
// Confirm, ParkLane or ParkLevel ends the reservation.
func (s *Scheduler[W]) Reserve(l *Lane[W]) {
	l.reserved = true
	l.level.reserved++
	s.update(l)
}

// Confirm reports whether the caller should now Start the lane. Its waiters
// may have left meanwhile, or a pause or a rule may have closed it.
func (s *Scheduler[W]) Confirm(l *Lane[W]) bool {
	s.unreserve(l)
	s.update(l)
	return l.ready.pos != 0
}

// ParkLane passes the lane over for d.
func (s *Scheduler[W]) ParkLane(l *Lane[W], d time.Duration) {
	s.unreserve(l)
	if l.Waiting > 0 {
		l.parkedUntil = after(s.now, d)
	}
	s.update(l)
}

// ParkLevel passes the lane's whole level over for d. After that it allows one
// reservation at a time, and one more for each that ends otherwise.
func (s *Scheduler[W]) ParkLevel(l *Lane[W], d time.Duration) {
	s.unreserve(l)
	if l.level.Waiting > 0 {
		l.level.parkedUntil = after(s.now, d)
	}
	l.level.maxReserved = 1
	s.update(l)
}

func (s *Scheduler[W]) unreserve(l *Lane[W]) {
	l.reserved = false
	l.level.reserved--
	if l.level.maxReserved < s.cfg.Global {
		l.level.maxReserved++
	}
}

// Backlog returns the lane's waiters less its free slots, so that those who wait
// only for a reservation to be confirmed do not count as a queue.
func (s *Scheduler[W]) Backlog(l *Lane[W]) int {
	if l.parkedUntil != 0 || l.level.parkedUntil != 0 || s.notBefore(l) > s.now {
		return l.Waiting
	}
	free := min(s.limit(l.host)-l.Running, s.cfg.Global-l.level.Running)
	if s.interval(l.host) > 0 {
		free = min(free, 1)
	}
	return l.Waiting - max(free, 0)
}

// Interval returns the least time between two starts on the lane.
func (s *Scheduler[W]) Interval(l *Lane[W]) time.Duration { return s.interval(l.host) }

// Overdue returns the tickets at a depth that have been queued for at least d.
// It looks at every ticket, so it is for outages alone.
func (s *Scheduler[W]) Overdue(depth int, d time.Duration) []*Ticket[W] {
	var overdue []*Ticket[W]
	for _, h := range s.hosts.byKey {
		for l := range h.lanes {
			if l.level.depth != depth {
				continue
			}
			for _, n := range l.queue {
				if s.now-n.of.queuedAt >= d {
					overdue = append(overdue, n.of)
				}
			}
		}
	}
	return overdue
}
