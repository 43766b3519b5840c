package sched

import (
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A PlannedStart is a start that Preview predicts.
type PlannedStart struct {
	Lane *Lane
	Cost int
}

// Preview returns up to n of a level's next starts, in order, and reports whether more
// could follow. It finds them by taking the items out of their queues, and then puts them
// back, so it leaves the queues as it found them.
//
// It goes on past the level's room, for a caller who may have to pass over some hosts.
// Beyond that room, it plans only for lanes that have no planned start yet.
func (s *Scheduler) Preview(level, n int) (starts []PlannedStart, more bool) {
	// A taken records a ticket as it was before one of its items was taken.
	type taken struct {
		ticket          *Ticket
		item, following int
		rank            heap.Rank
	}
	var undo []taken
	lv := s.levels[level]
	room := s.LevelRoom(level)
	if len(lv.ready) > 0 {
		room = s.LevelRoomFor(lv.best())
	}
	// Policies are not told of planned starts. So each lane is asked once, and its
	// verdict's Starts is counted down here.
	verdicts := map[*Lane]*policy.Verdict{}
	verdict := func(l *Lane) *policy.Verdict {
		if verdicts[l] == nil {
			first := s.verdict(l, l.NextCost())
			verdicts[l] = &first
		}
		return verdicts[l]
	}
	rerankGroup := func(l *Lane, started int) {
		if l.host.link != nil { // The key is in a group.
			gl := l.groupLane()
			v := verdict(gl)
			v.Starts -= started
			s.rerank(gl, v.Starts > 0, v)
		}
	}
	for len(lv.ready) > 0 && !lv.bestMayChange(s.now) && len(starts) < n {
		l := lv.best()
		alreadyPlanned := verdicts[l] != nil
		if alreadyPlanned && len(starts) >= room {
			s.rerank(l, false, nil)
			rerankGroup(l, 0)
			continue
		}
		v, cost := verdict(l), l.NextCost()
		head := l.queue[0]
		t := head.Value
		starts = append(starts, PlannedStart{l, cost})
		undo = append(undo, taken{t, t.item, t.following, head.Rank})
		t.take(0)
		l.Running++
		v.Starts--
		verdictApplies := !v.DependsOnCost || l.NextCost() == cost
		s.rerank(l, v.Starts > 0 && verdictApplies, v)
		rerankGroup(l, 1)
	}
	more = len(starts) == n && len(lv.ready) > 0

	for i, t := range slices.Backward(undo) {
		l := starts[i].Lane
		t.ticket.lane = l
		t.ticket.item, t.ticket.following = t.item, t.following
		l.queue.Set(&t.ticket.node, t.rank)
		l.addWaiting(1)
		l.Running--
	}
	for l := range verdicts {
		s.update(l)
	}
	return starts, more
}
