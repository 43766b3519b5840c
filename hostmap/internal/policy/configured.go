package policy

import "slices"

// A configurable is a policy that a setting or a rule turns on.
type configurable struct {
	wanted func(*Host) bool
	attach func(*Host)
}

// configured decides both which policies a host begins with, and whether a
// limiter's hosts need any.
var configured = []configurable{
	{func(h *Host) bool { return h.Interval() > 0 }, func(h *Host) { attach[pace](h) }},
	{func(h *Host) bool { return h.settings.MaxPerHost > 0 }, func(h *Host) { attach[learner](h) }},
	{func(h *Host) bool { return h.settings.GiveUpAfter > 0 }, func(h *Host) { attach[breaker](h) }},
	{func(h *Host) bool { return h.settings.MeasureServiceTime }, func(h *Host) { attach[serviceTime](h) }},
}

// attachConfigured is called when a host is made, forgotten or given another rule.
func (h *Host) attachConfigured() {
	for _, c := range configured {
		if c.wanted(h) {
			c.attach(h)
		}
	}
}

func (h *Host) wantsPolicy() bool {
	return slices.ContainsFunc(configured, func(c configurable) bool { return c.wanted(h) })
}
