package sched

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Target is a key, or a group.
type Target struct {
	Name    string
	IsGroup bool
}

func (h *host) target() Target { return Target{h.key, h.isGroup} }

// Change lets change alter what applies to a target, and acts on the result.
func (s *Scheduler) Change(t Target, change func(h *policy.Host, now policy.Time)) {
	var h *host
	if t.IsGroup {
		h = s.group(t.Name)
	} else {
		h = s.host(t.Name)
	}
	change(&s.manage(h).Host, s.now)
	s.review(h)
	s.retireIfUnused(h)
}

// Report tells a running lane's host what it said to one slot, and returns the
// pause that this has caused, for the key or its group.
func (s *Scheduler) Report(l *Lane, f policy.Feedback, m *policy.SlotRecord) (t Target, paused time.Duration) {
	t = l.host.target()
	if l.host.managed == nil && !f.Restricts() {
		return t, 0
	}
	r := policy.Report{Feedback: f, Running: l.Running}
	for other := range l.host.lanes {
		if other.Waiting > 0 {
			r.LoadWithQueue = max(r.LoadWithQueue, other.Running)
		}
	}
	g := l.host.linked()
	r.WholeGroup = f.WholeGroup && g != nil
	paused = s.manage(l.host).Report(s.now, r, m)
	if r.WholeGroup && paused > 0 {
		g.managed.Pause(s.now, paused)
		t = g.target()
	}
	s.askedWait = f.AskedWait
	s.review(l.host)
	s.askedWait = 0
	return t, paused
}

// SetPattern replaces the rule for the subdomains of domain. It returns the keys
// of the known hosts that this may affect, each of which needs a Rematch.
func (s *Scheduler) SetPattern(domain string, r policy.Rule) (keys []string) {
	if !s.settings.SetPattern(domain, r) {
		return nil
	}
	for key := range s.hosts.byKey {
		if policy.IsSubdomain(key, domain) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *Scheduler) manage(h *host) *managed {
	if h.managed == nil {
		settings := &s.settings
		if h.isGroup {
			settings = &s.groupSettings
		}
		h.managed = new(managed)
		h.managed.Init(settings, h.key)
		h.managed.alarm.Value = h
	}
	return h.managed
}

// review asks a managed host about each of its lanes, since an event on one
// level can matter to all, and sets the host's alarm. Its group's turn comes next.
func (s *Scheduler) review(h *host) {
	m := h.managed
	hostDue := m.NextCheck(s.now)
	due := hostDue
	for l := range h.lanes {
		if l.Waiting == 0 {
			s.rank(l, false, nil)
			continue
		}
		v := s.verdict(l, l.NextCost())
		s.rank(l, v.Room(s.now) > 0, &v)
		s.sleep(l, &v, policy.EarliestAfter(s.now, hostDue, v.NotBefore))
		if v.Refuse != nil {
			s.noteRefusing(l)
		}
		due = policy.EarliestAfter(s.now, due, v.NotBefore)
	}
	switch {
	case due == policy.Never:
		s.alarms.Remove(&m.alarm)
	case !m.alarm.InHeap() || int64(due) < s.alarms.RankOf(&m.alarm).Seq:
		// An alarm that is too early does no harm. Leaving it saves moving it,
		// and the caller's timer, at each start.
		s.alarms.Set(&m.alarm, heap.Rank{Seq: int64(due)})
	}
	if s.listener != nil {
		s.tellNews(h)
	}
	if h.linked() != nil {
		s.review(h.linked())
	}
}
