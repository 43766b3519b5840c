package sched_test

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// This is the model's account of standstills. A cap is named by a place, whose key is
// "" for the whole level.

// A request stands in for the transport's record of a running item.
type request struct {
	m          *model
	slot       standstill.RunningSlot
	idle       bool
	progressAt policy.Time
	handedOver int64

	lendsTo *place
	evicted bool
}

func (r *request) State() activity.State {
	return activity.State{Idle: r.idle, SinceProgress: r.m.now - r.progressAt, HandedOver: r.handedOver}
}

func (*request) Lend(time.Duration) bool { return true }

func (it item) caps() []place {
	if it.group == "" {
		return []place{it.place, {it.level, ""}}
	}
	return []place{it.place, {it.level, it.group}, {it.level, ""}}
}

func under(c place) func(item) bool {
	return func(it item) bool { return slices.Contains(it.caps(), c) }
}

// loans returns how many of a cap's slots a waiter may borrow.
func (m *model) loans(c place, limit int, borrower bool) int {
	if !borrower {
		return 0
	}
	return min(limit, count(m.running, func(it item) bool { return under(c)(it) && it.request != nil && it.request.lendsTo != nil }))
}

// borrowsFirst orders two waiters of which at least one is a borrower.
func borrowsFirst(a, b item) bool {
	switch {
	case a.borrower != b.borrower:
		return a.borrower
	case a.preferred != b.preferred:
		return a.preferred
	}
	return a.preferred == (a.seq < b.seq)
}

// blocks reports whether some waiter needs a slot of the cap.
func (m *model) blocks(c place) bool {
	for _, it := range m.waiting {
		best, _ := m.best(at(it.place))
		switch {
		case it != best || !under(c)(it):
		case c.key == "":
			if m.hostOpen(it.place) && m.levelRoom(c.level) <= 0 {
				return true
			}
		case c == it.place || m.ownRoom(it.place, it.cost, it.borrower) > 0:
			w := m.capWait(c, it)
			if w.Reason != policy.NoReason && w.Until == 0 {
				return true
			}
		}
	}
	return false
}

func (m *model) capWait(c place, waiter item) policy.Wait {
	if isGroup(c.key) {
		return longest(m.ownWaits(c, 1))
	}
	best, _ := m.best(at(waiter.place))
	return longest(m.ownWaits(c, best.cost))
}

// waitsFor reports whether nothing narrower than the cap blocks a waiter.
func (m *model) waitsFor(it item, c place) bool {
	for _, own := range it.caps() {
		if own == c || own.key == "" || m.blocks(own) || m.capWait(own, it).Until > 0 {
			return own == c
		}
	}
	return false
}

// scan returns the requests that should now lend, and those that should be evicted.
func (m *model) scan() map[*standstill.RunningSlot][]standstill.ActionKind {
	want, blocked := map[*standstill.RunningSlot][]standstill.ActionKind{}, map[place]bool{}
	var caps []place
	for _, it := range m.running {
		for _, c := range it.caps() {
			if !blocked[c] && m.blocks(c) {
				blocked[c], caps = true, append(caps, c)
			}
		}
	}
	idleFor := func(it item, d time.Duration) bool {
		r := it.request
		return r != nil && r.idle && !r.slot.Strict && !r.evicted && m.now-r.progressAt >= d
	}
	for _, c := range caps {
		slots := slices.DeleteFunc(slices.Clone(m.running), func(it item) bool { return !under(c)(it) })
		if count(slots, func(it item) bool { return idleFor(it, time.Second) }) < len(slots) {
			continue
		}
		waitsForNone := func(h item) bool {
			return !slices.ContainsFunc(m.waiting, func(w item) bool { return m.waitsFor(w, c) && h.request.mayWant(w) })
		}
		if slices.ContainsFunc(slots, waitsForNone) {
			continue
		}
		for _, h := range slots {
			r := h.request
			if r.lendsTo == nil {
				want[&r.slot] = append(want[&r.slot], standstill.Lend)
			}
			if r.lendsTo == nil || slices.Index(h.caps(), c) > slices.Index(h.caps(), *r.lendsTo) {
				r.lendsTo = &c
			}
		}
	}
	for _, it := range m.running {
		if idleFor(it, time.Minute) && slices.ContainsFunc(it.caps(), func(c place) bool { return blocked[c] }) {
			it.request.evicted, want[&it.request.slot] = true, append(want[&it.request.slot], standstill.Evict)
		}
	}
	m.chooseBorrowers()
	return want
}

func (m *model) lenders() int { return m.loans(place{0, ""}, math.MaxInt, true) }

func (r *request) mayWant(w item) bool {
	return w.seq >= r.handedOver || w.kind.Piped != r.slot.Kind.Piped
}

func (m *model) chooseBorrowers() {
	m.offers = nil
	for _, it := range m.running {
		if it.request != nil && it.request.lendsTo != nil {
			m.offers = append(m.offers, *it.request)
		}
	}
	for i := range m.waiting {
		m.classify(&m.waiting[i])
	}
}

func (m *model) classify(it *item) {
	it.borrower, it.preferred = false, false
	for _, lender := range m.offers {
		if under(*lender.lendsTo)(*it) && lender.mayWant(*it) {
			it.borrower, it.preferred = true, it.preferred || it.kind.Method != lender.slot.Kind.Method
		}
	}
}

func (m *model) reclaim(r *request) {
	wasLent := r.lendsTo != nil
	r.lendsTo = nil
	if wasLent && m.lenders() == 0 {
		m.chooseBorrowers()
	}
}

// These are the scripts' events.

func (x *script) arriveRequest() {
	key, kind := x.key(), activity.Kind{Method: []string{"GET", "PUT"}[x.rng.IntN(2)], Piped: x.rng.IntN(6) == 0}
	x.enqueue(0, []string{key})
	it := &x.m.waiting[len(x.m.waiting)-1]
	it.kind = kind
	x.detector.Queued(standstill.Waiter{Ticket: x.tickets[it.ticket], Seq: it.seq, Priority: it.priority, Kind: kind})
	x.m.classify(it)
}

// track tells the detector of the item that has just started.
func (x *script) track(lane *sched.Lane) {
	it := &x.m.running[len(x.m.running)-1]
	r := &request{m: x.m, progressAt: x.m.now}
	r.slot = standstill.RunningSlot{Lane: lane, Request: r, Kind: it.kind, Strict: x.rng.IntN(30) == 0}
	it.request = r
	x.detector.Started(&r.slot, nil)
	if it.borrower {
		x.borrowed++
	}
}

// handOver gives each caller its response.
func (x *script) handOver() {
	for _, it := range x.m.running {
		if r := it.request; !r.idle && x.rng.IntN(8) > 0 {
			r.idle, r.progressAt, r.handedOver = true, x.m.now, x.s.ReserveSeq(0)
		}
	}
}

func (x *script) progress() {
	if len(x.m.running) > 0 {
		r := x.m.running[x.rng.IntN(len(x.m.running))].request
		r.progressAt = x.m.now
		x.m.reclaim(r)
		x.detector.Reclaim(r)
	}
}

func (x *script) scan() {
	x.advanceBy([]time.Duration{time.Second / 2, time.Second, time.Minute}[x.rng.IntN(11)/5])
	x.m.forget()
	x.dispatch()
	got := map[*standstill.RunningSlot][]standstill.ActionKind{}
	for _, a := range x.detector.Scan() {
		got[a.Slot] = append(got[a.Slot], a.Kind)
	}
	if want := x.m.scan(); !maps.EqualFunc(got, want, slices.Equal) {
		x.Fatalf("Scan() = %v, want %v", got, want)
	}
}
