package sched

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// A script feeds the same random events to a scheduler and to the model.
type script struct {
	*testing.T
	rng      *rand.Rand
	s        *Scheduler[int]
	m        *model
	keys     []string
	tickets  []*Ticket[int]
	features bool // priorities, rules, pauses and time
	fleet    bool // each start is reserved first
	starts   int
}

func TestMatchesPlainScan(t *testing.T) {
	for _, mode := range []string{"caps", "features", "fleet"} {
		t.Run(mode, func(t *testing.T) {
			starts := 0
			for seed := range uint64(100) {
				t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { starts += runScript(t, mode, seed) })
			}
			if starts < 3000 {
				t.Errorf("only %d starts: the scripts prove little", starts)
			}
		})
	}
}

func runScript(t *testing.T, mode string, seed uint64) (starts int) {
	rng := rand.New(rand.NewPCG(seed, 1))
	x := &script{T: t, rng: rng, features: mode != "caps", fleet: mode == "fleet"}
	cfg := Config{Global: 1 + rng.IntN(8), PerHost: 1 + rng.IntN(3)}
	// The long key is never cached, so it is made anew each time it falls idle.
	x.keys = []string{"a", strings.Repeat("b", maxCachedKey+1), "c", "d", "e", "f", "g", "h"}[:2+rng.IntN(7)]
	events := []func(){x.arrive, x.arrive, x.arriveBatch, x.finish, x.finish, x.finish, x.finish, x.cancel}
	if x.features {
		cfg.Order, cfg.Interval = Order(rng.IntN(3)), time.Duration(rng.IntN(2)*rng.IntN(6))
		events = append(events, x.advance, x.advance, x.setRule, x.pause)
	}
	if x.fleet {
		events = append(events, x.answer, x.answer, x.answer, x.answer, x.answer)
	}
	x.s, x.m = New[int](cfg), newModel(cfg)
	for range 300 {
		events[rng.IntN(len(events))]()
		x.m.forget()
		x.dispatch()
		x.compare()
	}
	return x.starts
}

func (x *script) key() string { return x.keys[x.rng.IntN(len(x.keys))] }

func (x *script) duration() time.Duration {
	if x.rng.IntN(100) == 0 {
		return Never
	}
	return time.Duration(1 + x.rng.IntN(10))
}

func (x *script) arrive() {
	p := place{x.rng.IntN(depths), x.key()}
	if !x.fleet {
		want := x.m.levelOpen(p.depth) && x.m.hostOpen(p)
		if got := x.s.TryStart(x.s.Lane(p.depth, p.key)); got != want {
			x.Fatalf("TryStart(%v) = %v", p, got)
		}
		if want {
			x.m.start(item{place: p, ticket: -1})
			return
		}
	}
	x.enqueue(p.depth, []string{p.key})
}

func (x *script) arriveBatch() {
	keys := make([]string, 1+x.rng.IntN(6))
	for i := range keys {
		keys[i] = x.key()
	}
	x.enqueue(x.rng.IntN(depths), keys)
}

func (x *script) enqueue(depth int, keys []string) {
	priority := 0
	if x.features {
		priority = x.rng.IntN(3) - 1
	}
	arrival, links := x.s.Arrive(len(keys)), make([]int, len(keys))
	byKey, last, first := map[string]*Ticket[int]{}, map[string]int{}, len(x.tickets)
	for i, key := range keys {
		if byKey[key] == nil {
			byKey[key] = &Ticket[int]{Owner: len(x.tickets), Priority: priority, Arrival: arrival, Item: i, Links: links}
			x.tickets = append(x.tickets, byKey[key])
		} else {
			links[last[key]] = i
		}
		last[key] = i
		byKey[key].Count++
		x.m.waiting = append(x.m.waiting, item{place{depth, key}, byKey[key].Owner, i, priority})
	}
	for _, t := range x.tickets[first:] {
		x.s.Enqueue(x.s.Lane(depth, keys[t.Item]), t)
	}
}

func (x *script) finish() {
	if len(x.m.running) == 0 {
		return
	}
	i := x.rng.IntN(len(x.m.running))
	p := x.m.running[i].place
	x.m.running = slices.Delete(x.m.running, i, i+1)
	delete(x.m.parked, p)
	x.m.levels[p.depth].parkedUntil = 0
	x.s.Finish(x.s.Lane(p.depth, p.key))
}

