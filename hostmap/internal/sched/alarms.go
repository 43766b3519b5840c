package sched

import (
	"math"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// The scheduler has two kinds of deadline queue. Scheduler.alarms has every host that must
// be reevaluated at some time, even if only to be forgotten. Each level's sleeping queue
// has just the lanes whose waiters may be able to start at that time.
//
// Many alarms can fall due together, and they are fired a few at a time so that the caller
// can release its lock in between. The sleeping queue tells a level whether a lane that is
// yet to be woken could outrank its best ready lane. If none could, it need not wait.

// NeedsClock reports whether the next event needs an Advance before it.
func (s *Scheduler) NeedsClock() bool {
	return len(s.alarms) > 0 || s.settings.NeedsClock() || s.groupSettings.NeedsClock()
}

// Now returns the time of the last Advance.
func (s *Scheduler) Now() policy.Time { return s.now }

// Advance moves the time forward to now. The caller must then call FireAlarms until
// NextAlarm is after now. Other events may come in between.
func (s *Scheduler) Advance(now policy.Time) { s.now = now }

// NextAlarm returns the first time at which FireAlarms has work to do, or Never.
func (s *Scheduler) NextAlarm() policy.Time { return s.alarms.Next() }

// FireAlarms handles up to n alarms that are due. If that may leave some, it also wakes up
// to n lanes on each level, so that no level waits for the alarms of unused hosts or of
// another level.
func (s *Scheduler) FireAlarms(n int) {
	for range n {
		if s.NextAlarm() > s.now {
			return
		}
		h := s.alarms.First()
		s.alarms.Remove(&h.managed.alarm)
		s.reevaluate(h)
		s.retireIfUnused(h)
	}
	for _, lv := range s.levels {
		for left := n; left > 0 && lv.hasOverdueLane(s.now); left-- {
			s.reevaluate(lv.sleeping.First().host)
		}
	}
}

// sleep puts a lane that has just been reranked in its level's sleeping queue, until the
// time at which it may become ready. It leaves out a lane that is ready already, has
// nothing to start, or is at its cap, since time alone changes none of those.
func (s *Scheduler) sleep(l *Lane, v *policy.Verdict, until policy.Time) {
	if until == policy.Never || l.node.InHeap() || !l.hasCandidate() || l.state(0).RoomUnder(v.Limit) <= 0 {
		return
	}
	lv, rank := l.level, s.laneRank(l, v)
	if s.order == FinishSoonest {
		// The backlog may have changed by the time it wakes, so assume the best rank.
		rank.Load = math.MinInt64
	}
	if len(lv.sleeping) == 0 || rank.Before(&lv.bestSleeping) {
		lv.bestSleeping = rank
	}
	l.sleeping = true
	lv.sleeping.Set(&l.node, until)
}

// hasOverdueLane reports whether a sleeping lane's time has come, and FireAlarms has yet
// to wake it.
func (lv *level) hasOverdueLane(now policy.Time) bool {
	return lv.sleeping.Next() <= now
}

// bestMayChange reports whether the level's best ready lane could be outranked by one that
// is still to be queued or woken. If so, the level must start nothing yet.
func (lv *level) bestMayChange(now policy.Time) bool {
	return lv.bestIsInOpenBulk() || lv.hasOverdueLane(now) && !lv.ready[0].Rank.Before(&lv.bestSleeping)
}
