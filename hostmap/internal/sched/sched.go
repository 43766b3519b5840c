// Package sched decides who starts next. It is a state machine with no lock,
// clock or goroutine: its caller reports an event, then calls Start for as
// long as Next returns a lane.
//
// The choice has two steps, each a heap: a level picks the best of its lanes
// that have room, and that lane picks its best ticket.
package sched

import "time"

// Order ranks the lanes whose best tickets have the same priority.
type Order int

// The orders. Any other value acts as Arrival.
const (
	Arrival Order = iota
	LeastBusy
	LongestQueue
)

// Config holds the caps, which must be positive, and the defaults for hosts.
type Config struct {
	Global, PerHost int
	Interval        time.Duration
	Order           Order
}

// A Scheduler queues tickets that belong to owners of type W.
//
// Between calls:
//   - a lane is in its level's ready heap exactly if it has a waiter and is open;
//   - a host is in alarms exactly if one of its times lies after now;
//   - a host is in hosts exactly if it is in use or in the cache;
//   - a level's counts are the sums of its lanes' counts.
type Scheduler[W any] struct {
	cfg        Config
	levels     []*level[W]
	alarms     heap[*host[W]]
	now        Time
	pacedRules int // rules that have an interval
	hosts      table[W]
	arrivals   int64
}

// A level is one set of counts under the full caps.
type level[W any] struct {
	Counts
	depth int
	ready heap[*Lane[W]]
	freed uint64

	// For reservations alone.
	reserved          int // slots set aside
	asking, maxAsking int // lanes that have some
	parkedUntil       Time
	askedUntil        Time // how far ahead refused asks have used up their share of time
}

// A Lane is one host on one level. It is valid while it has work running,
// waiting or reserved.
type Lane[W any] struct {
	Counts
	queue       heap[*Ticket[W]]
	ready       node[*Lane[W]]
	level       *level[W]
	host        *host[W]
	sibling     *Lane[W] // the same host on another level
	lastStart   Time     // set only if paced
	parkedUntil Time
	reserved    int
	paced       bool
}

// Counts are the slots that are held and the items that are queued.
type Counts struct{ Running, Waiting int }

// Key returns the lane's key, which shares no memory with a caller's string.
func (l *Lane[W]) Key() string { return l.host.key }

// Level returns the depth of the lane's level.
func (l *Lane[W]) Level() int { return l.level.depth }

// New returns an empty scheduler.
func New[W any](cfg Config) *Scheduler[W] {
	return &Scheduler[W]{cfg: cfg}
}

// Lane returns the lane for key at a depth. The caller must go on to start or
// queue work there, unless the lane already has some.
func (s *Scheduler[W]) Lane(depth int, key string) *Lane[W] {
	for len(s.levels) <= depth {
		s.levels = append(s.levels, &level[W]{depth: len(s.levels), maxAsking: maxAsking})
	}
	return s.hosts.get(key).lane(s.levels[depth])
}

// TryStart takes a slot for a newcomer, if there is room. Next must have
// returned nil since the last event, or the newcomer would jump the queue.
func (s *Scheduler[W]) TryStart(l *Lane[W]) bool {
	if !s.levelOpen(l.level) || !s.open(l) {
		return false
	}
	s.occupy(l)
	return true
}

// Next returns the lane whose turn it is, or nil if nothing can start.
func (s *Scheduler[W]) Next() *Lane[W] {
	for _, lv := range s.levels {
		if len(lv.ready) > 0 && s.levelOpen(lv) {
			return lv.ready[0].of
		}
	}
	return nil
}

// Finish frees one of the lane's slots. That is news which ends any parking.
func (s *Scheduler[W]) Finish(l *Lane[W]) {
	if l.Running == 0 {
		panic("sched: more slots freed than taken")
	}
	l.Running--
	l.level.Running--
	l.level.freed++
	l.parkedUntil, l.level.parkedUntil = 0, 0
	s.update(l)
}

func (s *Scheduler[W]) occupy(l *Lane[W]) {
	l.Running++
	l.level.Running++
	l.lastStart, l.paced = s.now, s.interval(l.host) > 0
	s.update(l)
}

func (s *Scheduler[W]) levelOpen(lv *level[W]) bool {
	return lv.Running+lv.reserved < s.cfg.Global && lv.asking < lv.maxAsking && lv.parkedUntil <= s.now
}

func (s *Scheduler[W]) open(l *Lane[W]) bool {
	return l.Running < s.limit(l.host) && l.reserved == 0 && s.notBefore(l) <= s.now
}

// update restores the invariants after a change to one lane.
func (s *Scheduler[W]) update(l *Lane[W]) {
	if l.Waiting > 0 || l.ready.pos != 0 {
		s.rank(l)
	}
	if h := l.host; h.alarm.pos != 0 || s.notBefore(l) > s.now {
		s.review(h)
	} else if !h.inUse() {
		s.hosts.retire(h)
	}
}

// rank gives the lane its place in the ready heap, or takes it out.
func (s *Scheduler[W]) rank(l *Lane[W]) {
	if l.Waiting == 0 || !s.open(l) {
		l.level.ready.remove(&l.ready)
		return
	}
	head := l.queue[0].of
	r := rank{priority: head.Priority, seq: head.Arrival + int64(head.Item)}
	switch s.cfg.Order {
	case LeastBusy:
		r.load = l.Running
	case LongestQueue:
		r.load = -l.Waiting
	}
	l.level.ready.set(&l.ready, r)
}
