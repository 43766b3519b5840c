package fleet

import (
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// These bound how many leases one batch asks for on a level. A larger batch gets past more
// hosts that are full in one round trip. A smaller one takes less time to preview under
// the limiter's lock, to send, and for the coordinator to go through.
const (
	initialBatchSize = 32
	minBatchSize     = 4 // not applied after a denial for the whole level
	maxBatchSize     = 1024
)

// A Batch is the requests of one round trip to the coordinator. The caller must pass each
// request's reply to Grant or Deny, in sequence, and then pass the batch to End.
type Batch struct {
	Requests []Request
	Room     map[int]int // the most leases to grant on each level

	attempts []*attempt // parallel to Requests; a lane's requests share one
	levels   map[int]*batchLevel
}

// A batchLevel is one level's part in a batch.
type batchLevel struct {
	attempts           []*attempt // one for each lane
	requested, granted int
	truncated          bool // the batch size left out some work that was ready
	denied             bool // a denial has covered the whole level
}

// Next returns the next batch to send, or nil. If needed is true, the caller has other
// reasons for a round trip, and gets an empty batch if there is nothing to ask for.
//
// Only one batch is open at a time. It asks for more leases than there is room for, in the
// order in which they would be used, and the coordinator stops when the room is filled. So
// one round trip can pass over many hosts that the fleet has no room for.
func (f *Fleet) Next(needed bool) *Batch {
	var b *Batch
	for l := f.sched.Next(); l != nil; l = f.sched.Next() {
		level, lv := l.Level(), f.level(l.Level())
		// If a batch is open, End will mark the level dirty again, so it is safe to skip.
		if !f.batchOpen && !f.levelBlocked(lv) && (b == nil || b.levels[level] == nil) {
			// For each slot that this process has freed, a lease is likely to be available.
			freed := int(min(lv.freed-lv.freedAtBatch, maxBatchSize))
			starts, truncated := f.sched.Preview(level, min(lv.batchSize+freed, maxBatchSize))
			b = f.add(b, starts, truncated)
			lv.freedAtBatch = lv.freed
		}
		f.sched.SkipLevel()
	}
	if b == nil && needed && !f.batchOpen {
		b = newBatch()
	}
	f.batchOpen = f.batchOpen || b != nil
	return b
}

// Truncated reports whether the batch size left out some of a level's ready work.
func (b *Batch) Truncated(level int) bool { return b.levels[level].truncated }

func newBatch() *Batch {
	return &Batch{Room: map[int]int{}, levels: map[int]*batchLevel{}}
}

// add adds one level's planned starts to b, or to a new batch if b is nil, and returns
// that batch. starts must not be empty.
func (f *Fleet) add(b *Batch, starts []sched.PlannedStart, truncated bool) *Batch {
	if b == nil {
		b = newBatch()
	}
	first := starts[0].Lane
	bl := &batchLevel{requested: len(starts), truncated: truncated}
	b.levels[first.Level()] = bl
	b.Room[first.Level()] = f.sched.LevelRoomFor(first)
	for _, start := range starts {
		a := f.attempts[start.Lane]
		if a == nil {
			a = f.beginAttempt(start.Lane)
			bl.attempts = append(bl.attempts, a)
		}
		r := a.Request
		r.Cost = start.Cost
		b.Requests = append(b.Requests, r)
		b.attempts = append(b.attempts, a)
	}
	return b
}

// Grant records that request i got a lease. It returns the lane whose best item the caller
// should now start, or nil if nobody can use the lease.
//
// The reply races with local events. During the round trip the waiters may have left, or a
// pause, a rule or a lower cap may have blocked the lane. Or an item may have moved to the
// front that costs more tokens than the request paid for.
func (f *Fleet) Grant(b *Batch, i int) *sched.Lane {
	l, r := b.attempts[i].lane, b.Requests[i]
	b.levels[r.Level].granted++
	underpaid := r.Interval > 0 && l.NextCost() > max(r.Cost, 1)
	if l.Waiting == 0 || f.sched.Room(l) == 0 || underpaid {
		return nil
	}
	return l
}

// Deny records that request i got no lease, and reports whether the coordinator really
// tried it. It does not try the requests that come after the level's room is filled, or
// after a denial for the same lane or the whole level. For those, d is ignored.
func (f *Fleet) Deny(b *Batch, i int, d Denial) (tried bool) {
	a := b.attempts[i]
	bl := b.levels[a.Level]
	if a.denial != nil || bl.denied || bl.granted >= b.Room[a.Level] {
		return false
	}
	a.denial = &d
	bl.denied = d.coversLevel()
	// If the attempt is outdated, a Resume may have ended the pause during the round trip.
	if d.Paused > 0 && !a.outdated {
		f.adoptPause(a, d)
	}
	return true
}

// adoptPause copies a pause that the coordinator reported into the local scheduler, so
// that this process can show it in its statistics and refuse work because of it.
func (f *Fleet) adoptPause(a *attempt, d Denial) {
	t := sched.Target{Name: a.Key}
	if d.GroupFull && a.Group != "" {
		t = sched.Target{Name: a.Group, IsGroup: true}
	}
	f.sched.Change(t, func(h *policy.Host, now policy.Time) { h.Pause(now, d.Paused) })
}

// End closes a batch. It parks what was denied, lets the other lanes be asked for again,
// and sizes each level's next batch. It returns the denial of each level on which an
// outage has now lasted for its MaxWait.
func (f *Fleet) End(b *Batch) (overdue map[int]Denial) {
	f.batchOpen = false
	overdue = map[int]Denial{}
	for level, bl := range b.levels {
		lv := f.levels[level]
		switch {
		case bl.denied: // The fleet is full or unreachable, so a large batch would be wasted.
			lv.batchSize = bl.granted + 1
		case bl.truncated && bl.granted < b.Room[level]: // Lanes further back could use the room.
			lv.batchSize = 4 * bl.requested
		default:
			lv.batchSize = max(2*bl.granted, minBatchSize)
		}
		if bl.granted > 0 {
			lv.denied = lv.parking.inForce()
			f.outage = outage{}
		}
		sharers := 0
		if bl.truncated {
			sharers = len(bl.attempts)
		}
		for _, a := range bl.attempts {
			delete(f.attempts, a.lane)
			if a.denial == nil {
				f.clearDenial(a.lane)
				continue
			}
			outageTooLong := f.applyDenial(a, sharers)
			if outageTooLong {
				overdue[level] = *a.denial
			}
		}
		f.unparkLevelIfEmpty(level)
	}
	clear(f.groupsFreed)
	for level := range f.levels {
		f.sched.MarkDirty(level)
	}
	return overdue
}
