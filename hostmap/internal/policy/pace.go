package policy

import "slices"

// A pace keeps the host's interval between the starts of each level.
//
// It stores the starts, and not the times at which the next may come, so that a
// new interval counts from the last paced start.
type pace struct {
	last []start
}

type start struct {
	level int
	at    Time
}

func (p *pace) restrict(h *Host, _ Time, l Lane, v Verdict) Verdict {
	for _, s := range p.last {
		if s.level == l.Level {
			v.NotBefore = max(v.NotBefore, After(s.at, h.Interval()))
		}
	}
	return v
}

func (p *pace) started(h *Host, now Time, l Lane) {
	// Nested levels come and go, and must not slow the host down for good.
	p.last = slices.DeleteFunc(p.last, func(s start) bool {
		return s.level == l.Level || s.level > LastUsualLevel && After(s.at, h.Interval()) <= now
	})
	if h.Interval() > 0 {
		p.last = append(p.last, start{l.Level, now})
	}
}

func (p *pace) due(h *Host, _ Time) (last Time) {
	for _, s := range p.last {
		last = max(last, After(s.at, h.Interval()))
	}
	return last
}
