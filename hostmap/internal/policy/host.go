// Package policy says what one host allows now. It has no lock, clock or
// goroutine: each call is given the time.
//
// The scheduler talks only to a [Host]. It asks for a [Verdict], and tells the Host of
// each slot's start, feedback and end. The Host passes both on to the policies that are
// attached to it:
//
//   - pause.go: a pause, and the exponential backoff that picks its length
//   - pace.go: a token bucket, for Interval and Burst
//   - quota.go, quota_requests.go, quota_costs.go: the quotas that a server states
//   - breaker.go: a circuit breaker, for GiveUpAfter
//   - learned.go: the cap that package learn finds, for MaxPerHost
//   - silence.go: a cap of one for a host that has stopped answering
//   - servicetime.go, notices.go: observers that restrict nothing
//
// A host that none of these applies to is called plain. It needs no Host, and so costs nothing.
package policy

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A policy is one reason to delay or refuse a host's work. It is attached to a Host
// by its row in configured, or when it first has something to remember.
type policy interface {
	// restrict returns v, or something stricter. It must change no state.
	restrict(h *Host, now Time, lane LaneState, v Verdict) Verdict

	// nextCheck returns a time after now at which the host must be looked at again,
	// whether or not work waits. Any earlier time means that the policy has
	// nothing left to remember.
	nextCheck(h *Host, now Time) Time

	// These are called for a slot's start, its feedback if it has any, and its end. A
	// policy that was attached late may miss the first of them.
	started(h *Host, now Time, lane LaneState, slot *SlotRecord)
	reported(h *Host, now Time, r Report, slot *SlotRecord)
	finished(h *Host, now Time, lane LaneState, slot *SlotRecord)

	// ruleChanged is called when the host has a new rule. old is a copy of the host
	// from before the change.
	ruleChanged(h, old *Host, now Time)

	// resumed is called when the user wants the host to be used again.
	resumed()
}

// noopPolicy is embedded in a policy, to supply the methods that it does not need.
type noopPolicy struct{}

func (noopPolicy) nextCheck(*Host, Time) Time                   { return 0 }
func (noopPolicy) started(*Host, Time, LaneState, *SlotRecord)  {}
func (noopPolicy) reported(*Host, Time, Report, *SlotRecord)    {}
func (noopPolicy) finished(*Host, Time, LaneState, *SlotRecord) {}
func (noopPolicy) ruleChanged(_, _ *Host, _ Time)               {}
func (noopPolicy) resumed()                                     {}

// A configurable is a policy that a setting or a rule turns on.
type configurable struct {
	wanted func(*Host) bool
	attach func(*Host)
}

// configured decides both which policies a host begins with, and whether a
// limiter's hosts need any.
var configured = []configurable{
	{func(h *Host) bool { return h.Interval() > 0 }, func(h *Host) { attach[pace](h) }},
	{func(h *Host) bool { return h.settings.MaxPerHost > 0 }, func(h *Host) { attach[learnedCap](h) }},
	{func(h *Host) bool { return h.settings.GiveUpAfter > 0 }, func(h *Host) { attach[breaker](h) }},
	{func(h *Host) bool { return h.settings.MeasureServiceTime }, func(h *Host) { attach[serviceTime](h) }},
}

// A Host has the rule and the policies of one key, for all levels.
type Host struct {
	settings *Settings
	rule     Rule   // the one in force: its own, or else a pattern's
	ownRule  bool   // the rule was set for this very key
	starts   uint32 // how many slots have started; may wrap
	policies []policy
}

// Init makes h the host for key, with no history.
func (h *Host) Init(s *Settings, key string) {
	*h = Host{settings: s, rule: s.patterns.match(key)}
	h.attachConfigured()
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

// attachConfigured adds the policies that the settings and the rule call for.
func (h *Host) attachConfigured() {
	for _, c := range configured {
		if c.wanted(h) {
			c.attach(h)
		}
	}
}

// wantsPolicy reports whether attachConfigured has anything to attach.
func (h *Host) wantsPolicy() bool {
	return slices.ContainsFunc(configured, func(c configurable) bool { return c.wanted(h) })
}

// Allow returns what the lane may do now. It changes nothing.
func (h *Host) Allow(now Time, lane LaneState) Verdict {
	v := Verdict{Limit: h.limit(), Starts: math.MaxInt, Status: Status{Interval: h.Interval()}}
	for _, p := range h.policies {
		v = p.restrict(h, now, lane, v)
	}
	v.allowOnly(lane.RoomUnder(v.Limit), Wait{Reason: HostFull})
	if h.settings.MaxPause > 0 && v.blockedUntil()-now > h.settings.MaxPause {
		v.Refuse = cmp.Or(v.Refuse, errLongWait)
	}
	return v
}

// Start tells the policies that a slot has started. lane.Running already includes it.
func (h *Host) Start(now Time, lane LaneState, slot *SlotRecord) {
	h.starts++
	slot.start, slot.seq, slot.load = now, h.starts, lane.Running
	if lane.Level == 0 && lane.Cost > 0 {
		attach[costQuota](h)
	}
	for _, p := range h.policies {
		p.started(h, now, lane, slot)
	}
}

// Report tells the policies how the host dealt with one request. It returns the length of
// the pause that this causes. If that is for the WholeGroup, the caller must apply it.
func (h *Host) Report(now Time, r Report, slot *SlotRecord) (paused time.Duration) {
	requests, costs := r.requests(), r.costs()
	// A spent quota explains a rejection, but its reset may be very short. So a run of
	// such rejections must still back off.
	requestsSpent := requests.given() && requests.remaining == 0
	costsSpent := costs.given() && costs.remaining < max(slot.cost, 1)
	if r.Outcome == Overloaded && r.Pause <= 0 && (requestsSpent || costsSpent) {
		r.Pause, r.BackOff = firstPauseUnderQuota, true
	}
	slot.reported, slot.outcome = true, r.Outcome
	paused = r.Pause
	if paused > 0 && r.BackOff {
		paused = h.backOff(now, r.Feedback, slot)
	}
	if paused > 0 && !r.WholeGroup {
		h.Pause(now, paused)
	}
	if requests.given() {
		attach[requestQuota](h)
	}
	if costs.given() {
		attach[costQuota](h)
	}
	for _, p := range h.policies {
		p.reported(h, now, r, slot)
	}
	return paused
}

// Finish tells the policies that a slot has ended. lane.Running no longer includes it.
func (h *Host) Finish(now Time, lane LaneState, slot *SlotRecord) {
	for _, p := range h.policies {
		p.finished(h, now, lane, slot)
	}
}

// Resume ends the host's pause, backoff and silence, forgets its quotas, and closes its
// breaker. An interval and a learned cap still apply.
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

// Pinned reports whether the host must be remembered even if NextCheck returns Never.
func (h *Host) Pinned() bool { return h.ownRule }

// Reset makes a host that is not in use act as a new one would. It reports
// whether such a host needs no Host at all.
func (h *Host) Reset() (plain bool) {
	h.policies = slices.Delete(h.policies, 0, len(h.policies))
	h.attachConfigured()
	return h.rule == Rule{} && h.settings.plain
}
