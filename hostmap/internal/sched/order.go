package sched

import (
	"math"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Order ranks the lanes whose best tickets have the same priority.
type Order int

// These are the orders that package hostmap documents. Any other value acts as Arrival.
const (
	Arrival Order = iota
	LeastBusy
	LongestQueue
	FinishSoonest
)

// rerank puts the lane in its heap of ready lanes with its current rank, or takes it out
// if it is not ready. Either way the lane stops sleeping. hasRoom says whether its host
// allows a start now. v is that host's verdict, and may be nil if the host is plain or
// has no room.
func (s *Scheduler) rerank(l *Lane, hasRoom bool, v *policy.Verdict) {
	lv := l.level
	if l.sleeping {
		l.sleeping = false
		lv.sleeping.Remove(&l.node)
	}
	ready, g := &lv.ready, l.host.activeGroup()
	if g != nil {
		ready = g.members(lv)
	}
	if hasRoom && l.hasCandidate() {
		ready.Set(&l.node, s.laneRank(l, v))
	} else {
		ready.Remove(&l.node)
	}
	if len(lv.ready) > 0 {
		s.MarkDirty(lv.number)
	}
}

// laneRank returns the rank of a lane that has a candidate. A group's lane has the rank
// of its best member, and a borrower's rank does not depend on the order.
func (s *Scheduler) laneRank(l *Lane, v *policy.Verdict) heap.Rank {
	if l.host.isGroup {
		return (*l.host.members(l.level))[0].Rank
	}
	head := l.queue[0]
	if l.borrows() {
		return head.Rank
	}
	// The tickets of one bulk share a Seq. Adding the item's index gives its own arrival.
	return heap.Rank{Priority: head.Rank.Priority, Load: s.load(l, v), Seq: head.Rank.Seq + int64(head.Value.item)}
}

// load returns the part of a lane's rank that depends on the order. The lowest goes first.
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
// If the lane's service time is not yet measured and it has more waiters than its cap, it
// goes first for one start, to get a measurement. A shorter queue is done in a single
// round whenever it starts, so measuring it would cost more than it gains.
func (s *Scheduler) backlog(l *Lane, v *policy.Verdict) int64 {
	if !v.Measured && l.Running == 0 && l.Waiting > v.Limit {
		return math.MaxInt64
	}
	limit := min(v.Limit, s.LevelLimit(l.Level()))
	perItemByCap := float64(v.ServiceTime) / float64(limit)
	perItemByRate := float64(v.Interval) * float64(max(l.NextCost(), 1))
	perItem := max(perItemByCap, perItemByRate, 1)
	return int64(min(float64(l.Waiting)*perItem, math.MaxInt64/2))
}
