package sched

import (
	"iter"
	"math"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Usage describes a whole scheduler, or one host.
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

// Groups is Hosts for groups. One with no cap has a Limit of zero.
func (s *Scheduler) Groups(now policy.Time) iter.Seq2[string, Usage] {
	return s.usages(&s.groups, now)
}

func (s *Scheduler) usages(t *table, now policy.Time) iter.Seq2[string, Usage] {
	return func(yield func(string, Usage) bool) {
		for key, h := range t.byKey {
			m := h.managed
			inUse := h.hasWork() || m != nil && (m.Pinned() || m.NextCheck(now) != policy.Never)
			v := s.verdictAt(h, now, h.requests())
			u := Usage{Limit: v.Limit, Status: v.Status}
			if h.firstWaiting() != nil {
				u.Wait = s.whyFirst(h, now)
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
