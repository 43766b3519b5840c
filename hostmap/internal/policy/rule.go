package policy

import (
	"cmp"
	"math"
	"time"
)

// Config holds what applies to a host that has no rule. The first two are
// positive, and no field is negative.
type Config struct {
	Global, PerHost    int
	Interval           time.Duration
	Burst              int
	MaxPerHost         int
	GiveUpAfter        time.Duration
	MaxPause           time.Duration
	MeasureServiceTime bool
}

// NeedsOutcomes reports whether the outcomes of requests matter.
func (c *Config) NeedsOutcomes() bool { return c.MaxPerHost > 0 || c.GiveUpAfter > 0 }

// A Rule overrides the Config for some hosts. No field is negative, and a zero
// one inherits.
type Rule struct {
	Limit    int
	Interval time.Duration
	Burst    int
}

// Settings are what all the hosts of one limiter share.
type Settings struct {
	Config
	plain       bool // a host with no rule needs no policy
	patterns    patterns
	serviceTime byLevel[mean] // of all hosts together
	pacedRules  int           // rules and patterns that have an interval
}

// NewSettings returns settings with no patterns. Only the caps may change later.
func NewSettings(c Config) Settings {
	s := Settings{Config: c}
	s.plain = !(&Host{settings: &s}).wantsPolicy()
	return s
}

// NeedsClock reports whether any start has to be told the true time.
func (s *Settings) NeedsClock() bool { return !s.plain || s.pacedRules > 0 }

// Plain reports whether a new host for key needs no Host.
func (s *Settings) Plain(key string) bool { return s.plain && s.patterns.match(key) == Rule{} }

// AllowPlain is Allow for a host that has no Host.
func (s *Settings) AllowPlain(d LaneState) Verdict {
	v := Verdict{Limit: s.PerHost, Starts: s.PerHost}
	v.allowOnly(d.RoomUnder(v.Limit), Wait{Reason: HostFull})
	return v
}

// Init makes h the host for key, with no history.
func (h *Host) Init(s *Settings, key string) {
	*h = Host{settings: s, rule: s.patterns.match(key)}
	h.attachConfigured()
}

func (s *Settings) replaceRule(old, r Rule) {
	if old.Interval > 0 {
		s.pacedRules--
	}
	if r.Interval > 0 {
		s.pacedRules++
	}
}

// SetRule replaces the host's own rule. The zero Rule deletes it.
func (h *Host) SetRule(now Time, key string, r Rule) {
	var old Rule
	if h.ownRule {
		old = h.rule
	}
	h.settings.replaceRule(old, r)
	h.ownRule = r != Rule{}
	if h.ownRule {
		h.follow(now, r)
	}
	h.Rematch(now, key)
}

// Rematch gives a host with no rule of its own the rule of its best pattern.
func (h *Host) Rematch(now Time, key string) {
	if !h.ownRule {
		h.follow(now, h.settings.patterns.match(key))
	}
}

func (h *Host) follow(now Time, r Rule) {
	if r == h.rule {
		return
	}
	old := *h
	h.rule = r
	for _, p := range h.policies {
		p.ruleChanged(h, &old, now)
	}
	h.attachConfigured()
}

// Rule returns the rule in force.
func (h *Host) Rule() Rule { return h.rule }

// Interval returns the time in which each of the host's levels earns a token.
func (h *Host) Interval() time.Duration { return cmp.Or(h.rule.Interval, h.settings.Interval) }

// Burst returns how many tokens each level can save up.
func (h *Host) Burst() int { return cmp.Or(h.rule.Burst, h.settings.Burst, 1) }

// Limits returns the rule in force, with the defaults filled in. Zero is no limit.
func (h *Host) Limits() Rule {
	r := Rule{Limit: h.limit(), Interval: h.Interval(), Burst: cmp.Or(h.rule.Burst, h.settings.Burst)}
	if r.Limit == math.MaxInt {
		r.Limit = 0
	}
	return r
}

// limit returns the cap that the policies start from, and may lower.
func (h *Host) limit() int { return cmp.Or(h.rule.Limit, h.settings.MaxPerHost, h.settings.PerHost) }
