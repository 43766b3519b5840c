// Package policy says what one host allows now. It has no lock, clock or
// goroutine: each call is given the time.
//
// A [Host] is the seam. The scheduler asks it questions and tells it of events,
// and it passes both on to the policies that are attached to it. Each policy is
// one file. A host that nothing applies to has no Host, and so costs nothing.
package policy

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A policy is one reason to hold a host's work back. It is attached to a Host
// by its row in configured, or when it first has something to remember.
type policy interface {
	// restrict returns v, or something stricter. It changes nothing.
	restrict(h *Host, now Time, d LaneState, v Verdict) Verdict

	// nextCheck returns a time after now at which the host must be looked at again,
	// whether or not work waits. Any earlier time means that the policy has
	// nothing left to remember.
	nextCheck(h *Host, now Time) Time

	// These are told of a slot's start, its feedback if it has any, and its end.
	started(h *Host, now Time, d LaneState, m *SlotRecord)
	reported(h *Host, now Time, r Report, m *SlotRecord)
	finished(h *Host, now Time, d LaneState, m *SlotRecord)

	// ruleChanged is told that the host, which was as old is, has another rule.
	ruleChanged(h, old *Host, now Time)

	// resumed is told that the user wants the host to be used again.
	resumed()
}

// noopPolicy is embedded in a policy for the events that it does not care about.
type noopPolicy struct{}

func (noopPolicy) started(*Host, Time, LaneState, *SlotRecord)  {}
func (noopPolicy) reported(*Host, Time, Report, *SlotRecord)    {}
func (noopPolicy) finished(*Host, Time, LaneState, *SlotRecord) {}
func (noopPolicy) ruleChanged(_, _ *Host, _ Time)               {}
func (noopPolicy) resumed()                                     {}

// A Host holds the rule and the policies of one key, for all levels.
type Host struct {
	settings *Settings
	rule     Rule // the one in force: its own, or else a pattern's
	ownRule  bool
	starts   uint32 // may wrap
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

// Allow returns what the lane may do now. It changes nothing.
func (h *Host) Allow(now Time, d LaneState) Verdict {
	v := Verdict{Limit: h.limit(), Starts: math.MaxInt, Status: Status{Interval: h.Interval()}}
	for _, p := range h.policies {
		v = p.restrict(h, now, d, v)
	}
	v.allowOnly(d.RoomUnder(v.Limit), Wait{Reason: HostFull})
	if h.settings.MaxPause > 0 && v.shutUntil()-now > h.settings.MaxPause {
		v.Refuse = cmp.Or(v.Refuse, errLongWait)
	}
	return v
}

// Start tells the policies of a start, which d already counts.
func (h *Host) Start(now Time, d LaneState, m *SlotRecord) {
	h.starts++
	m.at, m.number, m.load = now, h.starts, d.Running
	if d.Level == 0 && d.Cost > 0 {
		attach[costQuota](h)
	}
	for _, p := range h.policies {
		p.started(h, now, d, m)
	}
}

// Report tells the policies what the host said to one slot of level 0. It returns
// the pause that this has caused. One for the WholeGroup is left to the caller.
func (h *Host) Report(now Time, r Report, m *SlotRecord) (paused time.Duration) {
	// A quota that explains a rejection may have a short reset. A run of them must still back off.
	spent := r.requests().given() && r.Remaining == 0 || r.costs().given() && r.CostRemaining < max(m.cost, 1)
	if r.Outcome == Overloaded && r.Pause <= 0 && spent {
		r.Pause, r.BackOff = firstPauseUnderQuota, true
	}
	m.reported, m.outcome, paused = true, r.Outcome, r.Pause
	if paused > 0 && r.BackOff {
		paused = h.backOff(now, r.Feedback, m)
	}
	if paused > 0 && !r.WholeGroup {
		h.Pause(now, paused)
	}
	if r.requests().given() {
		attach[requestQuota](h)
	}
	if r.costs().given() {
		attach[costQuota](h)
	}
	for _, p := range h.policies {
		p.reported(h, now, r, m)
	}
	return paused
}

// Finish tells the policies of a slot's end, which d already counts.
func (h *Host) Finish(now Time, d LaneState, m *SlotRecord) {
	for _, p := range h.policies {
		p.finished(h, now, d, m)
	}
}

// Resume ends the waits that the host asked for, or that were set for it.
func (h *Host) Resume() {
	for _, p := range h.policies {
		p.resumed()
	}
}

// NextCheck returns when the host must next be looked at, or Never. Until it returns
// Never, the host must be remembered.
func (h *Host) NextCheck(now Time) Time {
	first := Never
	for _, p := range h.policies {
		first = EarliestAfter(now, first, p.nextCheck(h, now))
	}
	return first
}

// Pinned reports whether the host must be remembered even with nothing due.
func (h *Host) Pinned() bool { return h.ownRule }

// Reset makes a host that is not in use act as a new one would. It reports
// whether such a host needs no Host at all.
func (h *Host) Reset() (plain bool) {
	h.policies = slices.Delete(h.policies, 0, len(h.policies))
	h.attachConfigured()
	return h.rule == Rule{} && h.settings.plain
}
