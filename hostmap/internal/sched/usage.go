package sched

import (
	"iter"
	"math"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Usage is a snapshot of the cap and the counts of a whole scheduler, or of one key or
// group.
type Usage struct {
	Limit           int
	Requests, Tasks Counts // level 0, and the sum of all other levels
	policy.Status
}

func (u *Usage) add(level int, c Counts) {
	sum := &u.Tasks
	if level == 0 {
		sum = &u.Requests
	}
	sum.Running += c.Running
	sum.Waiting += c.Waiting
}

// Usage returns the totals.
func (s *Scheduler) Usage() Usage {
	u := Usage{Limit: s.settings.Global}
	for _, lv := range s.levels {
		u.add(lv.number, lv.Counts)
	}
	return u
}

// Hosts yields each host that is in use at now, which may lie after the last
// Advance. It changes nothing.
func (s *Scheduler) Hosts(now policy.Time) iter.Seq2[string, Usage] {
	return s.usages(&s.hosts, now)
}

// Groups is like Hosts, for groups. A group with no cap has a Limit of zero.
func (s *Scheduler) Groups(now policy.Time) iter.Seq2[string, Usage] {
	return s.usages(&s.groups, now)
}

func (s *Scheduler) usages(t *table, now policy.Time) iter.Seq2[string, Usage] {
	return func(yield func(string, Usage) bool) {
		for key, h := range t.byKey {
			m := h.managed
			inUse := h.hasWork() || m != nil && (m.Pinned() || m.NextCheck(now) != policy.Never)
			v := s.verdictAt(h, now, h.requestState())
			u := Usage{Limit: v.Limit, Status: v.Status}
			if h.outermostWaiting() != nil {
				u.Wait = s.outermostWaitReason(h, now)
			}
			if h.isGroup && u.Limit == math.MaxInt {
				u.Limit = 0
			}
			for l := range h.lanes {
				u.add(l.level.number, l.Counts)
			}
			if inUse && !yield(key, u) {
				return
			}
		}
	}
}

// WaitReason returns what blocks a start of this cost on a lane at now, which may lie
// after the last Advance. It returns the zero Wait if nothing in this process does, though
// a fleet still may.
func (s *Scheduler) WaitReason(l *Lane, now policy.Time, cost int) policy.Wait {
	w := s.verdictAt(l.host, now, l.state(cost)).Wait
	if l.host.activeGroup() != nil {
		gl := l.groupLane()
		group := s.verdictAt(gl.host, now, gl.state(0)).Wait
		if group.Reason != policy.NoReason {
			w = w.Longer(policy.Wait{Reason: policy.HeldByGroup, Until: group.Until})
		}
	}
	if !l.host.isGroup && s.LevelRoomFor(l) <= 0 {
		w = w.Longer(policy.Wait{Reason: policy.GlobalFull})
	}
	return w
}

// outermostWaitReason returns why the host's waiters wait on the lowest level that has
// any. A group may block only the waiters of a deeper level, so for a group it skips the
// levels that have no reason.
func (s *Scheduler) outermostWaitReason(h *host, now policy.Time) (w policy.Wait) {
	outermost := math.MaxInt
	for l := range h.lanes {
		if l.Waiting == 0 || l.Level() > outermost {
			continue
		}
		reason := s.WaitReason(l, now, l.NextCost())
		if !h.isGroup || reason.Reason != policy.NoReason {
			w, outermost = reason, l.Level()
		}
	}
	return w
}

// requestState describes the host's lane on level 0. It returns the zero state if there is
// no such lane.
func (h *host) requestState() policy.LaneState {
	for l := range h.lanes {
		if l.Level() == 0 {
			return l.state(l.NextCost())
		}
	}
	return policy.LaneState{}
}

// outermostWaiting returns the host's lane on the lowest level where work waits, or nil.
func (h *host) outermostWaiting() (first *Lane) {
	for l := range h.lanes {
		if l.Waiting > 0 && (first == nil || l.Level() < first.Level()) {
			first = l
		}
	}
	return first
}
