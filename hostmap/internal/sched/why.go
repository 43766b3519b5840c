package sched

import (
	"math"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// WaitReason returns what holds back a start of this cost on a lane, as things stand at now,
// which may lie after the last Advance. It is no wait if only a fleet could.
func (s *Scheduler) WaitReason(l *Lane, now policy.Time, cost int) policy.Wait {
	w := s.verdictAt(l.host, now, l.describe(cost)).Wait
	if l.host.linked() != nil {
		gl := l.groupLane()
		group := s.verdictAt(gl.host, now, gl.describe(0)).Wait
		if group.Reason != policy.NoReason {
			w = w.Longer(policy.Wait{Reason: policy.HeldByGroup, Until: group.Until})
		}
	}
	if !l.host.isGroup && s.LevelRoomFor(l) <= 0 {
		w = w.Longer(policy.Wait{Reason: policy.GlobalFull})
	}
	return w
}

// whyFirst returns why a host's outermost waiter waits. A group may hold back only the
// waiters of a deeper level, so it gives the outermost level's reason that it has.
func (s *Scheduler) whyFirst(h *host, now policy.Time) (w policy.Wait) {
	outermost := math.MaxInt
	for l := range h.lanes {
		if l.Waiting == 0 || l.Level() > outermost {
			continue
		}
		why := s.WaitReason(l, now, l.NextCost())
		if !h.isGroup || why.Reason != policy.NoReason {
			w, outermost = why, l.Level()
		}
	}
	return w
}

// requests describes the host's lane on level 0, which it may not have.
func (h *host) requests() policy.LaneState {
	for l := range h.lanes {
		if l.Level() == 0 {
			return l.describe(l.NextCost())
		}
	}
	return policy.LaneState{}
}

// firstWaiting returns the outermost of the host's lanes on which work waits, or nil.
func (h *host) firstWaiting() (first *Lane) {
	for l := range h.lanes {
		if l.Waiting > 0 && (first == nil || l.Level() < first.Level()) {
			first = l
		}
	}
	return first
}

// Notice is a change in a key or a group that a log should have.
type Notice struct {
	Topic policy.Topic
	Target
	Until     policy.Time // of a pause or a spent quota
	Limit     int
	AskedWait time.Duration // by the server, if Until is sooner
}

// OnNotice has tell called with all news, during the event that brings it.
func (s *Scheduler) OnNotice(tell func(Notice)) { s.listener = tell }

func (s *Scheduler) tellNews(h *host) {
	d := h.requests()
	first := h.firstWaiting()
	if first != nil {
		d.Cost = first.NextCost()
	}
	h.managed.Notices(s.now, d, func(topic policy.Topic, v policy.Verdict) {
		s.listener(Notice{topic, h.target(), max(v.PausedUntil, v.SpentUntil), v.Limit, s.askedWait})
	})
}
