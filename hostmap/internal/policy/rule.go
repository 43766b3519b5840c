package policy

import (
	"cmp"
	"time"
)

// Config holds what applies to a host that has no rule. PerHost is positive,
// and no field is negative.
type Config struct {
	PerHost  int
	Interval time.Duration
}

// A Rule overrides the Config for one host. No field is negative, and a zero
// one inherits.
type Rule struct {
	Limit    int
	Interval time.Duration
}

// Settings are what all the hosts of one limiter share.
type Settings struct {
	Config
	pacedRules int // rules that have an interval
}

// Timed reports whether any start has to be told the true time.
func (s *Settings) Timed() bool { return s.Interval > 0 || s.pacedRules > 0 }

// Plain reports whether a new host needs no Host.
func (s *Settings) Plain() bool { return s.Interval == 0 }

// NewHost returns a host with no history.
func (s *Settings) NewHost() Host { return Host{settings: s} }

// Plain reports whether PerHost is all there is to know about the host, for as
// long as nothing is changed.
func (h *Host) Plain() bool {
	return len(h.policies) == 0 && h.rule == Rule{} && h.settings.Plain()
}

// Pinned reports whether the host must be remembered even with nothing due.
func (h *Host) Pinned() bool { return h.rule != Rule{} }

// Forget makes a host that is not in use act as a new one would.
func (h *Host) Forget() {
	clear(h.policies)
	h.policies = h.policies[:0]
}

// SetRule replaces the host's rule.
func (h *Host) SetRule(r Rule) {
	if h.rule.Interval > 0 {
		h.settings.pacedRules--
	}
	if r.Interval > 0 {
		h.settings.pacedRules++
	}
	h.rule = r
}

// Rule returns the host's rule.
func (h *Host) Rule() Rule { return h.rule }

// Interval returns the least time between two starts on one level.
func (h *Host) Interval() time.Duration { return cmp.Or(h.rule.Interval, h.settings.Interval) }

func (h *Host) limit() int { return cmp.Or(h.rule.Limit, h.settings.PerHost) }
