package sched

import "time"

// maxAsking bounds a level's reservations, so that a large Global does not ask
// for every host at once before the first answer says that the fleet is full.
const maxAsking = 32

// Reserve is for a caller that must ask elsewhere before it may Start. The
// waiters of the lane from Next stay queued, so that they keep their places and
// can still cancel. A lane has one reservation at a time, which keeps its starts
// in order. That sets aside every slot that the lane could use, or a later
// waiter of another lane would take one meanwhile.
//
// Confirm, ParkLane or ParkLevel ends the reservation.
func (s *Scheduler[W]) Reserve(l *Lane[W]) {
	l.reserved = min(l.Waiting, s.room(l))
	l.level.reserved += l.reserved
	l.level.asking++
	s.update(l)
}

// Confirm reports whether the caller should now Start the lane. Its waiters
// may have left meanwhile, or a pause or a rule may have closed it.
func (s *Scheduler[W]) Confirm(l *Lane[W]) bool {
	if l.level.parkedUntil <= s.now {
		l.level.parkedUntil = 0 // for Backlog: the fleet has room again
	}
	s.unreserve(l)
	s.update(l)
	return l.ready.pos != 0
}

// ParkLane passes the lane over for at least d, after an ask that took so long.
// It parks for longer once refused asks fill half of the level's time: lanes
// come back with their old rank, and would leave later ones no turn.
func (s *Scheduler[W]) ParkLane(l *Lane[W], d, took time.Duration) {
	lv := l.level
	atOnce := max(min((s.cfg.Global-lv.Running)/l.reserved, lv.maxAsking), 1)
	lv.askedUntil = After(max(lv.askedUntil, s.now-took), 2*took/time.Duration(atOnce))
	s.unreserve(l)
	if l.Waiting > 0 && d > 0 {
		l.parkedUntil = max(After(s.now, d), lv.askedUntil)
	}
	s.update(l)
}

// ParkLevel passes the lane's whole level over for d. After that it allows one
// reservation at a time, and one more for each that ends otherwise.
func (s *Scheduler[W]) ParkLevel(l *Lane[W], d time.Duration) {
	s.unreserve(l)
	if l.level.Waiting > 0 {
		l.level.parkedUntil = After(s.now, d)
	}
	l.level.maxAsking = 1
	s.update(l)
}

func (s *Scheduler[W]) unreserve(l *Lane[W]) {
	lv := l.level
	lv.reserved, l.reserved = lv.reserved-l.reserved, 0
	lv.asking, lv.maxAsking = lv.asking-1, min(lv.maxAsking+1, maxAsking)
}

// room returns how many more the caps and the interval let an open lane start now.
func (s *Scheduler[W]) room(l *Lane[W]) int {
	room := min(s.limit(l.host)-l.Running, s.cfg.Global-l.level.Running)
	if s.interval(l.host) > 0 {
		room = min(room, 1)
	}
	return max(room, 0)
}

// Backlog returns the lane's waiters less its room, so that those who wait only
// for a reservation to be confirmed do not count as a queue.
func (s *Scheduler[W]) Backlog(l *Lane[W]) int {
	if l.parkedUntil != 0 || l.level.parkedUntil != 0 || s.notBefore(l) > s.now {
		return l.Waiting
	}
	return l.Waiting - s.room(l)
}

// Freed returns how many slots the lane's level has ever freed.
func (l *Lane[W]) Freed() uint64 { return l.level.freed }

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
