package hostmap

import (
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Feedback is what a host said or did in answer to one request. Give it to
// [Slot.Report]. Package transport does that for every HTTP request.
type Feedback struct {
	Outcome Outcome

	// Pause, if positive, starts nothing for the host during that time, as
	// [Limiter.Pause] does.
	Pause time.Duration

	// Remaining and Reset are a quota: the host accepts only Remaining more
	// requests within Reset. They count only if Reset is positive and Remaining
	// is not negative.
	//
	// Nothing is slowed until the quota runs out. The least Remaining that was
	// reported holds until its Reset has passed, and another request starts only
	// while fewer than that many are unanswered. A slot that is released with no
	// word of the quota counts as one request spent.
	Remaining int
	Reset     time.Duration
}

// Outcome says how a host dealt with a request.
type Outcome int

// The outcomes.
const (
	// NoOutcome says nothing about the host, as when the caller gave up.
	NoOutcome Outcome = iota
	// Served means that the host answered, even if with an error of its own.
	Served
	// Overloaded means that the host turned the request away for having too many.
	Overloaded
	// Unreachable means that no answer came.
	Unreachable
)

// String returns "no outcome", "served", "overloaded" or "unreachable".
func (o Outcome) String() string {
	switch o {
	case NoOutcome:
		return "no outcome"
	case Served:
		return "served"
	case Overloaded:
		return "overloaded"
	case Unreachable:
		return "unreachable"
	}
	return "Outcome(" + strconv.Itoa(int(o)) + ")"
}

// Report tells the limiter what the slot's host said or did, so that it can
// hold back later requests, and tasks too. Call it as soon as the answer begins,
// and before [Slot.Release]: the time since admission counts as the host's
// latency. Only a slot's first Report counts, and none after its Release.
func (s Slot) Report(f Feedback) {
	s.slot.Report(policy.Feedback{Outcome: policy.Outcome(f.Outcome), Pause: f.Pause, Remaining: f.Remaining, Reset: f.Reset})
}
