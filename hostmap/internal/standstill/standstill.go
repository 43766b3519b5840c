// Package standstill finds the caps whose slots have stopped moving while work waits
// for them, and decides what to do about it. Like sched, it has no lock, clock or
// goroutine.
//
// While work waits, a Detector scans the running slots about once a second. A request is
// idle if it waits for its own caller, such as one who has yet to read the response. For
// each cap that blocks a waiter, the Detector applies four rules:
//
//   - If all its slots have been idle for a second, and their callers may be waiting for
//     the blocked work, the slots are lent to that work (lending.go).
//   - If all its slots have been held for 30 seconds, they are named in the log.
//   - If any of its slots has been idle for a minute, that slot is freed.
//   - If all its requests have made no progress for ten minutes, those that wait for
//     their servers are failed (silence.go).
package standstill

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/journal"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/internal/activity"
)

const (
	// lendAfter is how long a program that waits for its own slot stalls each time. A
	// shorter time would exceed the caps for readers that are merely slow.
	lendAfter = time.Second
	// warnAfter is how long a leak goes unreported. A shorter time would name more healthy
	// downloads in the log.
	warnAfter = 30 * time.Second
	// evictAfter is how long a leaked body keeps its slot. A shorter time would take the
	// slots of callers that pause, and mean to read on.
	evictAfter = time.Minute
	// failAfter is how long silent servers can block other work. A shorter time would fail
	// healthy requests, since a language model may think for minutes in silence.
	failAfter = 10 * time.Minute

	// minScanGap is the shortest wait for a scan. It bounds the time spent scanning under
	// the limiter's lock, and can make a loan late by as much.
	minScanGap = 50 * time.Millisecond
)

// A Request is the part of an activity.Request that a Detector uses.
type Request interface {
	State() activity.State
	Lend(idleFor time.Duration) bool
}

// A RunningSlot is the record of one running slot. Its owner fills in the exported fields,
// and then calls Started.
type RunningSlot struct {
	Lane     *sched.Lane
	CallSite *journal.CallSite // nil without a logger

	// These describe an HTTP request. Request is nil for other work.
	Request Request
	Kind    activity.Kind
	Strict  bool // the slot is never lent or evicted

	// Lease ends the coordinator's lease. It is nil if the slot has none.
	Lease func()

	number uint64 // counts up from 1 in the order of starts; zero once it has finished
	index  int    // in Detector.slots

	// task is the task that asked for this slot, or nil. Records are reused, so the pointer
	// is valid only while task.number equals taskNumber.
	task       *RunningSlot
	taskNumber uint64

	started        policy.Time
	blockingSince  policy.Time // since when scans have found work waiting for it, or Never
	lastRequestEnd policy.Time // for a task: when one of its requests last ended
	logged         bool        // a warning in the log has covered it
	ending         bool        // an Evict or a Fail has been issued for it

	state   activity.State // as of the last scan
	lendsTo sched.Cap      // the widest cap for which it is lent
	lent    bool
}

// An Action is a decision about one slot, which the Detector's owner must carry out.
type Action struct {
	Kind   ActionKind
	Slot   *RunningSlot
	Silent time.Duration // for Fail: how long the server has been silent
}

// ActionKind says what to do with a slot.
type ActionKind int

// The kinds of action.
const (
	Lend  ActionKind = iota // end its lease, if it has one
	Evict                   // free its slot
	Fail                    // end its request with an error
)

// A Fleet says which caps are full because of other processes.
type Fleet interface{ Blocks(sched.Cap) bool }

// A Detector watches the slots of one scheduler.
type Detector struct {
	sched   *sched.Scheduler
	fleet   Fleet            // may be nil
	journal *journal.Journal // may be nil

	slots           []*RunningSlot
	runningRequests int    // how many of the slots are HTTP requests
	starts          uint64 // the last RunningSlot.number given out
	nextScan        policy.Time

	lending
}

// New returns a detector for s. The fleet and the journal may be nil.
func New(s *sched.Scheduler, f Fleet, j *journal.Journal) *Detector {
	return &Detector{sched: s, fleet: f, journal: j, nextScan: policy.Never}
}

// Started records a slot. task is the running task that asked for it, or nil.
func (d *Detector) Started(slot, task *RunningSlot) {
	d.starts++
	slot.number, slot.index = d.starts, len(d.slots)
	slot.started, slot.blockingSince = d.sched.Now(), policy.Never
	d.slots = append(d.slots, slot)
	if task != nil {
		slot.task, slot.taskNumber = task, task.number
	}
	if slot.Request != nil {
		d.runningRequests++
	}
}

// Finished forgets a slot. It must be called before the scheduler's Finish, while the
// slot's lane is still valid.
func (d *Detector) Finished(slot *RunningSlot) {
	if slot.Request != nil {
		d.runningRequests--
		d.Reclaim(slot.Request)
		for task := slot.runningTask(); task != nil; task = task.runningTask() {
			task.lastRequestEnd = d.sched.Now()
		}
	}
	end := len(d.slots) - 1
	last := d.slots[end]
	d.slots[slot.index], last.index = last, slot.index
	d.slots[end] = nil
	d.slots = d.slots[:end]
	slot.number = 0
}

// runningTask returns the task that asked for the slot, if that still runs.
func (slot *RunningSlot) runningTask() *RunningSlot {
	if slot.task == nil || slot.task.number != slot.taskNumber {
		return nil
	}
	return slot.task
}

