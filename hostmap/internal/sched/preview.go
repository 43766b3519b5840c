package sched

import (
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A PlannedStart is a start that is yet to be made.
type PlannedStart struct {
	Lane *Lane
	Cost int
}

// Preview returns up to n of a level's next starts, in order, and reports whether
// more could follow. It changes nothing.
//
// It goes on past the level's room, for a caller who may have to pass over some
// hosts. From there on, a lane that has had a turn gets no more.
func (s *Scheduler) Preview(level, n int) (turns []PlannedStart, more bool) {
	// The simplest way to find the order is to take the items, and put them back.
	type taken struct {
		ticket     *Ticket
		item, more int
		rank       heap.Rank
	}
	var log []taken
	lv := s.levels[level]
	room := s.LevelRoom(level)
	if len(lv.ready) > 0 {
		room = s.LevelRoomFor(lv.best())
	}
	left := map[*Lane]*policy.Verdict{}
	verdict := func(l *Lane) *policy.Verdict {
		if left[l] == nil {
			first := s.verdict(l, l.NextCost())
			left[l] = &first
		}
		return left[l]
	}
	rankGroup := func(l *Lane, started int) {
		if l.host.link != nil {
			gl := l.groupLane()
			v := verdict(gl)
			v.Starts -= started
			s.rank(gl, v.Starts > 0, v)
		}
	}
	for len(lv.ready) > 0 && !lv.undecided(s.now) && len(turns) < n {
		l := lv.best()
		if left[l] != nil && len(turns) >= room {
			s.rank(l, false, nil)
			rankGroup(l, 0)
			continue
		}
		v, cost := verdict(l), l.NextCost()
		head := l.queue[0]
		turns, log = append(turns, PlannedStart{l, cost}), append(log, taken{head.Value, head.Value.item, head.Value.more, head.Rank})
		head.Value.take(0)
		l.Running++
		v.Starts--
		s.rank(l, v.Starts > 0 && (!v.DependsOnCost || l.NextCost() == cost), v)
		rankGroup(l, 1)
	}
	more = len(turns) == n && len(lv.ready) > 0

	for i, t := range slices.Backward(log) {
		l := turns[i].Lane
		t.ticket.lane, t.ticket.item, t.ticket.more = l, t.item, t.more
		l.queue.Set(&t.ticket.node, t.rank)
		l.addWaiting(1)
		l.Running--
	}
	for l := range left {
		s.update(l)
	}
	return turns, more
}
