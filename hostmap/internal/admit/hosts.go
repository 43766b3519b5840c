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

// changeLocked makes a change that may put the fleet's last no out of date.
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

// Pause starts nothing for a target during d, here or in the fleet.
func (l *Limiter) Pause(t Target, d time.Duration) {
	l.mu.Lock()
	l.catchUpIfLocked(true)
	l.sched.Change(t, func(h *policy.Host, now policy.Time) { h.Pause(now, d) })
	l.dispatchAndUnlock(nil)
	if l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Pause(t, d)
	}
}

// Resume lets a target's work start again. The fleet is told first, or the waiters
// would ask it, and be parked for the rest of its pause.
func (l *Limiter) Resume(t Target) {
	defer func() { // even if the coordinator panics
		l.mu.Lock()
		l.catchUpLocked()
		l.changeLocked(t, func(h *policy.Host, _ policy.Time) { h.Resume() })
		l.dispatchAndUnlock(nil)
	}()
	if l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Resume(t)
	}
}

// resumedElsewhere ends a pause that the fleet no longer has. What this process
// has learned of the host by itself still holds.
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

// Usage returns the totals.
func (l *Limiter) Usage() sched.Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sched.Usage()
}

// Hosts calls visit, under the lock, for each host, or else each group, that is in
// use. The usage's times count from epoch.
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
