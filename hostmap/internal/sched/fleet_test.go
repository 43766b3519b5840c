package sched_test

import (
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// An ask is an open one, and how the model stood when it was made.
type ask struct {
	*fleet.Ask[int]
	at    policy.Time
	freed int
}

func (m *model) outdate(p place) {
	delete(m.parked, p)
	m.outdated[p] = true
}

// answer ends one of the open asks, which may have taken any time.
func (x *script) answer() {
	if len(x.asks) == 0 {
		return
	}
	i := x.rng.IntN(len(x.asks))
	a, m := x.asks[i], x.m
	x.asks = slices.Delete(x.asks, i, i+1)
	p, retryIn := place{a.Level, a.Key}, x.ticks(7)-2*tick
	lv, due := &m.levels[p.level], m.now+max(retryIn, tick)
	atOnce := max(min(m.levelRoom(p.level)/m.asked[p], lv.maxAsking), 1)
	lv.maxAsking = min(lv.maxAsking+1, maxAsking)
	delete(m.asked, p)

	switch x.rng.IntN(6) {
	case 0, 1: // refused asks may take half of the level's time
		lv.askedUntil = max(lv.askedUntil, a.at) + 2*(m.now-a.at)/time.Duration(atOnce)
		if !m.outdated[p] {
			m.parked[p] = max(due, lv.askedUntil)
		}
		x.fleet.Denied(a.Ask, fleet.Denial{RetryIn: retryIn})
	case 2:
		lv.parkedUntil, lv.maxAsking = 0, 1
		if lv.freed == a.freed {
			lv.parkedUntil = due
		}
		x.fleet.Denied(a.Ask, fleet.Denial{RetryIn: retryIn, FleetFull: true})
	default:
		it, want := m.best(at(p))
		want = want && (a.Interval == 0 || it.cost <= max(a.Cost, 1)) && m.hostOpen(p) && m.levelRoom(p.level) > 0
		if got := x.fleet.Granted(a.Ask); got != want {
			x.Fatalf("Granted(%v) = %v", p, got)
		}
		if want {
			x.start(a.Lane, it)
			x.fleet.Left(a.Lane, a.Level)
		}
	}
}
