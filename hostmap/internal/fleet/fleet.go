// Package fleet decides when to ask a coordinator for leases, and what to do with its
// replies. Like sched, it has no lock, clock or goroutine.
//
// It stands between the scheduler and a start. A lane whose turn has come is suspended
// while the coordinator is asked for its lease. After a denial it is parked: it stays
// suspended until it is time to ask again. Its waiters stay queued throughout, so they
// keep their places and can still leave.
package fleet

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A Fleet is all that one scheduler knows about its coordinator's replies. Its owner must
// tell it of every finish, withdrawal and change of rule.
type Fleet struct {
	sched     *sched.Scheduler
	batchOpen bool // Next has returned a batch that has yet to be passed to End
	levels    []*level
	attempts  map[*sched.Lane]*attempt // those of the open batch
	parked    map[*sched.Lane]*parking // lanes whose last reply was a denial
	outage    outage

	// groupsFreed has an entry for each group in the open batch. It is true if the group
	// has freed a slot since the batch was made.
	groupsFreed map[groupKey]bool
}

// A groupKey identifies a group on one level. A pointer to the group's lane would not do,
// since that lane may be dropped and created again while a batch is open.
type groupKey struct {
	name  string
	level int
}

// A level is the fleet's state for one of the scheduler's levels.
type level struct {
	batchSize      int                      // leases to ask for next, besides one for each slot freed
	freed          uint64                   // slots freed so far
	freedAtBatch   uint64                   // the value of freed when the last batch was made
	throttledUntil policy.Time              // no newly denied lane is retried before this; see retryAt
	denied         bool                     // the last reply was a denial for the whole level
	parking        parking                  // in force while the whole level is parked
	alarms         heap.Deadlines[*parking] // the parkings in force: the level's and its lanes'
}

// New returns a fleet for s.
func New(s *sched.Scheduler) *Fleet {
	return &Fleet{
		sched:       s,
		attempts:    map[*sched.Lane]*attempt{},
		parked:      map[*sched.Lane]*parking{},
		groupsFreed: map[groupKey]bool{},
	}
}

// level returns the level with that number, and creates it if need be.
func (f *Fleet) level(number int) *level {
	for len(f.levels) <= number {
		f.levels = append(f.levels, &level{batchSize: initialBatchSize, parking: parking{level: len(f.levels)}})
	}
	return f.levels[number]
}

// A Request is what a coordinator needs to know to grant a lease.
type Request struct {
	Key       string
	Level     int
	Limit     int
	Interval  time.Duration
	Burst     int
	Cost      int
	Group     string
	GroupRule policy.Rule
}

// An attempt is one lane's part in a batch, which may be several requests, and a record of
// how things stood when the batch was made. A lane has one attempt at a time, which keeps
// its starts in order.
type attempt struct {
	Request
	lane *sched.Lane

	madeAt     policy.Time // when the batch was made
	levelFreed uint64      // the level's count of freed slots at that time
	outdated   bool        // since then the lane has freed a slot, or Changed was called for it

	denial *Denial // nil unless one of its requests was denied
}

// beginAttempt opens an attempt for a lane, and suspends the lane until the batch ends.
func (f *Fleet) beginAttempt(l *sched.Lane) *attempt {
	lv := f.levels[l.Level()]
	a := &attempt{Request: Request{Key: l.Key(), Level: l.Level()}, lane: l, madeAt: f.sched.Now(), levelFreed: lv.freed}
	h, gl := l.Policy(), l.Group()
	if h != nil {
		a.Limit, a.Interval = h.Rule().Limit, h.Interval()
		if h.Burst() > 1 {
			a.Burst = h.Burst()
		}
	}
	if gl != nil {
		a.Group, a.GroupRule = gl.Key(), gl.Policy().Limits()
		f.groupsFreed[groupKey{a.Group, a.Level}] = false
	}
	f.attempts[l] = a
	f.sched.SetSuspended(l, true)
	return a
}

// Full reports whether the last reply for the lane's key, group or level was a denial.
// Until there is one, work that waits only for a reply does not count as a queue.
func (f *Fleet) Full(l *sched.Lane) bool {
	return f.HostBlocked(l) || f.level(l.Level()).denied
}

// HostBlocked reports whether the last reply for the lane's key or group was a denial.
func (f *Fleet) HostBlocked(l *sched.Lane) bool {
	return f.parked[l] != nil || f.parked[l.Group()] != nil
}

// Blocks reports whether the last reply for a cap was a denial.
func (f *Fleet) Blocks(c sched.Cap) bool {
	if c.Lane == nil {
		return f.level(c.Level).denied
	}
	return f.parked[c.Lane] != nil
}
