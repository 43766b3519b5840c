// Package standstill finds the caps whose slots have stopped moving while work waits
// for them, and decides what to do about it. Like sched, it has no lock, clock or
// goroutine.
//
// While work waits, a Finder looks at the running slots about once a second. What it
// does depends on whom their holders are waiting for, and for how long:
//
//	their callers, all of them, for a second    they lend their slots (lending.go)
//	anybody, all of them, for 30 seconds        the log names them
//	its caller, any one of them, for a minute   it loses its slot
//	their servers, for ten minutes              they fail (silence.go)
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
	// lendAfter is what a program that waits for itself loses each time. A shorter time
	// would pass the caps for readers that are merely slow.
	lendAfter = time.Second
	// warnAfter is long enough that few healthy downloads are named in the log.
	warnAfter = 30 * time.Second
	// evictAfter is what a leaked body costs. A shorter time would take the slots of
	// callers that pause, and mean to read on.
	evictAfter = time.Minute
	// failAfter is long, because a language model may think for minutes in silence.
	failAfter = 10 * time.Minute

	// leastGap bounds the time that the limiter spends on looking.
	leastGap = 50 * time.Millisecond
)

// A Request is the part of an activity.Request that a Finder uses.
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
	Strict  bool

	// Lease ends the coordinator's lease. It is nil if the slot has none.
	Lease func()

	number     uint64 // in the order of starts; zero once it has finished
	index      int    // in Finder.holders
	task       *RunningSlot
	taskNumber uint64 // tells that task from a later user of its record

	started       policy.Time
	blockingSince policy.Time // Never unless work waited for its slot at the last look
	lastRequest   policy.Time // when a request of this task last ended
	named, ending bool        // in the log; by an Action

	state   activity.State // at the last look
	lendsTo sched.Cap      // the widest cap for which it is lent
	lent    bool
}

// An Action is a decision about one holder, which the Finder's owner must carry out.
type Action struct {
	Kind   ActionKind
	Slot   *RunningSlot
	Silent time.Duration // for Fail
}

// ActionKind says what to do with a holder.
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

	holders  []*RunningSlot
	requests int // among the holders
	starts   uint64
	nextLook policy.Time

	lending
}

// New returns a finder for s. The fleet and the journal may be nil.
func New(s *sched.Scheduler, f Fleet, j *journal.Journal) *Detector {
	return &Detector{sched: s, fleet: f, journal: j, nextLook: policy.Never}
}

// Started records a slot. task is the running task that asked for it, or nil.
func (f *Detector) Started(h, task *RunningSlot) {
	f.starts++
	h.number, h.index, h.started, h.blockingSince = f.starts, len(f.holders), f.sched.Now(), policy.Never
	f.holders = append(f.holders, h)
	if task != nil {
		h.task, h.taskNumber = task, task.number
	}
	if h.Request != nil {
		f.requests++
	}
}

// Finished forgets a slot, before the scheduler does.
func (f *Detector) Finished(h *RunningSlot) {
	if h.Request != nil {
		f.requests--
		f.Reclaim(h.Request)
		for task := h.runningTask(); task != nil; task = task.runningTask() {
			task.lastRequest = f.sched.Now()
		}
	}
	end := len(f.holders) - 1
	last := f.holders[end]
	f.holders[h.index], last.index = last, h.index
	f.holders[end], f.holders, h.number = nil, f.holders[:end], 0
}

// runningTask returns the task that asked for the slot, if that still runs.
func (h *RunningSlot) runningTask() *RunningSlot {
	if h.task == nil || h.task.number != h.taskNumber {
		return nil
	}
	return h.task
}

// NeedsClock reports whether the next event needs the time. Without a logger, only HTTP
// requests give a look anything to find.
func (f *Detector) NeedsClock() bool { return f.requests > 0 || f.waiters != nil || f.journal != nil }

// NextAlarm returns when Look must be called, or Never.
func (f *Detector) NextAlarm() policy.Time { return f.nextLook }

