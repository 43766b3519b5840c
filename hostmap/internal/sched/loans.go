package sched

import (
	"math"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
)

// Package standstill decides which slots are lent and which waiters may borrow them. This
// file applies those decisions.
//
// A slot that is lent still counts as running, so ordinary waiters cannot have it. A
// borrower may exceed a cap by the number of its slots that are lent. Borrowers outrank all
// other work, so if one is ready, it is at the top of its lane's heap, its group's and its
// level's. Only the tops of the heaps therefore need to be checked.

// Lend marks n more of the lane's running slots as lent, or fewer if n is negative.
func (s *Scheduler) Lend(l *Lane, n int) {
	l.lent += int32(n)
	l.level.lent += n
	if l.host.activeGroup() != nil {
		l.groupLane().lent += int32(n)
	}
	s.MarkDirty(l.Level())
	s.update(l)
}

// Promote makes a queued ticket a borrower. seq is its arrival number. Preferred borrowers
// go first, oldest first, and then the others, newest first.
func (s *Scheduler) Promote(t *Ticket, seq int64, preferred bool) {
	// Both forms of Seq are negative, which is how borrows recognizes a borrower.
	rank := heap.Rank{Priority: math.MaxInt, Load: math.MinInt64, Seq: -1 - seq}
	if preferred {
		rank.Seq = math.MinInt64 + seq
	}
	t.lane.queue.Set(&t.node, rank)
	s.update(t.lane)
}

// Demote gives a borrower that is still queued the place that it had before.
func (s *Scheduler) Demote(t *Ticket, priority int, seq int64) {
	t.lane.queue.Set(&t.node, heap.Rank{Priority: priority, Seq: seq})
	s.update(t.lane)
}

// borrows reports whether the lane's best waiter is a borrower.
func (l *Lane) borrows() bool {
	if l.host.isGroup {
		members := *l.host.members(l.level)
		return len(members) > 0 && members[0].Rank.Seq < 0
	}
	return len(l.queue) > 0 && l.queue[0].Rank.Seq < 0
}

// usableLoans returns how many of the lane's own slots its best waiter may borrow.
func (l *Lane) usableLoans() int {
	if l.lent > 0 && l.borrows() {
		return int(l.lent)
	}
	return 0
}

// LevelRoomFor returns LevelRoom plus the slots that the lane's best waiter may borrow.
// Loans can at most double the cap.
func (s *Scheduler) LevelRoomFor(l *Lane) int {
	room := s.LevelRoom(l.Level())
	if l.level.lent > 0 && l.borrows() {
		room += min(l.level.lent, s.LevelLimit(l.Level()))
	}
	return room
}
