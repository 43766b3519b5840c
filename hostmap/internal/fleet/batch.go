package fleet

import (
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// The bounds of a level's window: how many leases one batch asks for.
const (
	firstWindow = 32
	leastWindow = 4
	maxWindow   = 1024
)

// A Batch is the requests of one round trip. Each must get Take or Deny, in order, and
// then the batch must get End.
type Batch struct {
	Requests []Request
	Room     map[int]int // the most to grant on each level

	asks   []*ask // of each request; a lane's requests share one
	levels map[int]*batchLevel
}

type batchLevel struct {
	asks               []*ask
	requested, granted int
	cut                bool // the window left out some that were ready
	closed             bool // a denial has held for the whole level
}

// Next returns the next batch to send, or nil. If one is needed anyway, it may be empty.
//
// One batch is open at a time. It asks for more leases than there is room for, in the
// order in which they would be used, and the coordinator stops when the room is filled.
// So hosts that are shut in the fleet are passed over in bulk.
func (f *Fleet) Next(needed bool) *Batch {
	var b *Batch
	for l := f.sched.Next(); l != nil; l = f.sched.Next() {
		level, lv := l.Level(), f.level(l.Level())
		// If a batch is open, its End will have the level looked at again.
		if !f.open && !f.shut(lv) && (b == nil || b.levels[level] == nil) {
			// Each slot that was freed here is one that the fleet is likely to have.
			turns, cut := f.sched.Preview(level, min(lv.window+int(min(lv.freed-lv.freedAtBatch, maxWindow)), maxWindow))
			b, lv.freedAtBatch = f.add(b, turns, cut), lv.freed
		}
		f.sched.SkipLevel()
	}
	if b == nil && needed && !f.open {
		b = newBatch()
	}
	f.open = f.open || b != nil
	return b
}

// Truncated reports whether the window left out some of a level's ready work.
func (b *Batch) Truncated(level int) bool { return b.levels[level].cut }

func newBatch() *Batch {
	return &Batch{Room: map[int]int{}, levels: map[int]*batchLevel{}}
}

// add adds the turns of one level, of which there is at least one, to b or to a new batch.
func (f *Fleet) add(b *Batch, turns []sched.PlannedStart, cut bool) *Batch {
	if b == nil {
		b = newBatch()
	}
	level, bl := turns[0].Lane.Level(), &batchLevel{requested: len(turns), cut: cut}
	b.Room[level], b.levels[level] = f.sched.LevelRoomFor(turns[0].Lane), bl
	for _, turn := range turns {
		a := f.asks[turn.Lane]
		if a == nil {
			a = f.begin(turn.Lane)
			bl.asks = append(bl.asks, a)
		}
		r := a.Request
		r.Cost = turn.Cost
		b.Requests, b.asks = append(b.Requests, r), append(b.asks, a)
	}
	return b
}

// Take is for a request that got a lease. It returns the lane whose best item the
// caller should now start, or nil if nobody can use the lease.
//
// Since it was asked for, the waiters may have left, a pause, a rule or a lower cap may
// have closed the lane, or an item may have come first that costs more than was paid.
func (f *Fleet) Take(b *Batch, i int) *sched.Lane {
	l, r := b.asks[i].lane, b.Requests[i]
	b.levels[r.Level].granted++
	if l.Waiting == 0 || f.sched.Room(l) == 0 || r.Interval > 0 && l.NextCost() > max(r.Cost, 1) {
		return nil
	}
	return l
}

// Deny is for a request that got none. It reports whether d is an answer: those
// that come after the room was filled, or after another no, were never tried.
func (f *Fleet) Deny(b *Batch, i int, d Denial) (answered bool) {
	a := b.asks[i]
	bl := b.levels[a.Level]
	if a.denial != nil || bl.closed || bl.granted >= b.Room[a.Level] {
		return false
	}
	a.denial, bl.closed = &d, d.forLevel()
	if d.Paused > 0 && !a.outdated { // A Resume may have overtaken an outdated answer.
		f.adoptPause(a, d)
	}
	return true
}

// adoptPause makes a pause of the fleet one of this process, which can then show it and
// refuse work for it.
func (f *Fleet) adoptPause(a *ask, d Denial) {
	t := sched.Target{Name: a.Key}
	if d.GroupFull && a.Group != "" {
		t = sched.Target{Name: a.Group, IsGroup: true}
	}
	f.sched.Change(t, func(h *policy.Host, now policy.Time) { h.Pause(now, d.Paused) })
}

// End ends a batch's asks. It returns the denial of each level on which an outage
// has now lasted for its MaxWait.
func (f *Fleet) End(b *Batch) (overdue map[int]Denial) {
	f.open = false
	overdue = map[int]Denial{}
	for level, bl := range b.levels {
		lv := f.levels[level]
		switch {
		case bl.closed:
			lv.window = bl.granted + 1
		case b.Truncated(level) && bl.granted < b.Room[level]:
			lv.window = 4 * bl.requested
		default:
			lv.window = max(2*bl.granted, leastWindow)
		}
		if bl.granted > 0 {
			lv.full, f.outage = lv.parking.alarm.InHeap(), outage{}
		}
		atOnce := 0
		if b.Truncated(level) {
			atOnce = len(bl.asks)
		}
		for _, a := range bl.asks {
			delete(f.asks, a.lane)
			if a.denial == nil {
				f.reopen(a.lane)
			} else if f.deny(a, atOnce) {
				overdue[level] = *a.denial
			}
		}
		f.levelLeft(level)
	}
	clear(f.groupsFreed)
	for level := range f.levels {
		f.sched.MarkDirty(level)
	}
	return overdue
}
