package sched

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Target names a key or a group.
type Target struct {
	Name    string
	IsGroup bool
}

func (h *host) target() Target { return Target{h.key, h.isGroup} }

// Change calls change with the policies of a key or a group, which it creates if need be,
// and then brings its lanes and its alarm up to date.
func (s *Scheduler) Change(t Target, change func(h *policy.Host, now policy.Time)) {
	var h *host
	if t.IsGroup {
		h = s.group(t.Name)
	} else {
		h = s.host(t.Name)
	}
	change(&s.manage(h).Host, s.now)
	s.reevaluate(h)
	s.retireIfUnused(h)
}

// Report passes the feedback for one of the lane's running slots to its host's policies.
// It returns the length of the pause that this caused, if any, and whether the key or its
// group was paused.
func (s *Scheduler) Report(l *Lane, f policy.Feedback, record *policy.SlotRecord) (t Target, paused time.Duration) {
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
	g := l.host.activeGroup()
	r.WholeGroup = f.WholeGroup && g != nil
	paused = s.manage(l.host).Report(s.now, r, record)
	if r.WholeGroup && paused > 0 {
		g.managed.Pause(s.now, paused)
		t = g.target()
	}
	s.askedWait = f.AskedWait
	s.reevaluate(l.host)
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

// manage returns the host's managed state, and adds it if the host was plain.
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

// reevaluate asks a managed host's policies what each of its lanes may do, reranks the
// lanes and sets the host's alarm. It covers all the lanes, since an event on one level
// can matter to the others. It then does the same for the host's group, whose rank depends
// on its members'.
func (s *Scheduler) reevaluate(h *host) {
	m := h.managed
	hostDue := m.NextCheck(s.now)
	due := hostDue
	for l := range h.lanes {
		if l.Waiting == 0 {
			s.rerank(l, false, nil)
			continue
		}
		v := s.verdict(l, l.NextCost())
		s.rerank(l, v.Room(s.now) > 0, &v)
		s.sleep(l, &v, policy.EarliestAfter(s.now, hostDue, v.NotBefore))
		if v.Refuse != nil {
			s.queueRefusal(l)
		}
		due = policy.EarliestAfter(s.now, due, v.NotBefore)
	}
	switch {
	case due == policy.Never:
		s.alarms.Remove(&m.alarm)
	case due < s.alarms.Of(&m.alarm):
		// An alarm is never moved later. One that fires early does no harm, and leaving it
		// saves moving it, and the caller's timer, at each start.
		s.alarms.Set(&m.alarm, due)
	}
	if s.onNotice != nil {
		s.sendNotices(h)
	}
	if h.activeGroup() != nil {
		s.reevaluate(h.activeGroup())
	}
}

// A Notice is a change in the state of a key or a group that is worth logging.
type Notice struct {
	Topic policy.Topic
	Target
	Until     policy.Time // when a pause ends, or a spent quota resets
	Limit     int
	AskedWait time.Duration // the wait that the server asked for, if it was shortened
}

// OnNotice sets the function that receives notices. It is called during the event that
// causes each.
func (s *Scheduler) OnNotice(fn func(Notice)) { s.onNotice = fn }

// sendNotices passes on the notices that a managed host's policies have not given yet.
func (s *Scheduler) sendNotices(h *host) {
	state := h.requestState()
	first := h.outermostWaiting()
	if first != nil {
		state.Cost = first.NextCost()
	}
	h.managed.Notices(s.now, state, func(topic policy.Topic, v policy.Verdict) {
		s.onNotice(Notice{topic, h.target(), max(v.PausedUntil, v.SpentUntil), v.Limit, s.askedWait})
	})
}
