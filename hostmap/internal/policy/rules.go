package policy

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/learn"
)

// Config is what applies to a host that has no rule. hostmap.Config documents most of the
// fields. Global and PerHost are positive, and no field is negative.
type Config struct {
	Global, PerHost    int
	Interval           time.Duration
	Burst              int
	MaxPerHost         int
	GiveUpAfter        time.Duration
	MaxPause           time.Duration
	MeasureServiceTime bool // verdicts must estimate how long a slot will be held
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
	serviceTime byLevel[learn.Average] // of all hosts together
	pacedRules  int                    // how many rules and patterns have an interval
}

// NewSettings returns settings with no patterns. Only the caps may change later.
func NewSettings(c Config) Settings {
	s := Settings{Config: c}
	s.plain = !(&Host{settings: &s}).wantsPolicy()
	return s
}

// NeedsClock reports whether the settings or the rules turn on a policy that needs the
// true time of each start.
func (s *Settings) NeedsClock() bool { return !s.plain || s.pacedRules > 0 }

// Plain reports whether a new host for key needs no Host.
func (s *Settings) Plain(key string) bool { return s.plain && s.patterns.match(key) == Rule{} }

// AllowPlain is Allow for a host that has no Host.
func (s *Settings) AllowPlain(lane LaneState) Verdict {
	v := Verdict{Limit: s.PerHost, Starts: s.PerHost}
	v.allowOnly(lane.RoomUnder(v.Limit), Wait{Reason: HostFull})
	return v
}

// countPacedRules keeps pacedRules up to date when r replaces old.
func (s *Settings) countPacedRules(old, r Rule) {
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
	h.settings.countPacedRules(old, r)
	h.ownRule = r != Rule{}
	if h.ownRule {
		h.applyRule(now, r)
	}
	h.Rematch(now, key)
}

// Rematch gives a host with no rule of its own the rule of its best pattern.
func (h *Host) Rematch(now Time, key string) {
	if !h.ownRule {
		h.applyRule(now, h.settings.patterns.match(key))
	}
}

// applyRule puts r in force, and tells the policies if that is a change.
func (h *Host) applyRule(now Time, r Rule) {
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

// patterns has the rules that each apply to all subdomains of a domain.
type patterns struct {
	byDomain map[string]Rule
	longest  int // the length of the longest domain so far, which bounds the work of a match
}

// SetPattern replaces the rule for the subdomains of domain, and reports whether
// that changed anything. If so, the caller must Rematch each such subdomain.
func (s *Settings) SetPattern(domain string, r Rule) (changed bool) {
	p := &s.patterns
	old := p.byDomain[domain]
	s.countPacedRules(old, r)
	if r == (Rule{}) {
		delete(p.byDomain, domain)
		return old != r
	}
	if p.byDomain == nil {
		p.byDomain = map[string]Rule{}
	}
	p.byDomain[domain], p.longest = r, max(p.longest, len(domain))
	return old != r
}

// match returns the rule of the longest domain that key is a subdomain of, or the zero Rule.
func (p *patterns) match(key string) Rule {
	if len(p.byDomain) == 0 {
		return Rule{}
	}
	name := hostName(key)
	for i := max(len(name)-p.longest, 2); i < len(name); i++ {
		if name[i-1] != '.' {
			continue
		}
		r, found := p.byDomain[name[i:]]
		if found {
			return r
		}
	}
	return Rule{}
}

// IsSubdomain reports whether key is that of a subdomain of domain.
func IsSubdomain(key, domain string) bool {
	rest, found := strings.CutSuffix(hostName(key), domain)
	return found && len(rest) > 1 && rest[len(rest)-1] == '.'
}

// hostName returns a key without its port or a final dot, or "" for a key that is no host name,
// such as a whole URL.
func hostName(key string) string {
	name, port, _ := strings.Cut(key, ":")
	if strings.Trim(port, "0123456789") != "" || strings.ContainsAny(name, "/@ ") {
		return ""
	}
	return strings.TrimSuffix(name, ".")
}
