package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Clock is the source of time. It is SystemClock, except in tests.
type Clock interface {
	// Now returns the time since some fixed moment.
	Now() time.Duration
	// AfterFunc is time.AfterFunc, and returns the timer's Stop.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// SystemClock reads package time, so inside a synctest bubble it follows the fake clock.
type SystemClock struct{}

var processStart = time.Now()

// Now implements Clock.
func (SystemClock) Now() time.Duration { return time.Since(processStart) }

// AfterFunc implements Clock.
func (SystemClock) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }

// Timestamp returns a reading to measure a wait from. Only the observer and a
// coordinator's outage need such a measure, so without either it returns zero and does not
// read the clock.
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

	// read says that the current event has read the clock. An event that has not cannot
	// have changed an alarm, so it leaves the timer alone.
	read bool

	// stop stops the timer, and is nil if none is set. A timer is never reused, because it
	// belongs to the synctest bubble in which it was made.
	stop func() bool
	due  policy.Time // when the timer fires
}

// now returns the scheduler's time, which is never before last.
func (c *clock) now(last policy.Time) policy.Time {
	reading := c.source.Now()
	// The source runs backwards only when a limiter moves to another synctest bubble. The
	// epoch then moves too, so that time goes on from last.
	if c.epoch.IsZero() || reading-c.offset < last {
		c.epoch = time.Now().Add(-last)
		c.offset = reading - last
	}
	return reading - c.offset
}

// catchUpLocked begins an event: it brings the scheduler's time up to date, if anything
// depends on the time. It may release the lock for a moment, so state that was read before
// the call may be stale after it.
func (l *Limiter) catchUpLocked() { l.catchUpIfLocked(false) }

// catchUpIfLocked is catchUpLocked for an event that may be the first to need the time,
// such as a pause. If needsTime is set, it always reads the clock.
func (l *Limiter) catchUpIfLocked(needsTime bool) {
	if needsTime || l.fleet != nil || l.detector.NeedsClock() || l.sched.NeedsClock() {
		l.readClockLocked()
	}
}

// readClockLocked advances the scheduler's time, and fires the alarms that are due. The
// event races with the timer, which may be late. So the waiters whose time has come are
// started here, before the event itself can take their slots.
func (l *Limiter) readClockLocked() {
	l.sched.Advance(l.clock.now(l.sched.Now()))
	l.clock.read = true
	// If a dispatch is pending, its goroutine fires the alarms.
	if l.dispatchPending || !l.overdueLocked() {
		return
	}
	l.sched.FireAlarms(stepSize)
	if l.fleet != nil {
		l.fleet.FireAlarms(stepSize)
	}
	if l.journal != nil {
		l.journal.FireAlarms()
	}
	if l.detector.NextAlarm() <= l.sched.Now() {
		l.scanLocked()
	}
	if l.sched.Dirty() {
		l.dispatchAndUnlock(nil)
		l.mu.Lock()
		l.clock.read = true
	}
}

func (l *Limiter) overdueLocked() bool { return l.nextAlarmLocked() <= l.sched.Now() }

// nextAlarmLocked returns the earliest alarm of all the limiter's parts, or policy.Never.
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
	// An alarm that is already due is left to the pending dispatch, which then sets the
	// timer.
	if due <= l.sched.Now() {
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
