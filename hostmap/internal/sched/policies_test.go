package sched_test

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// This is the model's account of what one host allows.

func (m *model) rule(key string) policy.Rule {
	best, longest := m.rules[key], 0
	if best != (policy.Rule{}) || isGroup(key) {
		return best
	}
	name, _, _ := strings.Cut(key, ":")
	for domain, r := range m.patterns {
		if strings.HasSuffix(name, "."+domain) && len(domain) > longest && r != (policy.Rule{}) {
			best, longest = r, len(domain)
		}
	}
	return best
}

func (m *model) defaults(key string) policy.Rule {
	if isGroup(key) {
		return m.cfg.GroupRule
	}
	return policy.Rule{Limit: m.cfg.PerHost, Interval: m.cfg.Interval, Burst: m.cfg.Burst}
}

// limit is zero for a group that has no cap.
func (m *model) limit(key string) int { return cmp.Or(m.rule(key).Limit, m.defaults(key).Limit) }

func (m *model) interval(key string) time.Duration {
	return cmp.Or(m.rule(key).Interval, m.defaults(key).Interval)
}

func (m *model) burst(key string) int { return cmp.Or(m.rule(key).Burst, m.defaults(key).Burst, 1) }

func (m *model) unanswered(p place) int {
	return count(m.running, func(it item) bool { return it.place == p && !it.reportedQuota })
}

// changeRules keeps each bucket's tokens through a change.
func (m *model) changeRules(change func()) {
	type before struct {
		rule     policy.Rule
		burst    int
		interval time.Duration
		now      bucket
	}
	was := map[place]before{}
	for p := range m.buckets {
		was[p] = before{m.rule(p.key), m.burst(p.key), m.interval(p.key), m.bucket(p)}
	}
	change()
	for p, b := range m.buckets {
		switch old := was[p]; {
		case old.rule == m.rule(p.key) || b.owed == 0:
		case old.now.owed == 0:
			m.buckets[p] = bucket{1, b.from + time.Duration(b.owed-1)*old.interval}
		default:
			m.buckets[p] = bucket{max(m.burst(p.key)-(old.burst-old.now.owed), 0), old.now.from}
		}
	}
}

// room returns how many of a cost could start at once.
func (m *model) room(p place, cost int) int { return m.roomFor(p, cost, false) }

func (m *model) roomFor(p place, cost int, borrower bool) int {
	room := m.ownRoom(p, cost, borrower)
	if group := m.groups[p.key]; group != "" {
		room = min(room, m.ownRoom(place{p.level, group}, 1, borrower))
	}
	return room
}

// ownRoom leaves out a key's group.
func (m *model) ownRoom(p place, cost int, borrower bool) int {
	if m.paused[p.key] > m.now {
		return 0
	}
	limit := cmp.Or(m.limit(p.key), math.MaxInt)
	room := min(limit-count(m.running, at(p))+m.loans(p, limit, borrower), m.breakerRoom(p))
	if m.interval(p.key) > 0 {
		burst := m.burst(p.key)
		room = min(room, (burst-m.bucket(p).owed)/min(max(cost, 1), burst))
	}
	return min(room, m.quotaRoom(p))
}

func (m *model) quotaRoom(p place) int {
	w, unanswered := m.window(p.key), m.unanswered(p)
	if w.size == 0 {
		return math.MaxInt
	}
	if p.level > 0 {
		unanswered = min(unanswered, m.tasksSinceReport[p.key], w.size-1)
	}
	return w.left - unanswered
}

// A bucket is short of owed tokens, and has been earning the next one since from.
type bucket struct {
	owed int
	from policy.Time
}

func (m *model) bucket(p place) bucket {
	b := m.buckets[p]
	for b.owed > 0 && m.now-b.from >= m.interval(p.key) {
		b = bucket{b.owed - 1, b.from + m.interval(p.key)}
	}
	if b.owed == 0 {
		b.from = m.now
	}
	return b
}

func (m *model) spend(it item) {
	m.tasksSinceReport[it.key] += min(it.level, 1)
	b := m.bucket(it.place)
	b.owed += max(it.cost, 1)
	if m.buckets[it.place] = b; m.interval(it.key) == 0 {
		delete(m.buckets, it.place)
	}
}

// A window is the quota that was last reported for a key.
type window struct {
	left, size, stated int
	reset              policy.Time
	starts             int // the script's, when that report came
}

// window returns the zero value if none is known. A window is whole after its reset.
func (m *model) window(key string) window {
	w := m.windows[key]
	switch {
	case w.size == 0 || m.now >= w.reset+30*time.Second:
		return window{}
	case m.now >= w.reset:
		w.left = w.size
	}
	return w
}

