package admit

import "github.com/hostlimit/hostlimit/hostmap/internal/policy"

// Report passes on what the slot's host said, unless the slot has been reported
// on or released.
func (s Slot) Report(f policy.Feedback) {
	if s.state == nil || !s.claimReport() {
		return
	}
	l := s.state.limiter
	if !f.Binding() && l.cfg.Observe == nil && !l.cfg.Sched.Listens() {
		return
	}
	l.mu.Lock()
	l.catchUpIfLocked(f.Binding())
	if s.state.use != s.use { // a Release came first
		l.dispatchAndUnlock(nil)
		return
	}
	s.state.outcome = f.Outcome
	key := s.Key()
	l.sched.Report(s.state.lane, f, &s.state.mark)
	l.dispatchAndUnlock(nil)
	if f.Pause > 0 && l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Pause(key, f.Pause)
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