// ScheduleScan ends an event that read the time. It sets the alarm while there can be a
// standstill. An alarm that is no longer needed is left to ring, which saves moving a
// timer for each waiter.
func (f *Detector) ScheduleScan() {
	if f.waiters != nil && f.sched.LevelWaiting(0) == 0 {
		f.waiters = nil
	}
	switch {
	case len(f.holders) == 0 || !f.NeedsClock():
		f.nextLook = policy.Never
	case f.nextLook == policy.Never && f.worthLooking():
		f.nextLook = policy.After(f.sched.Now(), leastGap)
	}
}

// worthLooking is always true for requests in a fleet, where the waiter may be in
// another process.
func (f *Detector) worthLooking() bool {
	u := f.sched.Usage()
	return u.Requests.Waiting+u.Tasks.Waiting > 0 || f.fleet != nil && f.requests > 0
}

// A blockedCap is a cap for whose slots work waits, and their holders, oldest first.
type blockedCap struct {
	sched.Cap
	holders []*RunningSlot
}

// Scan finds the standstills, and returns what must be done about them.
func (f *Detector) Scan() (actions []Action) {
	now := f.sched.Now()
	f.nextLook = policy.Never
	if f.worthLooking() {
		f.nextLook = policy.After(now, lendAfter) // a request that turns idle just now is found in time
	}
	caps := f.blockedCaps()
	for _, c := range caps {
		actions = f.lendIfStill(c, actions)
		actions = f.failIfSilent(c, actions)
		f.warnIfOld(c)
	}
	for _, h := range f.holders {
		wanted := h.blockingSince != policy.Never || f.fleet != nil
		if wanted && h.mayMakeRoom() && h.state.SinceProgress >= evictAfter {
			h.ending, actions = true, append(actions, Action{Kind: Evict, Slot: h})
		}
	}
	f.chooseBorrowers()
	return actions
}

// blockedCaps also brings each holder's state and blockingSince up to date.
func (f *Detector) blockedCaps() (caps []*blockedCap) {
	seen := map[sched.Cap]*blockedCap{} // nil for a cap that blocks nothing
	oldestFirst := slices.SortedFunc(slices.Values(f.holders), func(a, b *RunningSlot) int { return cmp.Compare(a.number, b.number) })
	for _, h := range oldestFirst {
		if h.Request != nil {
			h.state = h.Request.State()
		}
		since := min(h.blockingSince, f.sched.Now())
		h.blockingSince = policy.Never
		for c := range h.Lane.Caps() {
			blocked, known := seen[c]
			if !known && f.blocks(c) {
				blocked = &blockedCap{Cap: c}
				caps = append(caps, blocked)
			}
			seen[c] = blocked
			if blocked != nil {
				blocked.holders, h.blockingSince = append(blocked.holders, h), since
			}
		}
	}
	return caps
}

func (f *Detector) blocks(c sched.Cap) bool {
	return f.sched.Blocks(c) || f.fleet != nil && f.fleet.Blocks(c)
}

// mayMakeRoom reports whether the holder is a request that waits for its own caller.
func (h *RunningSlot) mayMakeRoom() bool { return h.state.Idle && !h.Strict && !h.ending }

// warnIfOld names a cap's slots in the log if they are all old. A slot that is freed is
// taken again at once, so none of them has been freed for as long.
func (f *Detector) warnIfOld(c *blockedCap) {
	now := f.sched.Now()
	if f.journal == nil || now-c.holders[len(c.holders)-1].started < warnAfter {
		return
	}
	i := slices.IndexFunc(c.holders, func(h *RunningSlot) bool { return !h.named && !h.CallSite.LoggedRecently(now) })
	// If the log has no room for the line, a later look will find the slots again.
	if i >= 0 && f.journal.AddStuck(f.describe(c, c.holders[i])) {
		for _, h := range c.holders {
			h.named = true
			h.CallSite.MarkLogged(now)
		}
	}
}

// describe returns what the log says of a cap's slots, of which it names one.
func (f *Detector) describe(c *blockedCap, named *RunningSlot) *journal.Slots {
	const maxHosts = 8
	s := &journal.Slots{Tasks: c.Level > 0, Count: len(c.holders), Held: f.sched.Now() - named.started, CallSite: named.CallSite}
	for _, h := range c.holders {
		if len(s.Hosts) < maxHosts && !slices.Contains(s.Hosts, h.Lane.Key()) {
			s.Hosts = append(s.Hosts, h.Lane.Key())
		}
	}
	return s
}
