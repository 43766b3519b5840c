package sched

import (
	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Lane is one host on one level. A pointer to it stays valid while it has work running
// or waiting, or is suspended.
type Lane struct {
	Counts
	queue     heap.Heap[*Ticket]
	node      heap.Node[*Lane] // in at most one of level.ready, level.sleeping and its group's members
	level     *level           // nil if this is a host's inline lane, and is free
	host      *host
	sibling   *Lane // the same host on another level
	lent      int32 // running slots that a borrower may use; see loans.go
	suspended bool  // see SetSuspended
	sleeping  bool  // node is in level.sleeping
	refusing  bool  // it is in Scheduler.refusing
}

// Lane returns the lane for key on a level. The caller must go on to start or
// queue work there, unless the lane already has some.
func (s *Scheduler) Lane(level int, key string) *Lane {
	return s.host(key).lane(s.level(level))
}

// Key returns the lane's key, which shares no memory with a caller's string.
func (l *Lane) Key() string { return l.host.key }

// Level returns the number of the lane's level.
func (l *Lane) Level() int { return l.level.number }

// Policy returns the rule and policies of the lane's host, or nil for a plain host.
func (l *Lane) Policy() *policy.Host {
	if l.host.managed == nil {
		return nil
	}
	return &l.host.managed.Host
}

func (l *Lane) inUse() bool { return l.Running > 0 || l.Waiting > 0 || l.suspended }

// hasCandidate reports whether the lane has work to start as soon as its host allows it.
func (l *Lane) hasCandidate() bool {
	if l.host.isGroup {
		return len(*l.host.members(l.level)) > 0 && !l.suspended
	}
	return l.Waiting > 0 && !l.suspended
}

// state describes the lane to a policy, for a start of this cost.
func (l *Lane) state(cost int) policy.LaneState {
	return policy.LaneState{Level: l.level.number, Running: l.Running, Waiting: l.Waiting, Cost: cost, Lent: l.usableLoans()}
}

// NextCost returns the cost of the lane's best item, or 0 if none waits.
func (l *Lane) NextCost() int {
	if len(l.queue) == 0 {
		return 0
	}
	return l.queue[0].Value.Cost
}

// Room returns how many more of the lane's items could start now, if no other
// lane wanted the level's slots.
func (s *Scheduler) Room(l *Lane) int {
	return max(min(s.hostRoom(l, l.NextCost()), s.LevelRoomFor(l)), 0)
}

// verdict returns what the lane's host allows now, for a start of this cost. It ignores
// the key's group.
func (s *Scheduler) verdict(l *Lane, cost int) policy.Verdict {
	return s.verdictAt(l.host, s.now, l.state(cost))
}

func (s *Scheduler) verdictAt(h *host, now policy.Time, state policy.LaneState) policy.Verdict {
	if h.managed == nil {
		return s.settings.AllowPlain(state)
	}
	return h.managed.Allow(now, state)
}

// hostRoom returns how many starts of this cost the lane's key and its group both allow
// now. The result may be negative.
func (s *Scheduler) hostRoom(l *Lane, cost int) int {
	if l.host.managed == nil { // This is the hot path of Acquire, so it builds no verdict.
		return l.state(cost).RoomUnder(s.settings.PerHost)
	}
	room := s.verdict(l, cost).Room(s.now)
	if l.host.link != nil {
		room = min(room, s.groupRoom(l))
	}
	return room
}

// Status returns what the policies of the lane's host show to the user.
func (s *Scheduler) Status(l *Lane, cost int) policy.Status { return s.verdict(l, cost).Status }

// SetSuspended sets whether Next passes over a lane. A suspended lane keeps its waiters in
// their places, and stays valid even if they all leave.
func (s *Scheduler) SetSuspended(l *Lane, suspended bool) {
	l.suspended = suspended
	s.update(l)
}
