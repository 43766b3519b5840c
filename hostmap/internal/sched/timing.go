package sched

import (
	"math"
	"time"
)

// Time is the distance from an epoch of the caller's choice. It is never
// negative, so zero is a time that has come.
type Time = time.Duration

// Never is later than any time that comes.
const Never Time = math.MaxInt64

// After adds without overflow. d must not be negative.
func After(t Time, d time.Duration) Time {
	return t + min(d, Never-t)
}

// A Rule overrides the Config for one host. No field is negative, and a zero
// one inherits.
type Rule struct {
	Limit    int
	Interval time.Duration
}

// Rule returns the rule of the lane's host.
func (l *Lane[W]) Rule() Rule { return l.host.rule }

// Timed reports whether the next event needs an Advance before it. A pause, a
// parking and a rule with an interval need one in any case.
func (s *Scheduler[W]) Timed() bool {
	return s.cfg.Interval > 0 || s.pacedRules > 0 || len(s.alarms) > 0
}

// Advance moves the time forward to now.
func (s *Scheduler[W]) Advance(now Time) {
	s.now = now
	for len(s.alarms) > 0 && Time(s.alarms[0].rank.seq) <= now {
		s.updateHost(s.alarms[0].of)
	}
}

// NextAlarm returns the first time at which Advance has work to do, or Never.
func (s *Scheduler[W]) NextAlarm() Time {
	next := Never
	if len(s.alarms) > 0 {
		next = Time(s.alarms[0].rank.seq)
	}
	for _, lv := range s.levels {
		if lv.parkedUntil > s.now {
			next = min(next, lv.parkedUntil)
		}
	}
	return next
}

// SetRule replaces the rule for key. A parking was decided under the old rule,
// so it ends.
func (s *Scheduler[W]) SetRule(key string, r Rule) {
	h := s.hosts.get(key)
	if h.rule.Interval > 0 {
		s.pacedRules--
	}
	if r.Interval > 0 {
		s.pacedRules++
	}
	h.rule = r
	for l := range h.lanes {
		l.parkedUntil = 0
	}
	s.updateHost(h)
}

// Pause starts nothing for key, on any level, for at least d.
func (s *Scheduler[W]) Pause(key string, d time.Duration) {
	h := s.hosts.get(key)
	h.pausedUntil = max(h.pausedUntil, After(s.now, d))
	s.updateHost(h)
}

func (s *Scheduler[W]) limit(h *host[W]) int {
	if h.rule.Limit > 0 {
		return h.rule.Limit
	}
	return s.cfg.PerHost
}

func (s *Scheduler[W]) interval(h *host[W]) time.Duration {
	if h.rule.Interval > 0 {
		return h.rule.Interval
	}
	return s.cfg.Interval
}

func (s *Scheduler[W]) notBefore(l *Lane[W]) Time {
	t := max(l.host.pausedUntil, l.parkedUntil)
	if l.paced {
		t = max(t, After(l.lastStart, s.interval(l.host)))
	}
	return t
}

// updateHost restores the invariants after a change to all lanes of a host.
func (s *Scheduler[W]) updateHost(h *host[W]) {
	for l := range h.lanes {
		s.rank(l)
	}
	s.review(h)
}

// review sets the host's alarm, and retires the host if nothing needs it.
func (s *Scheduler[W]) review(h *host[W]) {
	next := h.pausedUntil
	for l := range h.lanes {
		if t := s.notBefore(l); t > s.now && (t < next || next <= s.now) {
			next = t
		}
	}
	if next > s.now {
		s.alarms.set(&h.alarm, rank{seq: int64(next)})
		return
	}
	s.alarms.remove(&h.alarm)
	if !h.inUse() {
		s.hosts.retire(h)
	}
}
