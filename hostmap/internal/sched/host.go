package sched

import (
	"iter"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A host holds what the levels share for one key.
type host struct {
	first   Lane // inline, since most hosts are used on one level
	key     string
	managed *managed   // nil for a plain host
	link    *groupLink // nil unless it is a group or belongs to one, and then it is managed
	cached  bool
	isGroup bool
}

// managed is what only a host with a policy or a group needs.
type managed struct {
	policy.Host
	alarm heap.Node[*host]
}

// host returns the host for key, and makes it if need be.
func (s *Scheduler) host(key string) *host {
	h := s.hosts.byKey[key]
	if h == nil {
		h = s.hosts.add(key)
		if !s.settings.Plain(key) {
			s.manage(h)
		}
	}
	return h
}

// lane returns the host's lane on a level, and makes it if need be.
func (h *host) lane(lv *level) *Lane {
	l := &h.first
	for ; l != nil; l = l.sibling {
		if l.level == lv {
			return l
		}
	}
	l = &h.first
	if l.level != nil {
		l = &Lane{sibling: h.first.sibling}
		h.first.sibling = l
	}
	l.host, l.level, l.node.Value = h, lv, l
	return l
}

// dropIfDeep takes an unused lane. Those of the usual levels are kept, so that
// steady traffic allocates nothing. The others would lengthen every look-up.
func (h *host) dropIfDeep(l *Lane) {
	if l.level.number <= policy.MaxCommonLevel {
		return
	}
	if l == &h.first {
		l.level = nil
		return
	}
	before := &h.first
	for before.sibling != l {
		before = before.sibling
	}
	before.sibling = l.sibling
}

// lanes yields the host's lanes, some of which may be unused.
func (h *host) lanes(yield func(*Lane) bool) {
	for l := &h.first; l != nil; l = l.sibling {
		if l.level != nil && !yield(l) {
			return
		}
	}
}

func (h *host) hasWork() bool {
	for l := &h.first; l != nil; l = l.sibling {
		if l.inUse() {
			return true
		}
	}
	return false
}

func (h *host) inUse() bool {
	m := h.managed
	return h.hasWork() || m != nil && (m.alarm.InHeap() || m.Pinned())
}

func (s *Scheduler) retireIfUnused(h *host) {
	if h.inUse() {
		return
	}
	m := h.managed
	if m != nil && m.Reset() && h.link == nil {
		h.managed = nil
	}
	switch {
	case h.cached:
	case h.isGroup:
		s.groups.retire(h)
	default:
		s.hosts.retire(h)
	}
}

// Lanes yields the lanes of one target.
func (s *Scheduler) Lanes(t Target) iter.Seq[*Lane] {
	h := s.hosts.byKey[t.Name]
	if t.IsGroup {
		h = s.groups.byKey[t.Name]
	}
	if h == nil {
		h = new(host)
	}
	return h.lanes
}

// AllLanes yields the lanes of every host, so it is for rare events alone.
func (s *Scheduler) AllLanes(yield func(*Lane) bool) {
	for _, h := range s.hosts.byKey {
		for l := range h.lanes {
			if !yield(l) {
				return
			}
		}
	}
}
