package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// Report passes on what the slot's host said, unless the slot has been released.
// Of a second report, only Failed counts.
func (s Slot) Report(f policy.Feedback) {
	if s.state == nil {
		return
	}
	l, first := s.state.limiter, s.claimReport()
	if !first && !f.Failed || !f.Restricts() && !l.listens.Load() {
		return
	}
	if (f.BackOff || f.Restricts()) && !l.listens.Load() {
		l.listens.Store(true) // for the answers that end a backoff, or state no quota
	}
	l.mu.Lock()
	l.catchUpIfLocked(f.Restricts())
	var target Target
	var paused time.Duration
	switch {
	case s.state.use != s.use: // a Release came first
	case first:
		s.state.outcome = f.Outcome
		r, isRequest := s.state.holder.Request.(*activity.Request)
		if isRequest {
			f.AskedWait = r.AskedWait
		}
		target, paused = l.sched.Report(s.state.lane, f, &s.state.mark)
		if paused == 0 && l.fleet != nil && f.Restricts() {
			target, paused = Target{Name: s.Key()}, min(f.FleetPause(s.state.others), s.state.lane.Policy().QuotaTrustedFor())
		}
	default:
		s.state.mark.Failed = true
	}
	l.dispatchAndUnlock(nil)
	if paused > 0 && l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Pause(target, paused)
	}
}

// claimReport lets one Report through for each use of a slot, without the lock,
// so that a report that nothing needs costs next to nothing. A stale Slot may
// get through, but cannot take the claim of a later use.
func (s Slot) claimReport() bool {
	for {
		claimed := s.state.reportsClaimed.Load()
		if claimed > s.use {
			return false
		}
		if s.state.reportsClaimed.CompareAndSwap(claimed, s.use+1) {
			return true
		}
	}
}
