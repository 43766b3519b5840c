package sched

import (
	"iter"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A host is the state that all levels share for one key or one group. It is plain if only
// the default cap applies to it, and otherwise managed.
type host struct {
	first   Lane // heads the list of lanes; inline, since most hosts are used on one level
	key     string
	managed *managed   // nil for a plain host
	link    *groupLink // set for a group and its keys, which are always managed
	cached  bool       // it is in its table's cache
	isGroup bool
}

// managed is the state that only a host with a policy or a group needs.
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
	l.host, l.level = h, lv
	l.node.Value = l
	return l
}

// dropLaneIfDeep removes an unused lane if its level is deeply nested, since such lanes
// would lengthen every search of the host's list. Those of the common levels are kept, so
// that steady traffic allocates nothing.
func (h *host) dropLaneIfDeep(l *Lane) {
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

// hasWork reports whether any of the host's lanes is in use.
func (h *host) hasWork() bool {
	for l := &h.first; l != nil; l = l.sibling {
		if l.inUse() {
			return true
		}
	}
	return false
}

// inUse reports whether the host must be remembered: it has work, an alarm or a rule of
// its own.
func (h *host) inUse() bool {
	m := h.managed
	return h.hasWork() || m != nil && (m.alarm.InHeap() || m.Pinned())
}

// retireIfUnused resets a host that is no longer in use, and hands it to its table to
// cache or drop. After the reset it acts as a new host would, so that being cached changes
// no behaviour.
func (s *Scheduler) retireIfUnused(h *host) {
	if h.inUse() {
		return
	}
	m := h.managed
	if m != nil {
		plain := m.Reset()
		if plain && h.link == nil {
			h.managed = nil
		}
	}
	switch {
	case h.cached:
	case h.isGroup:
		s.groups.retire(h)
	default:
		s.hosts.retire(h)
	}
}

// Lanes yields the lanes of one key or group, or none if it is unknown.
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

// AllLanes yields the lanes of every key. That takes time in proportion to their number,
// so it is only for rare events.
func (s *Scheduler) AllLanes(yield func(*Lane) bool) {
	for _, h := range s.hosts.byKey {
		for l := range h.lanes {
			if !yield(l) {
				return
			}
		}
	}
}
