package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
)

// A Ticket stands for the items of one intake that wait for one host. They
// are a chain of indexes, so that a million items need no million objects.
// The zero Ticket has one item, with index 0.
type Ticket struct {
	// Owner is whoever waits. Its type is the caller's, which this package cannot import.
	Owner any
	Cost  int           // of each item
	Since time.Duration // when it arrived, by a clock of the caller's; not read here

	item  int    // the first that has not started
	more  int    // how many come after it
	links *[]int // (*links)[i] is the item after i
	lane  *Lane  // nil unless queued
	node  heap.Node[*Ticket]
}

// Chain makes the ticket stand for n items: first, and those that links leads to.
func (t *Ticket) Chain(first, n int, links *[]int) {
	t.item, t.more, t.links = first, n-1, links
}

// Items yields the items of a ticket that was withdrawn, or never queued.
func (t *Ticket) Items(yield func(int) bool) {
	item := t.item
	for left := t.more; yield(item) && left > 0; left-- {
		item = (*t.links)[item]
	}
}

// Lane returns the lane where the ticket waits, or nil.
func (t *Ticket) Lane() *Lane { return t.lane }

// ReserveSeq reserves n places in the order of arrival, for items 0 to n-1.
func (s *Scheduler) ReserveSeq(n int) (seq int64) {
	s.nextSeq += int64(n)
	return s.nextSeq - int64(n)
}

// Enqueue makes the ticket's items wait on the lane.
func (s *Scheduler) Enqueue(l *Lane, t *Ticket, priority int, seq int64) {
	s.enter(l.host)
	t.lane, t.node.Value = l, t
	// No other ticket of this lane lies between two of t's items, so t keeps
	// this rank as they start.
	l.queue.Set(&t.node, heap.Rank{Priority: priority, Seq: seq})
	l.addWaiting(1 + t.more)
	s.update(l)
}

// These bound the search for a place, since the caller holds a lock.
const (
	maxSample = 32      // tickets
	maxWalk   = 1 << 16 // items of a chain
)

// Pop takes the lane's next item out of the queue. Start must follow. That is
// the best one, unless the host's verdict names another place.
func (s *Scheduler) Pop(l *Lane) (t *Ticket, item int) {
	t, skip := l.queue[0].Value, 0
	if s.settings.GiveUpAfter > 0 && !l.borrows() && !s.oneAtATime(l) {
		t, skip = l.near(s.verdict(l, 0).QueuePosition)
	}
	return t, t.take(skip)
}

// oneAtATime reports whether the user has given the lane a cap of one, which keeps its
// items in order.
func (s *Scheduler) oneAtATime(l *Lane) bool {
	gl := l.Group()
	return l.Policy().Limits().Limit == 1 || gl != nil && gl.Policy().Limits().Limit == 1 || s.LevelLimit(l.Level()) == 1
}

// near finds an item at about that place in the order of arrival. A heap is not
// in that order, so it sorts a sample of the tickets.
func (l *Lane) near(place float64) (t *Ticket, skip int) {
	t = l.queue[0].Value
	if place == 0 {
		return t, 0
	}
	n := len(l.queue)
	sample := slices.Clone(l.queue[max(n-maxSample, 0):])
	for i := 1; n > maxSample && i < maxSample; i++ {
		// Even steps could fall in with the heap's shape, and find only the newest.
		sample[maxSample-1-i] = l.queue[int(float64(i*n)*math.Phi)%n]
	}
	slices.SortFunc(sample, func(a, b heap.Entry[*Ticket]) int { return cmp.Compare(a.Rank.Seq, b.Rank.Seq) })
	found := sample[int(place*float64(len(sample)-1))].Value
	if found.Cost <= max(t.Cost, 1) { // the host has allowed only the best one's cost
		t = found
	}
	return t, int(place * float64(min(t.more, maxWalk)))
}

// take removes the item that has skip others before it.
func (t *Ticket) take(skip int) (item int) {
	t.lane.addWaiting(-1)
	if t.more == 0 {
		t.leave()
		return t.item
	}
	link := &t.item
	for range skip {
		link = &(*t.links)[*link]
	}
	item = *link
	*link = (*t.links)[item]
	t.more--
	return item
}

// Withdraw takes a queued ticket's items out of the queue.
func (s *Scheduler) Withdraw(t *Ticket) {
	l := t.lane
	t.leave()
	l.addWaiting(-1 - t.more)
	s.update(l)
}

func (t *Ticket) leave() {
	t.lane.queue.Remove(&t.node)
	t.lane = nil
}

func (l *Lane) addWaiting(n int) {
	l.Waiting += n
	l.level.Waiting += n
	if l.host.link != nil {
		l.groupLane().Waiting += n
	}
}

// AppendTickets appends the tickets that wait on the lane, in no order.
func (l *Lane) AppendTickets(tickets []*Ticket) []*Ticket {
	for _, cell := range l.queue {
		tickets = append(tickets, cell.Value)
	}
	return tickets
}

// LaneBuffer is memory for ready lanes. Making a large one takes long, so a caller
// does that before it takes its lock.
type LaneBuffer = heap.Heap[*Lane]

// BeginBulk lets the tickets of one intake be queued between other events,
// with the effect of queuing them in one step. Until EndIntake, the level
// starts only what goes before all of those that have been queued.
//
// space, which may be nil, is room for the intake's lanes.
func (s *Scheduler) BeginBulk(level int, seq int64, space LaneBuffer) {
	lv := s.level(level)
	lv.ready.MoveTo(space)
	lv.incomplete = append(lv.incomplete, seq)
}

// EndBulk says that all the intake's tickets are queued.
func (s *Scheduler) EndBulk(level int, seq int64) {
	lv := s.levels[level]
	lv.incomplete = slices.DeleteFunc(lv.incomplete, func(a int64) bool { return a == seq })
	s.MarkDirty(level)
}

// awaitsIntake reports whether the best ticket that is ready belongs to an
// incomplete intake. One that is yet to be queued could be better still.
func (lv *level) awaitsIntake() bool {
	return len(lv.incomplete) > 0 && slices.Contains(lv.incomplete, lv.best().queue[0].Rank.Seq)
}
