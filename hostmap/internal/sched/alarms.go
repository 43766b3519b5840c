package sched

import (
	"math"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// NeedsClock reports whether the next event needs an Advance before it.
func (s *Scheduler) NeedsClock() bool {
	return len(s.alarms) > 0 || s.settings.NeedsClock() || s.groupSettings.NeedsClock()
}

// Now returns the time of the last Advance.
func (s *Scheduler) Now() policy.Time { return s.now }

// Advance moves the time forward to now. Ring must follow, for as long as
// NextAlarm is not after now. Other events may come in between.
func (s *Scheduler) Advance(now policy.Time) { s.now = now }

// NextAlarm returns the first time at which Ring has work to do, or Never.
func (s *Scheduler) NextAlarm() policy.Time {
	if len(s.alarms) == 0 {
		return policy.Never
	}
	return policy.Time(s.alarms[0].Rank.Seq)
}

// FireAlarms deals with up to n alarms that are due. If that leaves some, it wakes up to
// n lanes on each level as well, so that no level waits for the alarms of idle
// hosts or of another level.
func (s *Scheduler) FireAlarms(n int) {
	for range n {
		if s.NextAlarm() > s.now {
			return
		}
		h := s.alarms[0].Value
		s.alarms.Remove(&h.managed.alarm)
		s.review(h)
		s.retireIfUnused(h)
	}
	for _, lv := range s.levels {
		for left := n; left > 0 && lv.oversleeps(s.now); left-- {
			s.review(lv.asleep[0].Value.host)
		}
	}
}

// sleep notes that a lane which has just been ranked may open at a time to come,
// unless it is open already, or waits for something other than time.
func (s *Scheduler) sleep(l *Lane, v *policy.Verdict, until policy.Time) {
	if until == policy.Never || l.node.InHeap() || !l.wantsTurn() || l.describe(0).RoomUnder(v.Limit) <= 0 {
		return
	}
	lv, rank := l.level, s.rankOf(l, v)
	if s.order == FinishSoonest { // its load may be another by then
		rank.Load = math.MinInt64
	}
	if len(lv.asleep) == 0 || rank.Before(&lv.bestAsleep) {
		lv.bestAsleep = rank
	}
	l.asleep = true
	lv.asleep.Set(&l.node, heap.Rank{Seq: int64(until)})
}

// oversleeps reports whether a lane's time has come, and Ring has yet to wake it.
func (lv *level) oversleeps(now policy.Time) bool {
	return len(lv.asleep) > 0 && lv.asleep[0].Rank.Seq <= int64(now)
}

// undecided reports whether the best lane that is ready may yet be outranked, by
// one that is still to be queued or woken.
func (lv *level) undecided(now policy.Time) bool {
	return lv.awaitsIntake() || lv.oversleeps(now) && !lv.ready[0].Rank.Before(&lv.bestAsleep)
}