func (x *script) cancel() {
	if len(x.tickets) == 0 {
		return
	}
	id, before := max(0, len(x.tickets)-1-x.rng.IntN(12)), len(x.m.waiting)
	x.m.waiting = slices.DeleteFunc(x.m.waiting, func(it item) bool { return it.ticket == id })
	if got, want := x.s.Cancel(x.tickets[id]), len(x.m.waiting) < before; got != want {
		x.Fatalf("Cancel(%d) = %v", id, got)
	}
}

// advance also checks that nothing could have started before the next alarm.
func (x *script) advance() {
	to := x.m.now + time.Duration(1+x.rng.IntN(6))
	if quiet := min(to, x.s.NextAlarm()-1); quiet > x.m.now {
		x.m.now = quiet
		if it, ok := x.m.next(); ok {
			x.Fatalf("%v can start at %d, before the alarm", it, quiet)
		}
	}
	x.m.now = to
	x.s.Advance(to)
}

func (x *script) setRule() {
	key, r := x.key(), Rule{}
	if x.rng.IntN(2) == 0 {
		r = Rule{Limit: x.rng.IntN(5), Interval: time.Duration(x.rng.IntN(2)) * x.duration()}
	}
	x.m.rules[key] = r
	maps.DeleteFunc(x.m.parked, func(p place, _ Time) bool { return p.key == key })
	x.s.SetRule(key, r)
}

func (x *script) pause() {
	key, d := x.key(), x.duration()
	x.m.paused[key] = max(x.m.paused[key], After(x.m.now, d))
	x.s.Pause(key, d)
}

func (x *script) answer() {
	if len(x.m.reserved) == 0 {
		return
	}
	i := x.rng.IntN(len(x.m.reserved))
	p, d := x.m.reserved[i], time.Duration(1+x.rng.IntN(5))
	x.m.reserved = slices.Delete(x.m.reserved, i, i+1)
	lane, lv := x.s.Lane(p.depth, p.key), &x.m.levels[p.depth]
	lv.maxReserved = min(lv.maxReserved+1, maxAsking)
	switch x.rng.IntN(6) {
	case 0:
		x.m.parked[p] = x.m.now + d
		x.s.ParkLane(lane, d, 0)
	case 1:
		lv.parkedUntil, lv.maxReserved = x.m.now+d, 1
		x.s.ParkLevel(lane, d)
	default:
		it, want := x.m.best(at(p))
		want = want && x.m.hostOpen(p)
		if got := x.s.Confirm(lane); got != want {
			x.Fatalf("Confirm(%v) = %v", p, got)
		}
		if want {
			x.start(lane, it)
		}
	}
}

func (x *script) dispatch() {
	for {
		lane := x.s.Next()
		want, ok := x.m.next()
		switch {
		case lane == nil && !ok:
			return
		case lane == nil || !ok || want.place != place{lane.Level(), lane.Key()}:
			x.Fatalf("Next() = %+v, and the scan found %v, %v", lane, want, ok)
		case x.fleet:
			x.s.Reserve(lane)
			x.m.reserve(want.place)
		default:
			x.start(lane, want)
		}
	}
}

func (x *script) start(lane *Lane[int], want item) {
	if t, i := x.s.Start(lane); t.Owner != want.ticket || i != want.index {
		x.Fatalf("started item %d of ticket %d, want %+v", i, t.Owner, want)
	}
	x.m.start(want)
	x.starts++
}

func (x *script) compare() {
	want, total := map[string]Usage{}, Usage{Limit: x.m.cfg.Global}
	for _, key := range x.keys {
		if u, inUse := x.m.usage(key); inUse {
			want[key] = u
			total.add(0, u.Top)
			total.add(1, u.Deeper)
		}
	}
	if got := maps.Collect(x.s.Hosts); !maps.Equal(got, want) {
		x.Fatalf("Hosts = %v, want %v", got, want)
	}
	if got := x.s.Usage(); got != total {
		x.Fatalf("Usage = %v, want %v", got, total)
	}
}
