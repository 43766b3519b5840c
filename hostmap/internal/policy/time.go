package policy

import (
	"math"
	"time"
)

// Time is the distance from an epoch of the caller's choice. It is never
// negative, so zero is always now or in the past.
type Time = time.Duration

// Never stands for no time at all, and is later than any time.
const Never Time = math.MaxInt64

// After returns t+d, but stops short of Never in place of overflowing. d must not be negative.
func After(t Time, d time.Duration) Time {
	return t + min(d, Never-1-t)
}

// times returns n*d, or Never if that would overflow. Neither factor may be negative.
func times(n int64, d time.Duration) time.Duration {
	if n > 1 && d > Never/time.Duration(n) {
		return Never
	}
	return time.Duration(n) * d
}

// EarliestAfter returns the earlier of a and b, but ignores b unless it is after now.
func EarliestAfter(now, a, b Time) Time {
	if b > now {
		return min(a, b)
	}
	return a
}

// retention is how long what is known about a host outlasts its last work. A longer time
// saves finding it out again, but keeps more hosts in memory and acts on staler facts.
const retention = 5 * time.Minute

// An expiry tracks when a host has been without work for so long that a policy's state
// is stale.
type expiry struct {
	running  int
	lastWork Time // the last start or finish
}

func (e *expiry) start(now Time)  { e.running, e.lastWork = e.running+1, now }
func (e *expiry) finish(now Time) { e.running, e.lastWork = e.running-1, now }

// deadline returns when the state expires, if nothing runs until then.
func (e *expiry) deadline() Time { return After(e.lastWork, retention) }

// expired reports whether the state is stale. A policy cannot rely on being dropped at
// its deadline, since a rule or another policy may keep the host in memory.
func (e *expiry) expired(now Time) bool { return e.running == 0 && e.deadline() <= now }
