package sched

import (
	"math"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Order ranks the lanes whose best tickets have the same priority.
type Order int

// The orders. Any other value acts as Arrival.
const (
	Arrival Order = iota
	LeastBusy
	LongestQueue
	FinishSoonest
)

// load returns a lane's rank under the order. The lowest goes first.
func (s *Scheduler) load(l *Lane, v *policy.Verdict) int64 {
	switch s.order {
	case LeastBusy:
		return int64(l.Running)
	case LongestQueue:
		return -int64(l.Waiting)
	case FinishSoonest:
		return -s.backlog(l, v)
	}
	return 0
}

// backlog estimates how long the lane's waiters will take, in nanoseconds.
//
// A lane that has no time measured yet goes first, for one start, if it has more
// waiters than its cap. A smaller one is done in a single round whenever it
// starts, so measuring it would cost more than it gains.
func (s *Scheduler) backlog(l *Lane, v *policy.Verdict) int64 {
	if !v.Measured && l.Running == 0 && l.Waiting > v.Limit {
		return math.MaxInt64
	}
	limit := min(v.Limit, s.LevelLimit(l.Level()))
	each := max(float64(v.ServiceTime)/float64(limit), float64(v.Interval)*float64(max(l.NextCost(), 1)), 1)
	return int64(min(float64(l.Waiting)*each, math.MaxInt64/2))
}