// noteWindow applies the quota that a request's response reported.
func (m *model) noteWindow(it item, remaining int, reset time.Duration) {
	w := m.window(it.key)
	later, left := remaining <= w.left, w.reset-m.now
	if reset/2 > left || left/2 > reset { // it is from another window
		later = reset > left
	}
	if w.size > 0 && it.start <= w.starts && !later {
		return
	}
	if m.now >= w.reset {
		w.size = 0
	}
	m.windows[it.key] = window{remaining, max(w.size, remaining+1), remaining, m.now + reset, m.starts}
}

func (m *model) ended(it item) {
	if !it.reported {
		m.noteOutcome(it, policy.NoOutcome)
	}
	w := m.window(it.key)
	if it.level > 0 || it.reportedQuota || w.size == 0 {
		return
	}
	w.left = max(w.left-1, 0)
	m.windows[it.key] = w
	if it.since >= w.reset || it.answered && w.left == 0 && w.stated > 0 {
		delete(m.windows, it.key)
	}
}

// These are the scripts' events that change it.

func (x *script) rule() policy.Rule {
	if x.rng.IntN(2) == 0 {
		return policy.Rule{}
	}
	return policy.Rule{Limit: x.rng.IntN(5), Interval: time.Duration(x.rng.IntN(2)) * x.duration(), Burst: x.rng.IntN(4)}
}

// change makes a change that puts the fleet's last reply out of date.
func (x *script) change(key string, change func(*policy.Host)) {
	x.s.Change(sched.Target{Name: key}, func(h *policy.Host, _ policy.Time) { change(h) })
	if x.fleet != nil {
		x.fleet.Changed(sched.Target{Name: key})
	}
	for level := range levels {
		x.m.outdate(place{level, key})
	}
}

func (x *script) setRule() {
	key, r := x.key(), x.rule()
	x.m.changeRules(func() { x.m.rules[key] = r })
	x.change(key, func(h *policy.Host) { h.SetRule(x.m.now, key, r) })
}

func (x *script) setPattern() {
	domain, r := []string{"org", "x.org"}[x.rng.IntN(2)], x.rule()
	x.m.changeRules(func() { x.m.patterns[domain] = r })
	for _, key := range x.s.SetPattern(domain, r) {
		x.change(key, func(h *policy.Host) { h.Rematch(x.m.now, key) })
	}
}

func (x *script) setLimits() {
	global, perHost := x.rng.IntN(9), x.rng.IntN(4)
	x.m.cfg.Global, x.m.cfg.PerHost = cmp.Or(global, x.m.cfg.Global), cmp.Or(perHost, x.m.cfg.PerHost)
	x.s.SetLimits(global, perHost)
}

func (x *script) pause() {
	key, d := x.key(), x.duration()
	x.m.paused[key] = max(x.m.paused[key], policy.After(x.m.now, d))
	x.s.Change(sched.Target{Name: key}, func(h *policy.Host, now policy.Time) { h.Pause(now, d) })
}

func (x *script) refund() {
	key, n := x.key(), x.rng.IntN(8)-2
	for level := 0; level < levels && x.m.interval(key) > 0; level++ {
		p := place{level, key}
		if _, stored := x.m.buckets[p]; stored || n < 0 {
			b := x.m.bucket(p)
			x.m.buckets[p] = bucket{max(b.owed-n, 0), b.from}
		}
	}
	x.s.Change(sched.Target{Name: key}, func(h *policy.Host, now policy.Time) { h.Refund(now, n) })
}

func (x *script) resume() {
	key := x.key()
	delete(x.m.paused, key)
	delete(x.m.windows, key)
	delete(x.m.streaks, key)
	x.change(key, (*policy.Host).Resume)
}

func (x *script) report() {
	i := slices.IndexFunc(x.m.running, func(it item) bool { return it.level == 0 && !it.reported })
	if i < 0 {
		return
	}
	it := &x.m.running[i]
	f := policy.Feedback{Pause: x.ticks(8) - 6*tick, Remaining: x.rng.IntN(5) - 1, Reset: x.ticks(30) - 5*tick}
	if f.Outcome = policy.Unreachable; x.rng.IntN(4) == 0 {
		f.Outcome = policy.Outcome(x.rng.IntN(3))
	}
	if f.Outcome == policy.Overloaded { // the model has no backoff
		f.Reset = 0
	}
	x.m.noteOutcome(*it, f.Outcome)
	it.answered = f.Outcome != policy.NoOutcome
	it.reported, it.reportedQuota = true, f.Reset > 0 && f.Remaining >= 0
	paused := it.key
	if x.m.groups != nil && x.rng.IntN(2) == 0 {
		f.WholeGroup, paused = true, cmp.Or(it.group, it.key)
	}
	x.m.paused[paused] = max(x.m.paused[paused], x.m.now+f.Pause)
	if it.reportedQuota {
		x.m.tasksSinceReport[it.key] = x.m.unanswered(it.place)
		x.m.noteWindow(*it, f.Remaining, f.Reset)
	}
	x.s.Report(x.s.Lane(0, it.key), f, it.record)
}
