package hostmap

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A clock gives the scheduler its time, and wakes it for its next alarm.
type clock struct {
	epoch time.Time // set at the first reading, which may be in a synctest bubble
	now   sched.Time
	timer *time.Timer // never reused, since a timer belongs to its bubble
	due   sched.Time
	read  bool // since the lock was taken; if not, no alarm has changed
}

// advanceLocked reads the clock, and starts the waiters whose time has come
// before any newcomer is looked at.
func (l *Limiter) advanceLocked() {
	c := &l.clock
	if c.epoch.IsZero() {
		c.epoch = time.Now()
	}
	if now := time.Since(c.epoch); now >= c.now {
		c.now = now
	} else { // only a fake clock runs backwards
		c.epoch = time.Now().Add(-c.now)
	}
	c.read = true
	l.sched.Advance(c.now)
	l.dispatchLocked(nil)
}

// setAlarmLocked keeps one timer for the scheduler's next alarm. It runs even
// if nothing waits, so that an expired pause or interval is forgotten.
func (l *Limiter) setAlarmLocked() {
	c, due := &l.clock, l.sched.NextAlarm()
	c.read = false
	if c.timer != nil && c.due != due {
		c.timer.Stop()
		c.timer = nil
	}
	if c.timer == nil && due != sched.Never {
		c.timer, c.due = time.AfterFunc(due-c.now, l.wake), due
	}
}

func (l *Limiter) wake() {
	l.lock()
	l.unlock()
}
