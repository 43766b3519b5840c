package admit

import (
	"sync/atomic"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
)

// A Slot is the right to run one piece of work. It may be copied. The zero Slot
// is none.
type Slot struct {
	state *slot
	use   uint64
}

// A slot is the state behind a Slot. It is reused, so that a start need not
// allocate. Counting its uses keeps a stale Slot from freeing a newer one.
type slot struct {
	limiter        *Limiter      // fixed
	use            uint64        // guarded by limiter.mu
	reportsClaimed atomic.Uint64 // see claimReport

	tenure
}

// A tenure is the part of a slot that belongs to one use.
type tenure struct {
	lane  *lane
	watch *watch // nil unless the observer was told of the admission

	// These are guarded by limiter.mu.
	holder  standstill.RunningSlot
	mark    policy.SlotRecord
	outcome policy.Outcome
	others  int // as in the lease's Answer

	// These are for a task: see aside.go.
	waitingRequests int
	setLeaseAside   func(bool) // may be nil
}

const maxSpareSlots = 256

// startLocked is where every slot begins.
func (l *Limiter) startLocked(ln *lane, cost int, lease func(), from *Requester) Slot {
	var s *slot
	last := len(l.spare) - 1
	if last >= 0 {
		s, l.spare = l.spare[last], l.spare[:last]
	} else {
		s = &slot{limiter: l}
	}
	s.lane, s.holder.Lane, s.holder.Lease = ln, ln, lease
	l.sched.Start(ln, cost, &s.mark)
	l.recordLocked(s, from)
	return Slot{s, s.use}
}

// heldLocked reports whether the slot, which may be the zero one, is yet to be released.
func (s Slot) heldLocked() bool { return s.state != nil && s.state.use == s.use }

// Key returns the key of a slot that is still held.
func (s Slot) Key() string { return s.state.lane.Key() }

// Release is where every slot ends. A second call, from any copy, does nothing.
//
// The order matters. Any feedback is already in force. The lease ends first, or
// the next waiter would find the fleet still full. Then the local slot is freed
// and handed on. The observer comes last, so that it holds up nobody.
//
// heir, if not nil, is offered the first grant that the release makes possible,
// and reports whether it took it. That saves a worker from starting another.
func (s Slot) Release(handoff func(Grant) bool) {
	if s.state == nil {
		return
	}
	l := s.state.limiter
	l.mu.Lock()
	// Copies of a Slot may race to release it. The first to get the lock wins.
	if s.state.use != s.use {
		l.mu.Unlock()
		return
	}
	s.state.use++
	lease := s.state.holder.Lease
	s.state.holder.Lease = nil // so that lending cannot end it too
	if lease == nil {
		l.freeAndUnlock(s.state, handoff)
		return
	}
	ended := l.endLeaseLocked(lease)
	l.freeAndUnlock(s.state, handoff)
	<-ended // or a program that exits now would leave its lease behind
}

// freeAndUnlock is the part of Release that comes after the lease.
func (l *Limiter) freeAndUnlock(s *slot, handoff func(Grant) bool) {
	l.catchUpLocked()
	if l.fleet != nil {
		l.fleet.Finishing(s.lane)
	}
	if s.waitingRequests > 0 { // it has left a request behind on another goroutine
		l.setAsideLocked(s, false)
	}
	l.detector.Finished(&s.holder)
	l.sched.Finish(s.lane, &s.mark)
	w, outcome := s.watch, s.outcome
	s.tenure = tenure{}
	if len(l.spare) < maxSpareSlots {
		l.spare = append(l.spare, s)
	}
	l.dispatchAndUnlock(handoff)
	if w != nil {
		w.released(outcome)
	}
}
