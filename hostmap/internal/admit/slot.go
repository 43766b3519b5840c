package admit

import (
	"sync/atomic"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
)

// A Slot is the right to run one piece of work. It may be copied. The zero Slot stands for
// no slot.
type Slot struct {
	state      *slotState
	generation uint64 // equals the state's until the slot is released
}

// A slotState is the state behind a Slot. It is reused, so that a start need not allocate.
// Each release begins a new generation, which keeps a stale Slot from freeing the state's
// next user.
type slotState struct {
	limiter        *Limiter      // fixed
	generation     uint64        // guarded by limiter.mu
	reportsClaimed atomic.Uint64 // one more than the last generation that was reported

	slotUse
}

// A slotUse is the part of a slotState that is cleared at each release.
type slotUse struct {
	lane        *lane
	observation *observation // nil unless the observer was told of the admission

	// These are guarded by limiter.mu.
	running standstill.RunningSlot
	record  policy.SlotRecord
	outcome policy.Outcome
	others  int // Reply.Others of the slot's lease

	// These are for setting a task aside, and are also guarded by limiter.mu.
	waitingRequests int        // the queued requests that keep the task set aside
	setLeaseAside   func(bool) // Reply.SetAside of the slot's lease; may be nil
}

// maxSpareSlots bounds the slot states that are kept for reuse. More would save
// allocations when very many slots end together, but an idle limiter would keep their
// memory.
const maxSpareSlots = 256

// startLocked makes a slot on the lane. Every slot begins here. lease ends the
// coordinator's lease, and is nil if there is none.
func (l *Limiter) startLocked(ln *lane, cost int, lease func(), from *Requester) Slot {
	var s *slotState
	last := len(l.spare) - 1
	if last >= 0 {
		s, l.spare = l.spare[last], l.spare[:last]
	} else {
		s = &slotState{limiter: l}
	}
	s.lane = ln
	s.running.Lane, s.running.Lease = ln, lease
	l.sched.Start(ln, cost, &s.record)
	l.trackLocked(s, from)
	return Slot{s, s.generation}
}

// heldLocked reports whether the slot has not been released yet. It is false for the zero
// Slot.
func (s Slot) heldLocked() bool { return s.state != nil && s.state.generation == s.generation }

// Key returns the key of a slot that is still held.
func (s Slot) Key() string { return s.state.lane.Key() }

// Release frees the slot. Every slot ends here. A second call, from any copy, does
// nothing.
//
// The sequence matters. Any feedback is already in force. The end of the lease is queued
// first, or the next waiter would find the fleet still full. Then the local slot is freed,
// and the next work starts. The observer comes last, so that it delays nobody.
//
// handoff, if not nil, is offered the first grant that the release makes possible, and
// reports whether it took it. That lets a worker run the next task without starting
// another goroutine.
func (s Slot) Release(handoff func(Grant) bool) {
	if s.state == nil {
		return
	}
	l := s.state.limiter
	l.mu.Lock()
	// Copies of a Slot may race to release it. The first to get the lock wins.
	if !s.heldLocked() {
		l.mu.Unlock()
		return
	}
	s.state.generation++
	lease := s.state.running.Lease
	// freeAndUnlock may scan for standstills, which must not end the lease a second time
	// by lending the slot.
	s.state.running.Lease = nil
	if lease == nil {
		l.freeAndUnlock(s.state, handoff)
		return
	}
	ended := l.endLeaseLocked(lease)
	l.freeAndUnlock(s.state, handoff)
	// Wait until the coordinator has been told, or a program that exits now would leave
	// its lease behind.
	<-ended
}

// freeAndUnlock is the local part of Release. It frees the slot, starts the next work, and
// then tells the observer.
func (l *Limiter) freeAndUnlock(s *slotState, handoff func(Grant) bool) {
	l.catchUpLocked()
	if l.fleet != nil {
		l.fleet.Finishing(s.lane)
	}
	// A task can return while it is set aside, if it left a request waiting on another
	// goroutine.
	if s.waitingRequests > 0 {
		l.setAsideLocked(s, false)
	}
	l.detector.Finished(&s.running)
	l.sched.Finish(s.lane, &s.record)
	observed, outcome := s.observation, s.outcome
	s.slotUse = slotUse{}
	if len(l.spare) < maxSpareSlots {
		l.spare = append(l.spare, s)
	}
	l.dispatchAndUnlock(handoff)
	if observed != nil {
		observed.released(outcome)
	}
}
