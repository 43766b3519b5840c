// Package sched decides who starts next. It is a state machine with no lock,
// clock or goroutine: its caller reports an event, then calls Pop and Start for
// as long as Next returns a lane.
//
// The choice has two steps, each a heap: a level picks the best of its lanes
// that have room, and that lane picks its best ticket. A group is a third step
// between the two.
package sched

import (
	"cmp"
	"math"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Config holds the order, the caps and the defaults for hosts.
type Config struct {
	policy.Config
	Order     Order
	MaxTasks  int // if positive, in place of Global above level 0
	GroupRule policy.Rule
}

// A Scheduler queues tickets, and chooses which starts next.
//
// Between calls:
//   - a lane is in its level's ready heap exactly if it has a waiter and is open,
//     or else among its group's members, unless it is in the asleep heap with a time that has come;
//   - a level that could start something lies between firstTouched and lastTouched;
//   - a host with a time to come has an alarm, at that time or before it;
//   - a host is in hosts exactly if it is in use or in the cache;
//   - a level's counts are the sums of its lanes' counts.
type Scheduler struct {
	maxTasks                int
	order                   Order
	settings, groupSettings policy.Settings

	levels                []*level
	firstDirty, lastDirty int
	hosts, groups         table
	refusing              []*Lane // see NextRefusal
	alarms                heap.Heap[*host]
	now                   policy.Time
	nextSeq               int64
	listener              func(Notice)      // may be nil
	askedWait             time.Duration     // of the Report that is under way, for its news
	groupMark             policy.SlotRecord // which a group's policies never read
}

// A level is one set of counts under the full caps.
type level struct {
	Counts
	number      int
	lent, aside int // of the running slots; those that are set aside do not count against the cap
	ready       heap.Heap[*Lane]
	incomplete  []int64 // intakes whose tickets are still being queued

	asleep     heap.Heap[*Lane] // lanes that time may open, by that time
	bestAsleep heap.Rank        // none of those will wake with a better rank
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

// LevelRoom returns how many more the global cap lets start on a level that has
// been used.
func (s *Scheduler) LevelRoom(number int) int {
	lv := s.levels[number]
	return s.LevelLimit(number) - (lv.Running - lv.aside)
}

// SetAside has n more of a level's running slots count against their hosts alone, or
// fewer if n is negative.
func (s *Scheduler) SetAside(number, n int) {
	s.levels[number].aside += n
	s.MarkDirty(number)
}

// LevelWaiting returns how many items wait on a level that has been used.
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

// MarkDirty has Next look at a level again. Next looks only at levels where
// something has happened, so that unused ones cost nothing.
func (s *Scheduler) MarkDirty(number int) {
	if s.firstDirty > s.lastDirty {
		s.firstDirty, s.lastDirty = number, number
		return
	}
	s.firstDirty, s.lastDirty = min(s.firstDirty, number), max(s.lastDirty, number)
}

// Dirty reports whether Next or NextRefusal has anything to look at.
func (s *Scheduler) Dirty() bool { return s.firstDirty <= s.lastDirty || len(s.refusing) > 0 }

// Next returns the lane whose turn it is, or nil if nothing can start.
func (s *Scheduler) Next() *Lane {
	for ; s.firstDirty <= s.lastDirty; s.firstDirty++ {
		lv := s.levels[s.firstDirty]
		if len(lv.ready) > 0 && s.hasRoom(lv) && !lv.undecided(s.now) {
			return lv.best()
		}
	}
	return nil
}

// hasRoom takes a level with a ready lane.
func (s *Scheduler) hasRoom(lv *level) bool {
	return s.LevelRoom(lv.number) > 0 || lv.lent > 0 && s.LevelRoomFor(lv.best()) > 0
}

// SkipLevel has Next pass over the level of the lane that it just returned,
// until that level is touched again.
func (s *Scheduler) SkipLevel() { s.firstDirty++ }

// CanStart reports whether a newcomer can start without queuing: it has room,
// and would pass nobody.
func (s *Scheduler) CanStart(l *Lane, cost int) bool {
	lv := l.level
	return s.LevelRoom(lv.number) > 0 && len(lv.ready) == 0 && !lv.oversleeps(s.now) &&
		l.Waiting == 0 && s.hostRoom(l, cost) > 0
}

// Start takes one of the lane's slots, after CanStart or Pop.
func (s *Scheduler) Start(l *Lane, cost int, m *policy.SlotRecord) {
	l.Running++
	l.level.Running++
	if cost > 0 && l.Level() == 0 { // a quota of costs, if one is reported, must know of this one
		s.manage(l.host)
	}
	if l.host.managed != nil {
		l.host.managed.Start(s.now, l.describe(cost), m)
		if l.host.link != nil { // a group counts starts, whatever they cost
			s.enter(l.host)
			gl := l.groupLane()
			gl.Running++
			gl.host.managed.Start(s.now, gl.describe(1), &s.groupMark)
		}
	}
	s.update(l)
}

// Finish frees one of the lane's slots.
func (s *Scheduler) Finish(l *Lane, m *policy.SlotRecord) {
	if l.Running == 0 {
		panic("sched: more slots freed than taken")
	}
	lv := l.level
	l.Running--
	lv.Running--
	if l.host.managed != nil {
		l.host.managed.Finish(s.now, l.describe(0), m)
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
		s.review(h)
		if h.linked() != nil {
			s.leaveIfIdle(l)
		}
	case l.Waiting > 0 || l.node.InHeap():
		s.rank(l, s.hostRoom(l, 0) > 0, nil)
	}
	if !l.inUse() {
		h.dropIfDeep(l)
		s.retireIfUnused(h)
	}
}

// rank gives the lane its place in the ready heap, or takes it out. hasRoom
// says whether its host allows a start now. v is nil for a plain host.
func (s *Scheduler) rank(l *Lane, hasRoom bool, v *policy.Verdict) {
	lv := l.level
	if l.asleep {
		l.asleep = false
		lv.asleep.Remove(&l.node)
	}
	ready, g := &lv.ready, l.host.linked()
	if g != nil {
		ready = g.members(lv)
	}
	if hasRoom && l.wantsTurn() {
		ready.Set(&l.node, s.rankOf(l, v))
	} else {
		ready.Remove(&l.node)
	}
	if len(lv.ready) > 0 {
		s.MarkDirty(lv.number)
	}
}

// rankOf takes a lane that wants a turn.
func (s *Scheduler) rankOf(l *Lane, v *policy.Verdict) heap.Rank {
	if l.host.isGroup {
		return (*l.host.members(l.level))[0].Rank
	}
	head := l.queue[0]
	if l.borrows() {
		return head.Rank
	}
	return heap.Rank{Priority: head.Rank.Priority, Load: s.load(l, v), Seq: head.Rank.Seq + int64(head.Value.item)}
}
