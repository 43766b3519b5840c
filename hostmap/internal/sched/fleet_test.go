package sched_test

import (
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A batch is the open batch, and how the model stood when it was made.
type batch struct {
	*fleet.Batch
	at     policy.Time
	places [levels][]place // in the order of their first requests
	freed  [levels]int
}

func (m *model) outdate(p place) {
	delete(m.parked, p)
	m.outdated[p] = true
}

// openBatch opens the batch that is due, if there is one, and checks it against the scan.
func (x *script) openBatch() {
	m, alarmsDue := x.m, x.overdue()
	next := x.fleet.Next(false)
	for next == nil && x.overdue() {
		x.fireAlarms()
		next = x.fleet.Next(false)
	}
	if next == nil {
		if it, ok := m.next(); ok {
			x.Fatalf("there is no batch, and the scan found %v", it)
		}
		return
	}
	if m.asking {
		x.Fatal("two batches are open")
	}
	b := &batch{Batch: next, at: m.now}
	for level := range levels {
		x.checkRequests(b, level, alarmsDue)
		b.freed[level] = m.levels[level].freed
	}
	x.batch, m.asking = b, true
	for x.overdue() {
		x.fireAlarms()
	}
}

// checkRequests wants the open hosts of a level in order, and all of them unless the batch
// was truncated. A level may be left out while its alarms fire.
func (x *script) checkRequests(b *batch, level int, alarmsDue bool) {
	m, groups := x.m, map[string]bool{}
	// A group that has had a turn may have no room for its other keys.
	first := func(p place) (item, bool) {
		m.chosen = p
		return m.best(func(it item) bool {
			return it.level == level && !m.asked[it.place] && (it.group == "" || !groups[it.group] || it.place == p) &&
				m.parked[it.place] <= m.now && m.hostOpen(it.place)
		})
	}
	for _, r := range b.Requests {
		p := place{r.Level, r.Key}
		if r.Level != level || m.asked[p] {
			continue
		}
		want, ok := first(p)
		if !ok || want.place != p || r.Group != strings.TrimPrefix(want.group, groupPrefix) || !m.levelOpen(level) || b.Room[level] != m.levelRoom(level) {
			x.Fatalf("%+v is asked for with room %v, and the scan found %v, %v", r, b.Room, want, ok)
		}
		m.asked[p], m.outdated[p], groups[want.group] = true, false, true
		b.places[level] = append(b.places[level], p)
	}
	if alarmsDue || !m.levelOpen(level) || len(b.places[level]) > 0 && b.Truncated(level) {
		return
	}
	if it, ok := first(place{}); ok {
		x.Fatalf("%v is not among %+v", it, b.Requests)
	}
}

// answer ends the open batch, which may have taken any time.
func (x *script) answer() {
	b, m := x.batch, x.m
	if b == nil {
		return
	}
	room, denials := maps.Clone(b.Room), map[place]*fleet.Denial{}
	for i, r := range b.Requests {
		p := place{r.Level, r.Key}
		tried, roll := room[p.level] > 0 && denials[p] == nil, x.rng.IntN(6)
		if tried && roll > 2 {
			room[p.level]--
			x.grant(i, p)
			continue
		}
		d := fleet.Denial{RetryIn: x.ticks(7) - 2*tick, FleetFull: roll == 2}
		if x.fleet.Deny(b.Batch, i, d) != tried {
			x.Fatalf("Deny(%v) = %v", p, !tried)
		}
		if tried {
			denials[p] = &d
			if d.FleetFull {
				room[p.level] = 0
			}
		}
	}
	for _, places := range b.places {
		for _, p := range places {
			m.deny(b, p, denials[p])
		}
	}
	x.fleet.End(b.Batch)
	x.batch, m.asking = nil, false
	clear(m.asked)
}

func (x *script) grant(i int, p place) {
	m, r := x.m, x.batch.Requests[i]
	it, want := m.best(at(p))
	want = want && (r.Interval == 0 || it.cost <= max(r.Cost, 1)) && m.hostOpen(p) && m.levelRoom(p.level) > 0
	lane := x.fleet.Grant(x.batch.Batch, i)
	if (lane != nil) != want {
		x.Fatalf("Grant(%v) = %v", p, lane)
	}
	if want {
		x.start(lane, it)
	}
}

// deny applies a place's denial, which is nil if it got none.
func (m *model) deny(b *batch, p place, d *fleet.Denial) {
	if d == nil {
		return
	}
	lv, due := &m.levels[p.level], m.now+max(d.RetryIn, tick)
	if d.FleetFull {
		if lv.freed == b.freed[p.level] {
			lv.parkedUntil = due
		}
		return
	}
	if b.Truncated(p.level) { // Denied attempts that keep others waiting may take half of the level's time.
		lv.throttledUntil = max(lv.throttledUntil, b.at) + 2*(m.now-b.at)/time.Duration(len(b.places[p.level]))
	}
	if !m.outdated[p] {
		m.parked[p] = max(due, lv.throttledUntil)
	}
}

func TestParkingsThatEndTogetherFireInSteps(t *testing.T) {
	const hosts, step = 100, 10
	s := sched.New(sched.Config{Config: policy.Config{Global: 1, PerHost: 1}})
	f := fleet.New(s)
	for i := range hosts {
		s.Enqueue(s.Lane(0, strconv.Itoa(i)), new(sched.Ticket), 0, s.ReserveSeq(1))
		b := f.Next(false)
		f.Deny(b, 0, fleet.Denial{RetryIn: time.Second})
		f.End(b)
	}
	s.Advance(time.Second)
	steps := 0
	for ; f.NextAlarm() <= s.Now(); steps++ {
		f.FireAlarms(step)
	}
	if steps != hosts/step {
		t.Errorf("%d parkings ended in %d steps of %d", hosts, steps, step)
	}
	if a := f.Next(false); a == nil || a.Requests[0].Key != "0" {
		t.Errorf("the next batch is %+v, want the first host's", a)
	}
}
