// Package policy says what one host allows now. It has no lock, clock or
// goroutine: each call is given the time.
//
// A [Host] is the seam. The scheduler asks it questions and tells it of events,
// and it passes both on to the policies that are attached to it. Each policy is
// one file. A host that nothing applies to has no Host, and so costs nothing.
package policy

import "math"

// LastUsualLevel is the deepest level that most programs use: requests, tasks,
// and one nesting. What is kept for deeper ones is dropped as soon as it can be.
const LastUsualLevel = 2

// A Lane describes the work of one host on one level.
type Lane struct {
	Level   int
	Running int
}

// A Verdict is what a host allows one lane.
type Verdict struct {
	Limit     int  // the host's cap
	Starts    int  // how many more may start, time permitting
	NotBefore Time // no start before this
	Status
}

// Status is what a host's policies show to the user.
type Status struct {
	PausedUntil Time // zero unless the host is paused
}

// Room returns how many may start at once.
func (v Verdict) Room(now Time) int {
	if v.NotBefore > now {
		return 0
	}
	return v.Starts
}

// A policy is one reason to hold a host's work back. It attaches itself to a
// Host when it first has something to remember.
type policy interface {
	// restrict returns v, or something stricter.
	restrict(h *Host, now Time, l Lane, v Verdict) Verdict

	// started is told of each start, which l already counts.
	started(h *Host, now Time, l Lane)

	// due returns a time after now at which the host must be looked at again,
	// whether or not work waits. Any earlier time means that the policy has
	// nothing left to remember.
	due(h *Host, now Time) Time
}

// deaf is embedded in a policy for the events that it does not care about.
type deaf struct{}

func (deaf) started(*Host, Time, Lane) {}

// A Host holds the rule and the policies of one key, for all levels.
type Host struct {
	settings *Settings
	rule     Rule
	policies []policy
}

// attach returns the host's policy of type T, and adds it if need be.
func attach[T any, P interface {
	*T
	policy
}](h *Host) P {
	for _, p := range h.policies {
		found, ok := p.(P)
		if ok {
			return found
		}
	}
	added := P(new(T))
	h.policies = append(h.policies, added)
	return added
}

// Allow returns what the lane may do now.
func (h *Host) Allow(now Time, l Lane) Verdict {
	v := Verdict{Limit: h.limit(), Starts: math.MaxInt}
	if h.Interval() > 0 {
		v.Starts = 1
	}
	for _, p := range h.policies {
		v = p.restrict(h, now, l, v)
	}
	v.Starts = min(v.Starts, v.Limit-l.Running)
	return v
}

// Start tells the policies of a start, which l already counts.
func (h *Host) Start(now Time, l Lane) {
	if h.Interval() > 0 {
		attach[pace](h)
	}
	for _, p := range h.policies {
		p.started(h, now, l)
	}
}

// Due returns when the host must next be looked at, or Never. Until it returns
// Never, the host must be remembered.
func (h *Host) Due(now Time) Time {
	first := Never
	for _, p := range h.policies {
		first = Sooner(now, first, p.due(h, now))
	}
	return first
}
