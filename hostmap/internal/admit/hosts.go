package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// SetRule replaces the rule for a target.
func (l *Limiter) SetRule(t Target, r policy.Rule) {
	l.mu.Lock()
	l.catchUpIfLocked(r.Interval > 0)
	l.changeLocked(t, func(h *policy.Host, now policy.Time) { h.SetRule(now, t.Name, r) })
	l.dispatchAndUnlock(nil)
}

// SetPattern replaces the rule for the subdomains of domain.
func (l *Limiter) SetPattern(domain string, r policy.Rule) {
	l.mu.Lock()
	l.catchUpIfLocked(r.Interval > 0)
	for _, key := range l.sched.SetPattern(domain, r) {
		l.changeLocked(Target{Name: key}, func(h *policy.Host, now policy.Time) { h.Rematch(now, key) })
	}
	l.dispatchAndUnlock(nil)
}

// changeLocked changes a target's policies, and tells the fleet, because the coordinator's
// last denial for the target may no longer apply.
func (l *Limiter) changeLocked(t Target, change func(*policy.Host, policy.Time)) {
	l.sched.Change(t, change)
	if l.fleet != nil {
		l.fleet.Changed(t)
	}
}

// Refund gives n tokens back to key's buckets.
func (l *Limiter) Refund(key string, n int) {
	l.mu.Lock()
	l.catchUpLocked()
	l.sched.Change(Target{Name: key}, func(h *policy.Host, now policy.Time) { h.Refund(now, n) })
	l.dispatchAndUnlock(nil)
}

// SetLimits changes each cap for which it is given a positive number.
func (l *Limiter) SetLimits(global, perHost int) {
	l.mu.Lock()
	l.catchUpLocked()
	l.sched.SetLimits(global, perHost)
	l.dispatchAndUnlock(nil)
}

// Pause blocks all starts for a target during d, both in this process and in the fleet.
func (l *Limiter) Pause(t Target, d time.Duration) {
	l.mu.Lock()
	l.catchUpIfLocked(true)
	l.sched.Change(t, func(h *policy.Host, now policy.Time) { h.Pause(now, d) })
	l.dispatchAndUnlock(nil)
	if l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Pause(t, d)
	}
}

// Resume lets a target's work start again. The coordinator is told first. Otherwise the
// waiters would ask it for leases, be denied, and be parked for the rest of its pause.
func (l *Limiter) Resume(t Target) {
	// The local change is deferred so that it is made even if the coordinator panics.
	defer func() {
		l.mu.Lock()
		l.catchUpLocked()
		l.changeLocked(t, func(h *policy.Host, _ policy.Time) { h.Resume() })
		l.dispatchAndUnlock(nil)
	}()
	if l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Resume(t)
	}
}

// resumedElsewhere is called by the coordinator when another process has ended a pause.
// Unlike Resume, it ends only the pause, and keeps what this process has learned about the
// host.
func (l *Limiter) resumedElsewhere(t Target) {
	l.mu.Lock()
	l.catchUpLocked()
	l.changeLocked(t, func(h *policy.Host, _ policy.Time) { h.Unpause() })
	l.dispatchAndUnlock(nil)
}

// TaskLimit returns the global cap of each level of tasks.
func (l *Limiter) TaskLimit() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sched.LevelLimit(1)
}

// Usage returns how much work runs and waits in all.
func (l *Limiter) Usage() sched.Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sched.Usage()
}

// Hosts calls visit, under the lock, for each host that is in use, or for each group if
// groups is set. The times in a Usage count from epoch.
func (l *Limiter) Hosts(groups bool, visit func(key string, u sched.Usage, epoch time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.sched.Now()
	if l.sched.NeedsClock() {
		now = l.clock.now(now)
	}
	usages := l.sched.Hosts(now)
	if groups {
		usages = l.sched.Groups(now)
	}
	for key, u := range usages {
		if !groups && u.Requests.Waiting+u.Tasks.Waiting > 0 {
			u.Wait = l.orFleet(u.Wait)
		}
		visit(key, u, l.clock.epoch)
	}
}
