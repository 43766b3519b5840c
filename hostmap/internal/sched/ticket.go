package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
)

// A Ticket is a place in a lane's queue, for one item or for all the items of one bulk
// that share a host. The items are a linked list of indexes, so that a million items need
// no million objects. The zero Ticket has one item, with index 0.
type Ticket struct {
	// Owner is whoever waits. Its type is the caller's, which this package cannot import.
	Owner any
	Cost  int           // of each item
	Since time.Duration // when it arrived, by the caller's clock; unused in this package

	item      int    // the index of the first item that has not started
	following int    // how many items follow that one
	links     *[]int // (*links)[i] is the item after i
	lane      *Lane  // nil unless queued
	node      heap.Node[*Ticket]
}

// Chain makes the ticket stand for n items: first, (*links)[first], and so on.
func (t *Ticket) Chain(first, n int, links *[]int) {
	t.item, t.following, t.links = first, n-1, links
}

// Items yields the items of a ticket that was withdrawn, or never queued.
func (t *Ticket) Items(yield func(int) bool) {
	item := t.item
	for left := t.following; yield(item) && left > 0; left-- {
		item = (*t.links)[item]
	}
}

// Lane returns the lane where the ticket waits, or nil.
func (t *Ticket) Lane() *Lane { return t.lane }

// ReserveSeq reserves n consecutive arrival numbers, and returns the first. Item i of a
// bulk has the number seq+i.
func (s *Scheduler) ReserveSeq(n int) (seq int64) {
	s.nextSeq += int64(n)
	return s.nextSeq - int64(n)
}

// Enqueue makes the ticket's items wait on the lane.
func (s *Scheduler) Enqueue(l *Lane, t *Ticket, priority int, seq int64) {
	s.linkToGroup(l.host)
	t.lane, t.node.Value = l, t
	// No other ticket of this lane lies between two of t's items, so t keeps
	// this rank as they start.
	l.queue.Set(&t.node, heap.Rank{Priority: priority, Seq: seq})
	l.addWaiting(1 + t.following)
	s.update(l)
}

// These bound the work of itemNear. Larger values would find the position more exactly,
// and keep the caller's lock for longer.
const (
	maxSample = 32      // tickets that are sorted
	maxWalk   = 1 << 16 // items of one ticket that are walked
)

// Pop takes the lane's next item out of the queue. Start must follow.
//
// That is the best item, unless the host's verdict names another position in the queue, as
// the circuit breaker does to choose a probe for a host that is down.
func (s *Scheduler) Pop(l *Lane) (t *Ticket, item int) {
	t, skip := l.queue[0].Value, 0
	if s.settings.GiveUpAfter > 0 && !l.borrows() && !s.isSerial(l) {
		t, skip = l.itemNear(s.verdict(l, 0).QueuePosition)
	}
	return t, t.take(skip)
}

// isSerial reports whether the user has set a cap of one on the lane's key, group or
// level. Such a lane's items must start strictly in order.
func (s *Scheduler) isSerial(l *Lane) bool {
	gl := l.Group()
	return l.Policy().Limits().Limit == 1 || gl != nil && gl.Policy().Limits().Limit == 1 || s.LevelLimit(l.Level()) == 1
}

// itemNear finds an item at about the given position, from 0 for the best waiter to 1 for
// the newest. It returns the item's ticket, and how many of the ticket's items come before
// it. A heap is not sorted by arrival, so it sorts a sample of the tickets.
func (l *Lane) itemNear(position float64) (t *Ticket, skip int) {
	t = l.queue[0].Value
	if position == 0 {
		return t, 0
	}
	n := len(l.queue)
	sample := slices.Clone(l.queue[max(n-maxSample, 0):])
	for i := 1; n > maxSample && i < maxSample; i++ {
		// Step by the golden ratio. Even steps could line up with the heap's shape, and
		// find only the newest tickets.
		sample[maxSample-1-i] = l.queue[int(float64(i*n)*math.Phi)%n]
	}
	slices.SortFunc(sample, func(a, b heap.Entry[*Ticket]) int { return cmp.Compare(a.Rank.Seq, b.Rank.Seq) })
	found := sample[int(position*float64(len(sample)-1))].Value
	if found.Cost <= max(t.Cost, 1) { // The host has approved only the best ticket's cost.
		t = found
	}
	return t, int(position * float64(min(t.following, maxWalk)))
}

// take removes and returns the item that has skip others before it. The ticket leaves the
// queue with its last item.
func (t *Ticket) take(skip int) (item int) {
	t.lane.addWaiting(-1)
	if t.following == 0 {
		t.dequeue()
		return t.item
	}
	link := &t.item
	for range skip {
		link = &(*t.links)[*link]
	}
	item = *link
	*link = (*t.links)[item]
	t.following--
	return item
}

// Withdraw takes a queued ticket's items out of the queue.
func (s *Scheduler) Withdraw(t *Ticket) {
	l := t.lane
	t.dequeue()
	l.addWaiting(-1 - t.following)
	s.update(l)
}

func (t *Ticket) dequeue() {
	t.lane.queue.Remove(&t.node)
	t.lane = nil
}

// addWaiting adds n to the waiting counts of the lane, its level and its group.
func (l *Lane) addWaiting(n int) {
	l.Waiting += n
	l.level.Waiting += n
	if l.host.link != nil {
		l.groupLane().Waiting += n
	}
}

// AppendTickets appends the tickets that wait on the lane, unsorted.
func (l *Lane) AppendTickets(tickets []*Ticket) []*Ticket {
	for _, entry := range l.queue {
		tickets = append(tickets, entry.Value)
	}
	return tickets
}

// A LaneBuffer is memory for a level's heap of ready lanes. Allocating a large one is
// slow, so a caller does that before it takes its lock.
type LaneBuffer = heap.Heap[*Lane]

// BeginBulk opens a bulk: a set of tickets that share the arrival number seq. They can be
// queued between other events, with the effect of queuing them in one step. Until EndBulk,
// the level starts only work that outranks all of the bulk's queued tickets.
//
// space, which may be nil, is memory for the bulk's lanes.
func (s *Scheduler) BeginBulk(level int, seq int64, space LaneBuffer) {
	lv := s.level(level)
	lv.ready.MoveTo(space)
	lv.openBulks = append(lv.openBulks, seq)
}

// EndBulk records that all the bulk's tickets are queued, so that they can start.
func (s *Scheduler) EndBulk(level int, seq int64) {
	lv := s.levels[level]
	lv.openBulks = slices.DeleteFunc(lv.openBulks, func(open int64) bool { return open == seq })
	s.MarkDirty(level)
}

// bestIsInOpenBulk reports whether the level's best ticket belongs to a bulk that is still
// being queued. A later ticket of that bulk could be better still.
func (lv *level) bestIsInOpenBulk() bool {
	return len(lv.openBulks) > 0 && slices.Contains(lv.openBulks, lv.best().queue[0].Rank.Seq)
}
