package policy

import (
	"math"
	"time"
)

// Time is the distance from an epoch of the caller's choice. It is never
// negative, so zero is a time that has come.
type Time = time.Duration

// Never stands for no time at all, and is later than any time.
const Never Time = math.MaxInt64

// After adds without overflow, and never returns Never. d must not be negative.
func After(t Time, d time.Duration) Time {
	return t + min(d, Never-1-t)
}

// times multiplies without overflow. Neither factor may be negative.
func times(n int64, d time.Duration) time.Duration {
	if n > 1 && d > Never/time.Duration(n) {
		return Never
	}
	return time.Duration(n) * d
}

// EarliestAfter returns b if it lies between now and a, and otherwise a.
func EarliestAfter(now, a, b Time) Time {
	if b > now {
		return min(a, b)
	}
	return a
}
