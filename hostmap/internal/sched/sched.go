// Package sched decides which waiter starts next. It is a state machine with no lock,
// clock or goroutine: its caller reports an event, then calls Pop and Start for as long as
// Next returns a lane.
//
// The choice has two steps, each a heap: a level picks the best of its lanes that are
// ready, and that lane picks its best ticket. A group is a third step between the two. A
// lane is ready if it has a waiter, is not suspended, and its host allows a start now.
package sched

import (
	"cmp"
	"math"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Config is the order of starts, the caps and the defaults for hosts and groups.
type Config struct {
	policy.Config
	Order     Order
	MaxTasks  int // if positive, replaces Global on the levels above 0
	GroupRule policy.Rule
}

// A Scheduler queues tickets, and chooses which starts next.
//
// These invariants are true between calls:
//   - A lane is in its level's ready heap (or its group's heap of members) exactly if it
//     is ready. The exception is a sleeping lane whose time has come, until FireAlarms
//     wakes it.
//   - Every level that could start something lies between firstDirty and lastDirty.
//   - A host whose policies name a future time has an alarm, at that time or before it.
//   - A host is in its table exactly if it is in use or in the table's cache.
//   - A level's counts are the sums of the counts of its keys' lanes.
type Scheduler struct {
	maxTasks                int
	order                   Order
	settings, groupSettings policy.Settings

	levels                []*level
	firstDirty, lastDirty int // the levels that Next must examine; none if first > last
	hosts, groups         table
	refusing              []*Lane // a stack of the lanes that NextRefusal must examine
	alarms                heap.Deadlines[*host]
	now                   policy.Time
	nextSeq               int64
	onNotice              func(Notice)      // may be nil
	askedWait             time.Duration     // set during Report, for the notices that it causes
	groupRecord           policy.SlotRecord // a placeholder, since a group's policies read no record
}

// A level is one set of counts under the full caps: 0 for requests, 1 for tasks, and
// one more for each nesting of tasks.
type level struct {
	Counts
	number    int
	lent      int // running slots that a borrower may use
	aside     int // running slots that do not count against the level's cap
	ready     heap.Heap[*Lane]
	openBulks []int64 // the sequence number of each bulk between BeginBulk and EndBulk

	sleeping     heap.Deadlines[*Lane] // lanes that wait only for a time to come
	bestSleeping heap.Rank             // no sleeping lane will wake with a better rank
}

// Counts are the slots that are held and the items that are queued.
type Counts struct{ Running, Waiting int }

// New returns an empty scheduler.
func New(c Config) *Scheduler {
	c.MeasureServiceTime = c.Order == FinishSoonest
	groups := policy.Config{
		PerHost: cmp.Or(c.GroupRule.Limit, math.MaxInt), Interval: c.GroupRule.Interval, Burst: c.GroupRule.Burst,
		MaxPause: c.MaxPause,
	}
	return &Scheduler{
		maxTasks: c.MaxTasks, order: c.Order, lastDirty: -1,
		settings: policy.NewSettings(c.Config), groupSettings: policy.NewSettings(groups),
	}
}

// level returns the level with that number, and creates it if need be.
func (s *Scheduler) level(number int) *level {
	for len(s.levels) <= number {
		s.levels = append(s.levels, &level{number: len(s.levels)})
	}
	return s.levels[number]
}

// LevelLimit returns a level's global cap.
func (s *Scheduler) LevelLimit(number int) int {
	if number > 0 && s.maxTasks > 0 {
		return s.maxTasks
	}
	return s.settings.Global
}

// LevelRoom returns how many more slots the global cap allows on a level. The level must
// have been used.
func (s *Scheduler) LevelRoom(number int) int {
	lv := s.levels[number]
	return s.LevelLimit(number) - (lv.Running - lv.aside)
}

// SetAside stops n of a level's running slots from counting against its cap. They still
// count against their hosts. A negative n makes them count again.
func (s *Scheduler) SetAside(number, n int) {
	s.levels[number].aside += n
	s.MarkDirty(number)
}

// LevelWaiting returns how many items wait on a level. The level must have been used.
func (s *Scheduler) LevelWaiting(number int) int { return s.levels[number].Waiting }

// SetLimits changes each cap for which it is given a positive number.
func (s *Scheduler) SetLimits(global, perHost int) {
	old := s.settings.Config
	if global > 0 {
		s.settings.Global = global
		for number := range s.levels {
			s.MarkDirty(number)
		}
	}
	if perHost > 0 {
		s.settings.PerHost = perHost
	}
	if s.settings.Config != old {
		for l := range s.AllLanes {
			if l.Waiting > 0 {
				s.update(l)
			}
		}
	}
}

// MarkDirty makes Next examine a level again. Next examines only the levels where
// something has happened, so that unused ones cost nothing.
func (s *Scheduler) MarkDirty(number int) {
	if s.firstDirty > s.lastDirty {
		s.firstDirty, s.lastDirty = number, number
		return
	}
	s.firstDirty, s.lastDirty = min(s.firstDirty, number), max(s.lastDirty, number)
}

// Dirty reports whether Next or NextRefusal has anything to examine.
func (s *Scheduler) Dirty() bool { return s.firstDirty <= s.lastDirty || len(s.refusing) > 0 }

// Next returns the lane whose turn it is, or nil if nothing can start.
func (s *Scheduler) Next() *Lane {
	for ; s.firstDirty <= s.lastDirty; s.firstDirty++ {
		lv := s.levels[s.firstDirty]
		if len(lv.ready) > 0 && s.hasRoom(lv) && !lv.bestMayChange(s.now) {
			return lv.best()
		}
	}
	return nil
}

// hasRoom reports whether the level's cap lets its best lane start, on a free slot or a
// borrowed one. The level must have a ready lane.
func (s *Scheduler) hasRoom(lv *level) bool {
	return s.LevelRoom(lv.number) > 0 || lv.lent > 0 && s.LevelRoomFor(lv.best()) > 0
}

// SkipLevel makes Next pass over the level of the lane that it just returned, until that
// level is marked dirty again.
func (s *Scheduler) SkipLevel() { s.firstDirty++ }

// CanStart reports whether new work can start without queuing: there is room for it, and
// it would overtake no waiter.
func (s *Scheduler) CanStart(l *Lane, cost int) bool {
	lv := l.level
	return s.LevelRoom(lv.number) > 0 && len(lv.ready) == 0 && !lv.hasOverdueLane(s.now) &&
		l.Waiting == 0 && s.hostRoom(l, cost) > 0
}

// Start takes one of the lane's slots, after CanStart or Pop.
func (s *Scheduler) Start(l *Lane, cost int, record *policy.SlotRecord) {
	l.Running++
	l.level.Running++
	if cost > 0 && l.Level() == 0 {
		// The host may report a cost quota later, which must then count this request.
		s.manage(l.host)
	}
	if l.host.managed != nil {
		l.host.managed.Start(s.now, l.state(cost), record)
		if l.host.link != nil { // A group counts each start as one, whatever it costs.
			s.linkToGroup(l.host)
			gl := l.groupLane()
			gl.Running++
			gl.host.managed.Start(s.now, gl.state(1), &s.groupRecord)
		}
	}
	s.update(l)
}

// Finish frees one of the lane's slots.
func (s *Scheduler) Finish(l *Lane, record *policy.SlotRecord) {
	if l.Running == 0 {
		panic("sched: more slots freed than taken")
	}
	lv := l.level
	l.Running--
	lv.Running--
	if l.host.managed != nil {
		l.host.managed.Finish(s.now, l.state(0), record)
		if l.host.link != nil {
			l.groupLane().Running--
		}
	}
	if len(lv.ready) > 0 {
		s.MarkDirty(lv.number)
	}
	s.update(l)
}

// update restores the invariants after a change to one lane.
func (s *Scheduler) update(l *Lane) {
	h := l.host
	switch {
	case h.managed != nil:
		s.reevaluate(h)
		if h.activeGroup() != nil {
			s.unlinkIfUnused(l)
		}
	case l.Waiting > 0 || l.node.InHeap():
		s.rerank(l, s.hostRoom(l, 0) > 0, nil)
	}
	if !l.inUse() {
		h.dropLaneIfDeep(l)
		s.retireIfUnused(h)
	}
}
