package sched

import (
	"math"
	"strings"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
)

// A group is represented by a host in a table of its own, so it has lanes, a rule and an
// alarm like any key. Its lanes have no tickets. Each counts the work of the group's keys
// on its level, and stands in the level's ready heap with the rank of its best member. So
// when a group is full or paused, one removal takes all its keys out of the running.
//
// A key points to its group only while it has work, so that an unused group can be
// dropped like an unused host.

// A groupLink is the state that only a group and its keys need. It is separate from
// managed, so that other hosts pay nothing for it.
type groupLink struct {
	name    string             // for a key: the name of its group
	group   *host              // for a key: its group, or nil while the key has no work
	members []heap.Heap[*Lane] // for a group: its keys' ready lanes, by level

	prev, next *host // a circular list of a group and the keys that point to it
}

// activeGroup returns the group that counts the host's work, or nil.
func (h *host) activeGroup() *host {
	if h.link == nil {
		return nil
	}
	return h.link.group
}

// LaneIn is like Lane, and also makes the key a member of group, unless that is "". A key
// that has work stays in the group that it has, or the counts would break.
func (s *Scheduler) LaneIn(level int, key, group string) *Lane {
	h := s.host(key)
	if group != "" && (h.link == nil || h.link.name != group) && !h.hasWork() {
		s.manage(h)
		h.link = &groupLink{name: strings.Clone(group)}
	}
	return h.lane(s.level(level))
}

// group returns the group of that name, and makes it if need be.
func (s *Scheduler) group(name string) *host {
	g := s.groups.byKey[name]
	if g == nil {
		g = s.groups.add(name)
		g.isGroup = true
		g.link = &groupLink{prev: g, next: g}
		s.manage(g)
	}
	return g
}

// linkToGroup points a key at its group, if it belongs to one. It must be called before
// the key's work is counted for the group.
func (s *Scheduler) linkToGroup(h *host) {
	if h.link != nil && h.link.group == nil {
		g := s.group(h.link.name)
		last := g.link.prev
		h.link.group = g
		h.link.prev, h.link.next = last, g
		last.link.next, g.link.prev = h, h
	}
}

// unlinkIfUnused undoes linkToGroup if the lane's key has no work left on any level, and
// retires the group if nothing else uses it.
func (s *Scheduler) unlinkIfUnused(l *Lane) {
	gl := l.groupLane()
	hasWork := false
	for other := range l.host.lanes {
		hasWork = hasWork || other.Counts != Counts{}
	}
	if !hasWork {
		link := l.host.link
		link.prev.link.next, link.next.link.prev = link.next, link.prev
		link.group, link.prev, link.next = nil, nil, nil
	}
	if !gl.inUse() {
		gl.host.dropLaneIfDeep(gl)
		s.retireIfUnused(gl.host)
	}
}

// groupLane returns the group's lane on the same level. The key must be linked to its
// group.
func (l *Lane) groupLane() *Lane { return l.host.link.group.lane(l.level) }

// Group returns the lane of the key's group on the same level. It is nil if the key has
// no group, or no work.
func (l *Lane) Group() *Lane {
	if l.host.activeGroup() == nil {
		return nil
	}
	return l.groupLane()
}

// IsGroup reports whether the lane is a group's.
func (l *Lane) IsGroup() bool { return l.host.isGroup }

// groupRoom returns how many starts the group of the lane's key allows now. The key must
// belong to a group, but need not be linked to it.
func (s *Scheduler) groupRoom(l *Lane) int {
	g := l.host.activeGroup()
	if g == nil {
		g = s.groups.byKey[l.host.link.name]
	}
	if g == nil {
		return math.MaxInt
	}
	gl := g.lane(l.level)
	state := gl.state(0)
	// What may be borrowed depends on this lane's best waiter, and not on the group's.
	state.Lent = 0
	if l.borrows() {
		state.Lent = int(gl.lent)
	}
	return s.verdictAt(g, s.now, state).Room(s.now)
}

// members returns the heap of the ready lanes of a group's keys on one level.
func (h *host) members(lv *level) *heap.Heap[*Lane] {
	link := h.link
	for len(link.members) <= lv.number {
		link.members = append(link.members, nil)
	}
	return &link.members[lv.number]
}

// best returns the lane of the key whose turn it is. The level must have a ready lane.
func (lv *level) best() *Lane {
	l := lv.ready[0].Value
	if l.host.isGroup {
		return (*l.host.members(lv))[0].Value
	}
	return l
}
