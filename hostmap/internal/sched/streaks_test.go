package sched_test

import (
	"math"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// This is the model's account of GiveUpAfter and FinishSoonest.

// A streak lists when a host failed, in a row. After the third, only probes count.
type streak []policy.Time

func (m *model) streak(key string) streak {
	if len(m.streaks[key]) == 0 {
		return nil
	}
	busy := count(m.running, func(it item) bool { return it.place == place{0, key} }) > 0
	if !busy && m.now-m.lastWork[key] >= 5*time.Minute {
		return nil
	}
	return m.streaks[key]
}

func (m *model) down(key string) bool { return len(m.streak(key)) >= 3 }

// breakerRoom returns how many starts the host's failures allow.
func (m *model) breakerRoom(p place) int {
	o := m.streak(p.key)
	if len(o) == 0 {
		return math.MaxInt
	}
	if len(o) < 3 {
		silent := count(m.running, func(it item) bool { return it.place == place{0, p.key} && !it.reported })
		if p.level > 0 && len(o)+silent >= 3 && m.now < o[len(o)-1]+time.Second {
			return 0
		}
		return math.MaxInt
	}
	if m.probes(at(p)) > 0 || m.inGap(p.key) {
		return 0
	}
	return 1
}

func (m *model) isProbe(it item) bool { return m.down(it.key) && it.since > m.streak(it.key)[2] }

// probes counts the matching probes that are under way.
func (m *model) probes(match func(item) bool) int {
	return count(m.running, func(it item) bool { return match(it) && m.isProbe(it) && !it.reported })
}

func (m *model) inGap(key string) bool { return m.now < m.nextProbe(key) }

func (m *model) nextProbe(key string) policy.Time {
	o, gap := m.streak(key), time.Second
	for _, failed := range o[3:] {
		gap = min(2*gap, max(10*time.Second, (failed-o[2])/10), time.Minute)
	}
	return max(o[len(o)-1], m.lastProbe[key]) + gap
}

func (m *model) refuses(it item) bool {
	if m.pausedTooLong(it.key) {
		return true
	}
	o, patient := m.streak(it.key), m.wasLive[it.key] || m.limit(it.key) == 1 && count(m.waiting, at(it.place)) > 3
	if len(o) < 3 || m.now-o[2] < m.cfg.GiveUpAfter || patient && len(o) < 3+5 && m.now-o[2] < 5*time.Minute {
		return false
	}
	if m.now-o[2] < time.Minute && m.lastTask[it.key] <= o[2] {
		task := func(r item) bool { return r.key == it.key && r.level > 0 }
		long := count(m.waiting, at(it.place)) > 3
		if m.probes(task) > 0 || it.level > 0 && long || it.level == 0 && len(o) == 3 && (long || count(m.running, task) > 0) {
			return false
		}
	}
	return m.inGap(it.key) || it.level == 0 && m.probes(at(it.place)) > 0
}

func (m *model) noteOutcome(it item, o policy.Outcome) {
	switch {
	case !m.isProbe(it):
	case it.level == 0:
		m.lastProbe[it.key] = m.now
	case m.lastProbe[it.key] >= it.since:
		m.lastTask[it.key] = it.since
	}
	switch {
	case m.cfg.GiveUpAfter == 0 || o == policy.NoOutcome:
	case o != policy.Unreachable:
		delete(m.streaks, it.key)
		m.answered[it.key] = m.now + 30*time.Second
	case m.isProbe(it) || !m.down(it.key):
		if !m.down(it.key) {
			m.wasLive[it.key] = len(m.streaks[it.key]) > 0 && m.wasLive[it.key] || it.since < m.answered[it.key]
		}
		m.streaks[it.key] = append(m.streaks[it.key], m.now)
	}
}

// probe returns the waiter that was taken in place of best, the first in line for a
// host that is down. Any of the same place will do that costs no more, except under a
// cap of one.
func (m *model) probe(best item, ticket, index int) item {
	if m.limit(best.key) == 1 || best.group != "" && m.limit(best.group) == 1 || m.levelLimit(best.level) == 1 {
		return best
	}
	for _, it := range m.waiting {
		if it.place == best.place && it.ticket == ticket && it.index == index && max(it.cost, 1) <= max(best.cost, 1) {
			return it
		}
	}
	return best
}

// backlog is exact for a place that has been measured, or is to be. Any other is
// ranked by the mean of all hosts as it stood at the place's last event. The model
// does not follow that, and so lets such a place win only if it was chosen.
func (m *model) backlog(p place) int64 {
	waiting, times := count(m.waiting, at(p)), m.serviceTimes[p]
	switch {
	case len(times) > 0:
	case count(m.running, at(p)) == 0 && waiting > m.limit(p.key):
		return math.MaxInt64
	case p == m.chosen:
		return math.MaxInt64 - 1
	default:
		return 0
	}
	var mean time.Duration
	for i, d := range times {
		mean += (d - mean) / time.Duration(min(i+1, 16))
	}
	cost, priority := 0, math.MinInt
	for _, it := range m.waiting {
		if it.place == p && it.priority > priority {
			cost, priority = it.cost, it.priority
		}
	}
	each := max(float64(mean)/float64(min(m.limit(p.key), m.levelLimit(p.level))), float64(m.interval(p.key))*float64(max(cost, 1)), 1)
	return int64(min(float64(waiting)*each, math.MaxInt64/2))
}

// refuse withdraws what the scheduler refuses, which must be what the model does.
func (x *script) refuse() {
	for t, _ := x.s.NextRefusal(); t != nil; t, _ = x.s.NextRefusal() {
		if p := (place{t.Lane().Level(), t.Lane().Key()}); !x.m.refuses(item{place: p}) {
			x.Fatalf("%v was refused", p)
		}
		x.withdrawTicket(t.Owner.(int))
		x.refusals++
	}
	if n := count(x.m.waiting, x.m.refuses); n > 0 {
		x.Fatalf("%d more should have been refused", n)
	}
	x.m.forget()
}

// request makes failures common enough to bring hosts down.
func (x *script) request() {
	x.enqueue(0, []string{x.key()})
	x.dispatch()
	x.answer()
	x.m.forget()
	x.dispatch()
	x.report()
}

// leap advances by about the gap between probes, or now and then by enough to forget a streak.
func (x *script) leap() {
	x.advanceBy(time.Duration(1+x.rng.IntN(4)) * []time.Duration{time.Second / 2, time.Second, 100 * time.Second}[x.rng.IntN(11)/5])
}
