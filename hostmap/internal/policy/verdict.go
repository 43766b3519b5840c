package policy

import (
	"errors"
	"time"
)

// MaxCommonLevel is the deepest level that most programs use: requests, tasks,
// and one nesting. What is kept for deeper ones is dropped as soon as it can be.
const MaxCommonLevel = 2

// byLevel has one value for each common level, and one that all deeper levels share.
type byLevel[T any] [MaxCommonLevel + 2]T

func (b *byLevel[T]) at(level int) *T { return &b[min(level, len(b)-1)] }

// A LaneState describes a lane, and the start on it that is being decided or recorded.
type LaneState struct {
	Level   int // 0 for requests, and higher for tasks
	Running int
	Waiting int
	Cost    int // of the start; less than 1 means that none was given
	Lent    int // how many of the running slots the start may borrow
}

// RoomUnder returns how many more may start under a cap of limit. Borrowed slots can at
// most double the cap.
func (l LaneState) RoomUnder(limit int) int { return limit - l.Running + min(l.Lent, limit) }

// A Verdict is what a host allows one lane.
type Verdict struct {
	Limit         int   // the host's cap
	Starts        int   // how many more may start, once NotBefore has come
	NotBefore     Time  // nothing may start before this
	Refuse        error // if not nil, why the work must be refused
	DependsOnCost bool  // another cost might get another verdict
	Status

	// QueuePosition says which waiter starts next. Zero means the first in the usual order.
	// Any other value is a fraction of the way from the oldest waiter to the newest.
	QueuePosition float64

	// These are set only under Config.MeasureServiceTime.
	ServiceTime time.Duration // how long a slot is likely to be held
	Measured    bool          // ServiceTime comes from this host's slots, not from all hosts'
}

// Room returns how many may start now.
func (v Verdict) Room(now Time) int {
	if v.NotBefore > now {
		return 0
	}
	return v.Starts
}

// waitUntil allows no start before t. A policy blocks work only through this and
// allowOnly, so every wait has a reason.
func (v *Verdict) waitUntil(now Time, r Reason, t Time) {
	if t > now {
		v.NotBefore = max(v.NotBefore, t)
		v.noteWait(Wait{r, t})
	}
}

// allowOnly allows at most n more starts. If that is none, w says why.
func (v *Verdict) allowOnly(n int, w Wait) {
	v.Starts = min(v.Starts, n)
	if n <= 0 {
		v.noteWait(w)
	}
}

// noteWait keeps the longer of w and the verdict's wait. The higher Reason wins a tie, so
// that the result does not depend on which policy was attached first.
func (v *Verdict) noteWait(w Wait) {
	if w.Reason > v.Reason {
		v.Wait = w.Longer(v.Wait)
	} else {
		v.Wait = v.Longer(w)
	}
}

// Status is the part of a verdict that is shown to the user.
type Status struct {
	Wait
	PausedUntil Time // zero unless the host is paused
	SpentUntil  Time // zero unless a quota has too little left
	Down        bool
	Interval    time.Duration // the one that is set, or a longer gap that was learned
}

// blockedUntil returns when both the pause and the wait for a spent quota will be over.
func (s Status) blockedUntil() Time { return max(s.PausedUntil, s.SpentUntil) }

// Condition names the state that blocks all of the host's work, or returns "".
func (s Status) Condition() string {
	switch {
	case s.Down:
		return "down"
	case s.SpentUntil > 0:
		return "out of quota"
	case s.PausedUntil > 0:
		return "paused"
	}
	return ""
}

// A Reason says why work waits.
type Reason int

// The reasons. A Host never gives GlobalFull, HeldByGroup or HeldByFleet, which come
// from the packages that use it.
const (
	NoReason Reason = iota
	HostFull
	GlobalFull
	Paced
	Paused
	OutOfQuota
	HostDown
	HeldByGroup
	HeldByFleet
)

// A Wait says why work waits, and until when. Until is zero if that is not known.
type Wait struct {
	Reason Reason
	Until  Time
}

// Longer returns other if w is no wait or other is known to last longer, and otherwise w.
func (w Wait) Longer(other Wait) Wait {
	if w.Reason == NoReason || other.Until > w.Until {
		return other
	}
	return w
}

var (
	// ErrNotAdmitted matches every refusal.
	ErrNotAdmitted = errors.New("hostmap: not admitted")

	// ErrHostDown is the cause of refusals under GiveUpAfter.
	ErrHostDown error = Cause("no request has reached the host for longer than GiveUpAfter")

	// errLongWait is the cause of refusals under MaxPause.
	errLongWait error = Cause("the wait would be longer than MaxPause")
)

// A Cause is an error that says why work was refused. It also matches ErrNotAdmitted.
type Cause string

// Error returns the cause's text.
func (c Cause) Error() string { return string(c) }

// Unwrap returns ErrNotAdmitted.
func (Cause) Unwrap() error { return ErrNotAdmitted }
