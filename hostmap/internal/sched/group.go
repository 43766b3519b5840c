package sched

import (
	"math"
	"strings"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
)

// A group is a host in a table of its own, and has lanes, a rule and an alarm like
// any other. Its lanes hold no tickets. They count their members' work, and stand in
// the level's heap for the best member that is ready. So a group that is shut takes
// all its keys out of the running in one step.

// A groupLink is what only a group and its keys need. It is apart from managed, so that
// other hosts pay nothing for it.
type groupLink struct {
	name    string             // of a key's group
	group   *host              // nil unless the key has work running or waiting
	members []heap.Heap[*Lane] // of a group, by level

	prev, next *host // in a ring of a group and the keys that are linked to it
}

// linked returns the group that counts the host's work, or nil.
func (h *host) linked() *host {
	if h.link == nil {
		return nil
	}
	return h.link.group
}

// LaneIn is Lane for a key that belongs to a group, unless that is "". A key cannot
// change its group while it has work, or the counts would break.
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
		g.isGroup, g.link = true, &groupLink{prev: g, next: g}
		s.manage(g)
	}
	return g
}

// enter links a key to its group, before the key gets work.
func (s *Scheduler) enter(h *host) {
	if h.link != nil && h.link.group == nil {
		g := s.group(h.link.name)
		h.link.group, h.link.prev, h.link.next = g, g.link.prev, g
		h.link.prev.link.next, g.link.prev = h, h
	}
}

// leaveIfIdle ends the link with the key's last work, since the group may then be
// dropped.
func (s *Scheduler) leaveIfIdle(l *Lane) {
	gl := l.groupLane()
	counted := false
	for other := range l.host.lanes {
		counted = counted || other.Counts != Counts{}
	}
	if !counted {
		t := l.host.link
		t.prev.link.next, t.next.link.prev = t.next, t.prev
		t.group, t.prev, t.next = nil, nil, nil
	}
	if !gl.inUse() {
		gl.host.dropIfDeep(gl)
		s.retireIfUnused(gl.host)
	}
}

// groupLane takes a lane of a linked key, and returns the one that counts its work too.
func (l *Lane) groupLane() *Lane { return l.host.link.group.lane(l.level) }

// Group returns the lane of the key's group on the same level. It is nil if the key has
// no group, or no work.
func (l *Lane) Group() *Lane {
	if l.host.linked() == nil {
		return nil
	}
	return l.groupLane()
}

// IsGroup reports whether the lane is a group's.
func (l *Lane) IsGroup() bool { return l.host.isGroup }

// groupRoom returns how many the group of a key that has one lets start.
func (s *Scheduler) groupRoom(l *Lane) int {
	g := l.host.linked()
	if g == nil {
		g = s.groups.byKey[l.host.link.name]
	}
	if g == nil {
		return math.MaxInt
	}
	gl := g.lane(l.level)
	d := gl.describe(0)
	d.Lent = 0
	if l.borrows() {
		d.Lent = int(gl.lent)
	}
	return s.verdictAt(g, s.now, d).Room(s.now)
}

// members returns the lanes of a group's keys that have a waiter and are open.
func (h *host) members(lv *level) *heap.Heap[*Lane] {
	t := h.link
	for len(t.members) <= lv.number {
		t.members = append(t.members, nil)
	}
	return &t.members[lv.number]
}

// best returns the key's lane whose turn it is, on a level with a ready lane.
func (lv *level) best() *Lane {
	l := lv.ready[0].Value
	if l.host.isGroup {
		return (*l.host.members(lv))[0].Value
	}
	return l
}
