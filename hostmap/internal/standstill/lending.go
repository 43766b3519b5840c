package standstill

import (
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// Lending breaks a deadlock: a goroutine keeps one response open and sends a second request,
// which waits for the slot of the first.
//
// That must be told apart from a pool of workers that merely read slowly, for which the caps
// should stay exact. The difference is in the timing. In the deadlock, the second request
// arrived after the first response was handed over to its caller. In the pool, every waiter
// arrived before that. So an idle request lends its slot only because of, and only to, work
// that arrived after its own hand-over. Both are dated by the limiter's count of arrivals.
//
// There is one exception. Two goroutines at the ends of a pipe may send their requests in
// either sequence. So a piped upload may be waiting for any request that is not piped, and
// the other way round, whichever arrived first.

// lending is the Detector's record of who lends, and who may borrow.
type lending struct {
	lenders map[Request]*RunningSlot

	// offers summarizes the lenders as of the last chooseBorrowers. For each cap and each
	// kind of request, it has the arrival number of the earliest hand-over.
	offers map[sched.Cap]map[activity.Kind]int64

	// waiters is sorted by arrival. Those that have left the queue are removed lazily.
	waiters []Waiter
}

// A Waiter is a caller of Acquire that has been queued.
type Waiter struct {
	Ticket   *sched.Ticket
	Seq      int64 // its arrival number
	Priority int
	Kind     activity.Kind // zero unless it is an HTTP request

	borrower bool
}

func (w Waiter) left() bool { return w.Ticket.Lane() == nil }

// Queued records a waiter, which may at once become a borrower.
func (d *Detector) Queued(w Waiter) {
	if d.runningRequests == 0 && w.Kind == (activity.Kind{}) {
		// No request is running, so no lender can be waiting for this work.
		return
	}
	// Prune only when over half have left, so that the cost for each waiter is constant.
	if len(d.waiters) > 2*d.sched.LevelWaiting(0) {
		d.waiters = slices.DeleteFunc(d.waiters, Waiter.left)
	}
	d.waiters = append(d.waiters, w)
	if len(d.lenders) > 0 {
		d.classify(&d.waiters[len(d.waiters)-1])
	}
}

// lendIfIdle lends a cap's slots if they have all been idle for lendAfter, and may all be
// deadlocked with the cap's waiters. It appends a Lend for each new lender. If they are
// all idle but not yet for that long, it brings the next scan forward.
func (d *Detector) lendIfIdle(c *blockedCap, actions []Action) []Action {
	idleFor, earliest := lendAfter, c.slots[0]
	for _, slot := range c.slots {
		if !slot.mayGiveUpSlot() {
			return actions
		}
		idleFor = min(idleFor, slot.state.SinceProgress)
		if slot.state.HandedOver < earliest.state.HandedOver {
			earliest = slot
		}
	}
	if idleFor < lendAfter {
		d.nextScan = min(d.nextScan, policy.After(d.sched.Now(), max(lendAfter-idleFor, minScanGap)))
		return actions
	}
	if !d.allMayBeDeadlocked(c) {
		return actions
	}
	before := len(actions)
	for _, slot := range c.slots {
		if d.lend(slot, c.Cap) {
			actions = append(actions, Action{Kind: Lend, Slot: slot})
		}
	}
	if d.journal != nil && len(actions) > before {
		d.journal.AddLent(d.describe(c, earliest))
	}
	return actions
}

// mayBeAwaitedBy reports whether the caller of an idle request, of that kind and with that
// hand-over, may be waiting for w.
func (w Waiter) mayBeAwaitedBy(kind activity.Kind, handedOver int64) bool {
	return w.Seq >= handedOver || w.Kind.Piped != kind.Piped
}

// allMayBeDeadlocked reports whether the caller of each of the cap's slots may be waiting
// for some work that this cap blocks.
func (d *Detector) allMayBeDeadlocked(c *blockedCap) bool {
	// Among waiters that are equally piped, the newest is the likeliest to be awaited.
	// So only the newest piped one and the newest other one need checking.
	newest := map[bool]Waiter{} // by Kind.Piped
	for _, w := range slices.Backward(d.waiters) {
		_, found := newest[w.Kind.Piped]
		if !found && !w.left() && d.waitsFor(w.Ticket.Lane(), c.Cap) {
			newest[w.Kind.Piped] = w
		}
	}
	for _, slot := range c.slots {
		awaits := false
		for _, w := range newest {
			awaits = awaits || w.mayBeAwaitedBy(slot.Kind, slot.state.HandedOver)
		}
		if !awaits {
			return false
		}
	}
	return true
}

// waitsFor reports whether c is one of the lane's caps, and no narrower cap blocks or
// delays the lane. Otherwise lending c's slots would not help it.
func (d *Detector) waitsFor(l *sched.Lane, c sched.Cap) bool {
	for own := range l.Caps() {
		if own == c {
			return true
		}
		if d.blocks(own) || d.sched.WaitsForTime(own.Lane) {
			break
		}
	}
	return false
}

// lend lends a slot for a cap, and reports whether it has just become a lender. If it was
// one already, its loan is widened to c if that is the wider cap.
func (d *Detector) lend(slot *RunningSlot, c sched.Cap) bool {
	if slot.lent {
		wider := c.Lane == nil || c.Lane.IsGroup() && slot.lendsTo.Lane != nil
		if wider {
			slot.lendsTo = c
		}
		return false
	}
	// The request may have made progress since the scan read its state. Request.Lend
	// settles that race: either it fails, or the next progress calls Reclaim.
	if !slot.Request.Lend(lendAfter) {
		return false
	}
	if d.lenders == nil {
		d.lenders = map[Request]*RunningSlot{}
	}
	d.lenders[slot.Request] = slot
	slot.lent, slot.lendsTo = true, c
	d.sched.Lend(slot.Lane, 1)
	return true
}

// Reclaim ends the loan of a request's slot, if it is lent.
func (d *Detector) Reclaim(r Request) {
	slot := d.lenders[r]
	if slot == nil {
		return
	}
	delete(d.lenders, r)
	slot.lent = false
	d.sched.Lend(slot.Lane, -1)
	// While other lenders remain, the borrowers can stay as they are until the next scan,
	// since the scheduler lets them take only as many slots as are lent.
	if len(d.lenders) == 0 {
		d.chooseBorrowers()
	}
}

// chooseBorrowers decides afresh which waiters may borrow.
func (d *Detector) chooseBorrowers() {
	if len(d.lenders) == 0 && len(d.offers) == 0 {
		return
	}
	d.offers = map[sched.Cap]map[activity.Kind]int64{}
	for _, slot := range d.lenders {
		if d.offers[slot.lendsTo] == nil {
			d.offers[slot.lendsTo] = map[activity.Kind]int64{}
		}
		earliest, found := d.offers[slot.lendsTo][slot.Kind]
		if !found || slot.state.HandedOver < earliest {
			d.offers[slot.lendsTo][slot.Kind] = slot.state.HandedOver
		}
	}
	d.waiters = slices.DeleteFunc(d.waiters, Waiter.left)
	for i := range d.waiters {
		d.classify(&d.waiters[i])
	}
}

// classify makes a waiter a borrower exactly if a lender for one of its caps may be
// waiting for it.
//
// A waiter whose HTTP method differs from that lender's is preferred. It is likely to be
// the upload that ends a download, and not one more download that will be kept open.
func (d *Detector) classify(w *Waiter) {
	wasBorrower, preferred := w.borrower, false
	w.borrower = false
	for c := range w.Ticket.Lane().Caps() {
		for kind, handedOver := range d.offers[c] {
			if w.mayBeAwaitedBy(kind, handedOver) {
				w.borrower = true
				preferred = preferred || w.Kind.Method != kind.Method
			}
		}
	}
	if w.borrower {
		d.sched.Promote(w.Ticket, w.Seq, preferred)
	} else if wasBorrower {
		d.sched.Demote(w.Ticket, w.Priority, w.Seq)
	}
}
