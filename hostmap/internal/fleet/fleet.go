// Package fleet decides when to ask a coordinator for leases, and what to do
// with its answers. It holds all that a limiter knows about its fleet. Like
// sched, it has no lock, clock or goroutine.
//
// It stands between the scheduler and a start. The lane whose turn it is gets
// held while it is asked for, and stays held for a while, or "parked", if the
// answer is no. Its waiters stay queued throughout, so they keep their places
// and can still leave.
package fleet

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A Fleet is the state of the asks of one scheduler. Its owner tells it of every
// finish, withdrawal and change of rule.
type Fleet struct {
	sched  *sched.Scheduler
	open   bool // a batch has yet to get its End
	levels []*level
	asks   map[*sched.Lane]*ask     // those that are open
	parked map[*sched.Lane]*parking // lanes whose last answer was a no
	outage outage

	// groupsFreed has each group of the open batch, and whether it has freed a slot since.
	groupsFreed map[groupPlace]bool
}

// A groupPlace is a group on one level. Its lane may come and go while a batch is open.
type groupPlace struct {
	name  string
	level int
}

type level struct {
	window       int         // how many leases a batch may ask for
	freed        uint64      // slots freed so far
	freedAtBatch uint64      // the same, when the last batch was made
	askedUntil   policy.Time // how far ahead refused asks have used up their share of time
	full         bool        // the last answer was a no for all hosts
	parking      parking
	alarms       heap.Heap[*parking] // its own, and its lanes'
}

// New returns a fleet for s.
func New(s *sched.Scheduler) *Fleet {
	return &Fleet{
		sched: s,
		asks:  map[*sched.Lane]*ask{}, parked: map[*sched.Lane]*parking{}, groupsFreed: map[groupPlace]bool{},
	}
}

func (f *Fleet) level(number int) *level {
	for len(f.levels) <= number {
		f.levels = append(f.levels, &level{window: firstWindow, parking: parking{level: len(f.levels)}})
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

// An ask is one lane's part in a batch, and how things stood when that was made. A
// lane has one at a time, which keeps its starts in order.
type ask struct {
	Request
	lane *sched.Lane

	at       policy.Time
	freed    uint64 // by its level
	outdated bool   // its lane has freed a slot since, or its host has changed

	denial *Denial
}

func (f *Fleet) begin(l *sched.Lane) *ask {
	lv := f.levels[l.Level()]
	a := &ask{Request: Request{Key: l.Key(), Level: l.Level()}, lane: l, at: f.sched.Now(), freed: lv.freed}
	h, gl := l.Policy(), l.Group()
	if h != nil {
		a.Limit, a.Interval = h.Rule().Limit, h.Interval()
		if h.Burst() > 1 {
			a.Burst = h.Burst()
		}
	}
	if gl != nil {
		a.Group, a.GroupRule = gl.Key(), gl.Policy().Limits()
		f.groupsFreed[groupPlace{a.Group, a.Level}] = false
	}
	f.asks[l] = a
	f.sched.SetSuspended(l, true)
	return a
}

// Full reports whether the fleet's last word was that the lane has no room.
// Until then, those who wait only for an answer do not count as a queue.
func (f *Fleet) Full(l *sched.Lane) bool {
	return f.HostBlocked(l) || f.level(l.Level()).full
}

// HostBlocked reports whether the fleet's last answer for the lane's key or group was a no.
func (f *Fleet) HostBlocked(l *sched.Lane) bool {
	return f.parked[l] != nil || f.parked[l.Group()] != nil
}

// Blocks reports whether the fleet's last answer for a cap was a no.
func (f *Fleet) Blocks(c sched.Cap) bool {
	if c.Lane == nil {
		return f.level(c.Level).full
	}
	return f.parked[c.Lane] != nil
}
