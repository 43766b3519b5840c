package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Clock is the source of time. Only tests use another than SystemClock.
type Clock interface {
	// Now returns the time since some fixed moment.
	Now() time.Duration
	// AfterFunc is time.AfterFunc, and returns the timer's Stop.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// SystemClock is package time, and so a fake clock inside a synctest bubble.
type SystemClock struct{}

var processStart = time.Now()

// Now implements Clock.
func (SystemClock) Now() time.Duration { return time.Since(processStart) }

// AfterFunc implements Clock.
func (SystemClock) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }

// Timestamp returns a reading to measure a wait from. It reads the clock only if a
// wait can matter: to the observer, or in a coordinator's outage.
func (l *Limiter) Timestamp() time.Duration {
	if l.cfg.Observe == nil && l.cfg.Coordinator == nil {
		return 0
	}
	return l.cfg.Clock.Now()
}

// A clock gives the scheduler its time, and wakes it for its next alarm.
type clock struct {
	source Clock
	epoch  time.Time     // the scheduler's time zero; set at the first reading
	offset time.Duration // the source's reading at the epoch
	read   bool          // during this event; if not, no alarm has changed

	stop func() bool // of the timer, or nil; a timer is never reused, since it belongs to its bubble
	due  policy.Time
}

// now returns the time, which is not before last.
func (c *clock) now(last policy.Time) policy.Time {
	reading := c.source.Now()
	// Only a fake clock runs backwards, when a limiter moves to another bubble.
	if c.epoch.IsZero() || reading-c.offset < last {
		c.epoch, c.offset = time.Now().Add(-last), reading-last
	}
	return reading - c.offset
}

// catchUpLocked begins an event, if anything depends on the time. It may let go
// of the lock for a moment, so what was read before it cannot be trusted.
func (l *Limiter) catchUpLocked() { l.catchUpIfLocked(false) }

// catchUpIfLocked is for an event that may itself make the time matter.
func (l *Limiter) catchUpIfLocked(timed bool) {
	if timed || l.fleet != nil || l.detector.NeedsClock() || l.sched.NeedsClock() {
		l.readClockLocked()
	}
}

// readClockLocked moves the time on. The event races with the timer, which may
// be late, so waiters whose time has come are started before the event counts.
func (l *Limiter) readClockLocked() {
	l.sched.Advance(l.clock.now(l.sched.Now()))
	l.clock.read = true
	if l.backlog || !l.overdueLocked() { // a backlog's goroutine rings the alarms too
		return
	}
	l.sched.FireAlarms(step)
	if l.fleet != nil {
		l.fleet.FireAlarms(step)
	}
	if l.journal != nil {
		l.journal.FireAlarms()
	}
	if l.detector.NextAlarm() <= l.sched.Now() {
		l.lookLocked()
	}
	if l.sched.Dirty() {
		l.dispatchAndUnlock(nil)
		l.mu.Lock()
		l.clock.read = true
	}
}

func (l *Limiter) overdueLocked() bool { return l.nextAlarmLocked() <= l.sched.Now() }

func (l *Limiter) nextAlarmLocked() policy.Time {
	first := min(l.sched.NextAlarm(), l.detector.NextAlarm())
	if l.fleet != nil {
		first = min(first, l.fleet.NextAlarm())
	}
	if l.journal != nil {
		first = min(first, l.journal.NextAlarm())
	}
	return first
}

// setTimerLocked keeps one timer for the next alarm. It runs even if nothing
// waits, so that a host whose times have passed is forgotten.
func (l *Limiter) setTimerLocked() {
	c := &l.clock
	if !c.read {
		return
	}
	c.read = false
	due := l.nextAlarmLocked()
	if due <= l.sched.Now() { // left to the backlog's goroutine
		due = policy.Never
	}
	if c.stop != nil && c.due != due {
		c.stop()
		c.stop = nil
	}
	if c.stop == nil && due != policy.Never {
		c.stop, c.due = c.source.AfterFunc(due-l.sched.Now(), l.wake), due
	}
}

// wake is the timer's event. It may come after the timer was stopped, and then
// finds nothing to do.
func (l *Limiter) wake() {
	l.mu.Lock()
	l.catchUpLocked()
	l.dispatchAndUnlock(nil)
}
