package policy

import "time"

// MaxCommonLevel is the deepest level that most programs use: requests, tasks,
// and one nesting. What is kept for deeper ones is dropped as soon as it can be.
const MaxCommonLevel = 2

// A LaneState is what a policy is told of one lane.
type LaneState struct {
	Level   int
	Running int
	Waiting int
	Cost    int // of the start in question; less than 1 counts as 1
	Lent    int // of the running slots, those that the start in question may borrow
}

// RoomUnder returns how many more a cap lets start. Loans can at most double it.
func (d LaneState) RoomUnder(limit int) int { return limit - d.Running + min(d.Lent, limit) }

// A Verdict is what a host allows one lane.
type Verdict struct {
	Limit         int   // the host's cap
	Starts        int   // how many more may start, time permitting
	NotBefore     Time  // no start before this
	Refuse        error // if not nil, why the work must be refused
	DependsOnCost bool  // another cost would get another verdict
	Status

	// QueuePosition says which waiter starts next: 0 for the best, and otherwise a share
	// of the way from the oldest to the newest.
	QueuePosition float64

	// These are set only under MeasureHolding.
	ServiceTime time.Duration // how long a slot is likely to be kept
	Measured    bool          // that comes from this lane's own slots
}

// Room returns how many may start at once.
func (v Verdict) Room(now Time) int {
	if v.NotBefore > now {
		return 0
	}
	return v.Starts
}

// Status is what a host's policies show to the user.
type Status struct {
	Wait
	PausedUntil Time // zero unless the host is paused
	SpentUntil  Time // zero unless a quota has too little left
	Down        bool
	Interval    time.Duration // the one that is set, or a longer gap that was learned
}

func (s Status) shutUntil() Time { return max(s.PausedUntil, s.SpentUntil) }

// Condition names what keeps the host shut, or is "".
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