// NeedsClock reports whether the next event needs the time. Without a logger, a scan can
// act only on HTTP requests, so other work does not pay for reading the clock.
func (d *Detector) NeedsClock() bool {
	return d.runningRequests > 0 || d.waiters != nil || d.journal != nil
}

// NextAlarm returns when Scan must be called, or Never.
func (d *Detector) NextAlarm() policy.Time { return d.nextScan }

// ScheduleScan must be called at the end of each event that read the time. It sets the
// alarm if a standstill is possible. When the last waiter leaves, the alarm is left to
// fire, which saves moving a timer for each waiter.
func (d *Detector) ScheduleScan() {
	if d.waiters != nil && d.sched.LevelWaiting(0) == 0 {
		d.waiters = nil
	}
	switch {
	case len(d.slots) == 0 || !d.NeedsClock():
		d.nextScan = policy.Never
	case d.nextScan == policy.Never && d.worthScanning():
		d.nextScan = policy.After(d.sched.Now(), minScanGap)
	}
}

// worthScanning reports whether any work may be waiting for a slot. With a fleet, that is
// so whenever requests run, since the waiter may be in another process.
func (d *Detector) worthScanning() bool {
	u := d.sched.Usage()
	return u.Requests.Waiting+u.Tasks.Waiting > 0 || d.fleet != nil && d.runningRequests > 0
}

// A blockedCap is a cap that blocks some waiter, with the slots that fill it, oldest
// first.
type blockedCap struct {
	sched.Cap
	slots []*RunningSlot
}

// Scan finds the standstills, and returns what must be done about them.
func (d *Detector) Scan() (actions []Action) {
	now := d.sched.Now()
	d.nextScan = policy.Never
	if d.worthScanning() {
		// This is soon enough for a request that turns idle just after this scan.
		d.nextScan = policy.After(now, lendAfter)
	}
	caps := d.blockedCaps()
	for _, c := range caps {
		actions = d.lendIfIdle(c, actions)
		actions = d.failIfSilent(c, actions)
		d.warnIfOld(c)
	}
	for _, slot := range d.slots {
		// With a fleet, the waiter may be in another process.
		wanted := slot.blockingSince != policy.Never || d.fleet != nil
		if wanted && slot.mayGiveUpSlot() && slot.state.SinceProgress >= evictAfter {
			slot.ending = true
			actions = append(actions, Action{Kind: Evict, Slot: slot})
		}
	}
	d.chooseBorrowers()
	return actions
}

// blockedCaps returns the caps that block a waiter. It also brings each slot's state and
// blockingSince up to date.
func (d *Detector) blockedCaps() (caps []*blockedCap) {
	seen := map[sched.Cap]*blockedCap{} // nil for a cap that blocks nothing
	oldestFirst := slices.SortedFunc(slices.Values(d.slots), func(a, b *RunningSlot) int { return cmp.Compare(a.number, b.number) })
	for _, slot := range oldestFirst {
		if slot.Request != nil {
			slot.state = slot.Request.State()
		}
		since := min(slot.blockingSince, d.sched.Now())
		slot.blockingSince = policy.Never
		for c := range slot.Lane.Caps() {
			blocked, known := seen[c]
			if !known && d.blocks(c) {
				blocked = &blockedCap{Cap: c}
				caps = append(caps, blocked)
			}
			seen[c] = blocked
			if blocked != nil {
				blocked.slots = append(blocked.slots, slot)
				slot.blockingSince = since
			}
		}
	}
	return caps
}

// blocks reports whether a cap blocks a waiter, in this process or by the fleet's last
// reply.
func (d *Detector) blocks(c sched.Cap) bool {
	return d.sched.Blocks(c) || d.fleet != nil && d.fleet.Blocks(c)
}

// mayGiveUpSlot reports whether the slot may be lent or evicted, once it has been idle for
// long enough.
func (slot *RunningSlot) mayGiveUpSlot() bool { return slot.state.Idle && !slot.Strict && !slot.ending }

// warnIfOld logs a cap's slots if even the newest has been held for warnAfter. While work
// waits, a freed slot is taken again at once, so this means that none has been freed for
// that long.
func (d *Detector) warnIfOld(c *blockedCap) {
	now := d.sched.Now()
	if d.journal == nil || now-c.slots[len(c.slots)-1].started < warnAfter {
		return
	}
	i := slices.IndexFunc(c.slots, func(slot *RunningSlot) bool { return !slot.logged && !slot.CallSite.LoggedRecently(now) })
	// If the log has no room for the line, a later scan will find the slots again.
	if i >= 0 && d.journal.AddStuck(d.describe(c, c.slots[i])) {
		for _, slot := range c.slots {
			slot.logged = true
			slot.CallSite.MarkLogged(now)
		}
	}
}

// describe summarizes a cap's slots for the log, with the call site and the age of the
// named one.
func (d *Detector) describe(c *blockedCap, named *RunningSlot) *journal.Slots {
	const maxHosts = 8 // More would make the line hard to read.
	s := &journal.Slots{Tasks: c.Level > 0, Count: len(c.slots), Held: d.sched.Now() - named.started, CallSite: named.CallSite}
	for _, slot := range c.slots {
		if len(s.Hosts) < maxHosts && !slices.Contains(s.Hosts, slot.Lane.Key()) {
			s.Hosts = append(s.Hosts, slot.Lane.Key())
		}
	}
	return s
}
