package redislimit

import (
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A lease is one admission's entry in the sets of its fleet, its host and any group.
type lease struct {
	id         string
	level      int
	key, group string

	aside   bool // it is not in the fleet's set
	sent    bool // in some call, so the server may have it
	endedAt time.Time
}

// places returns the lease's key's, and then any group's.
func (l *lease) places() []place {
	all := []place{{l.level, hostmap.Target{Name: l.key}}, {l.level, hostmap.Target{Name: l.group, IsGroup: true}}}
	if l.group == "" {
		return all[:1]
	}
	return all
}

// leases is what the server should and should not have of this process.
type leases struct {
	held    map[string]*lease
	onLevel map[int]int // these count held
	onPlace map[place]int

	// A release can be lost after it has succeeded, if a replica takes over that had
	// not seen it. Only the lease's id shows in the fleet's set, so ended leases are
	// remembered for a while, for the names of their hosts.
	ended      map[string]*lease
	endedOrder []*lease
	levels     map[int]bool // of all those

	unreleased []*lease // ended, and not known to be gone
	moved      []*lease // held, and set aside or put back since the last call
	unrenewed  []*lease // what is left of a round of renewals
}

func newLeases() leases {
	return leases{held: map[string]*lease{}, onLevel: map[int]int{}, onPlace: map[place]int{}}
}

func (s *leases) hold(l *lease) {
	s.held[l.id] = l
	s.onLevel[l.level]++
	for _, p := range l.places() {
		s.onPlace[p]++
	}
}

// end also takes a lease that was never held, but that the server may have granted.
func (s *leases) end(l *lease, now time.Time) {
	if s.held[l.id] != nil {
		delete(s.held, l.id)
		if !l.aside {
			s.onLevel[l.level]--
		}
		for _, p := range l.places() {
			s.onPlace[p]--
			if s.onPlace[p] == 0 {
				delete(s.onPlace, p)
			}
		}
	}
	if !l.sent {
		return
	}
	if s.ended == nil {
		s.ended, s.levels = map[string]*lease{}, map[int]bool{}
	}
	l.endedAt = now
	s.ended[l.id], s.levels[l.level] = l, true
	s.endedOrder, s.unreleased = append(s.endedOrder, l), append(s.unreleased, l)
}

// setAside takes a held lease out of its fleet's set, or puts it back.
func (s *leases) setAside(l *lease, aside bool) {
	if s.held[l.id] == nil || l.aside == aside {
		return
	}
	l.aside, s.moved = aside, append(s.moved, l)
	if aside {
		s.onLevel[l.level]--
	} else {
		s.onLevel[l.level]++
	}
}

// audit takes the ids that the server has, and releases the ended ones again.
func (s *leases) audit(listed []string) {
	for _, id := range listed {
		if s.ended[id] != nil {
			s.unreleased = append(s.unreleased, s.ended[id])
		}
		if s.held[id] != nil && s.held[id].aside {
			s.moved = append(s.moved, s.held[id])
		}
	}
}

// lacking reports whether the server, which listed these levels, has lost a held lease.
//
// A lease is held only after the call that granted it, and calls do not overlap, so
// the list is never too old for it. One that failed open is rightly found lacking.
func (s *leases) lacking(levels []int, listed []string) bool {
	missing := 0
	for _, l := range s.held {
		if !l.aside && slices.Contains(levels, l.level) {
			missing++
		}
	}
	for _, id := range listed {
		if s.held[id] != nil && !s.held[id].aside {
			missing--
		}
	}
	return missing > 0
}

// forget drops the leases that ended before a time.
func (s *leases) forget(before time.Time) {
	for len(s.endedOrder) > 0 && s.endedOrder[0].endedAt.Before(before) {
		delete(s.ended, s.endedOrder[0].id)
		s.endedOrder[0], s.endedOrder = nil, s.endedOrder[1:]
	}
	if len(s.endedOrder) == 0 {
		s.ended, s.endedOrder, s.levels = nil, nil, nil
	}
}

// expire is forget for leases that the server has dropped by itself.
func (s *leases) expire(before time.Time) {
	s.forget(before)
	s.unreleased = slices.DeleteFunc(s.unreleased, func(l *lease) bool { return l.endedAt.Before(before) })
}
