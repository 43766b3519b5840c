package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// SetRule replaces the rule for key.
func (l *Limiter) SetRule(key string, r policy.Rule) {
	l.mu.Lock()
	if r.Interval > 0 { // the time may not have mattered until now
		l.catchUpAlwaysLocked()
	} else {
		l.catchUpLocked()
	}
	l.sched.Change(key, func(h *policy.Host, _ policy.Time) { h.SetRule(r) })
	if l.fleet != nil {
		for ln := range l.sched.Lanes(key) {
			l.fleet.Unpark(ln)
		}
	}
	l.dispatchAndUnlock(nil)
}

// Pause starts nothing for key during d, here or in the fleet.
func (l *Limiter) Pause(key string, d time.Duration) {
	l.mu.Lock()
	l.catchUpAlwaysLocked()
	l.sched.Change(key, func(h *policy.Host, now policy.Time) { h.Pause(now, d) })
	l.dispatchAndUnlock(nil)
	if l.cfg.Coordinator != nil {
		l.cfg.Coordinator.Pause(key, d)
	}
}

// Usage returns the totals.
func (l *Limiter) Usage() sched.Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sched.Usage()
}

// Hosts calls visit, under the lock, for each host that is in use. The usage's
// times count from epoch.
func (l *Limiter) Hosts(visit func(key string, u sched.Usage, epoch time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.sched.Now()
	if l.sched.Timed() {
		now = l.clock.now(now)
	}
	for key, u := range l.sched.Hosts(now) {
		visit(key, u, l.clock.epoch)
	}
}
