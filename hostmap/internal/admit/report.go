package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// Report passes the host's feedback to its policies, unless the slot has been released. In
// any report after the first, only Failed counts.
func (s Slot) Report(f policy.Feedback) {
	if s.state == nil {
		return
	}
	l := s.state.limiter
	first := s.claimReport()
	if !first && !f.Failed {
		return
	}
	if !l.needsOutcomes.Load() {
		if !f.Restricts() {
			return
		}
		// From now on, ordinary answers matter too: they end a backoff, or show that the
		// host no longer states a quota.
		l.needsOutcomes.Store(true)
	}
	l.mu.Lock()
	l.catchUpIfLocked(f.Restricts())
	var target Target
	var paused time.Duration
	switch {
	case !s.heldLocked():
		// Release won the race, and the state may already belong to other work.
	case first:
		s.state.outcome = f.Outcome
		r, isRequest := s.state.running.Request.(*activity.Request)
		if isRequest {
			f.AskedWait = r.AskedWait
		}
		target, paused = l.sched.Report(s.state.lane, f, &s.state.record)
		if paused == 0 && l.fleet != nil && f.Restricts() {
			// Each process takes what remains of a quota to be its own, so a quota that is
			// nearly spent pauses the key for the whole fleet.
			target = Target{Name: s.Key()}
			paused = min(f.FleetPause(s.state.others), s.state.lane.Policy().QuotaTrustedFor())
		}
	default:
		s.state.record.Failed = true
	}
	l.dispatchAndUnlock(nil)
	if paused > 0 && l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Pause(target, paused)
	}
}

// claimReport reports whether this is the first Report of the slot's generation. It takes
// no lock, so that a report which nothing needs costs almost nothing.
//
// A Slot that was already released may still win the claim for its own generation, which
// Report finds out under the lock. It can never take the claim of a later generation.
func (s Slot) claimReport() bool {
	for {
		claimed := s.state.reportsClaimed.Load()
		if claimed > s.generation {
			return false
		}
		if s.state.reportsClaimed.CompareAndSwap(claimed, s.generation+1) {
			return true
		}
	}
}
