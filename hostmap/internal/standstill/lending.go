package standstill

import (
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// A goroutine that holds a response and sends another request may be waiting for its own
// slot. Its second request arrived after it was handed the first response. In a pool of
// workers that merely read slowly, every waiter arrived before that. So idle requests
// lend their slots only for, and only to, work that arrived after they were handed over.
//
// There is one exception. Two goroutines at the ends of a pipe send their requests in either
// order. So a piped upload may be waiting for any other request, and any other for it.

// lending is the Finder's record of who lends, and who may borrow.
type lending struct {
	lenders map[Request]*RunningSlot
	// offers has each cap's lenders at the last look: the earliest hand-over of each kind.
	offers map[sched.Cap]map[activity.Kind]int64

	// waiters is in order of arrival. It may still have some that have left the queue.
	waiters []Waiter
}

// A Waiter is a caller of Acquire that has been queued.
type Waiter struct {
	Ticket   *sched.Ticket
	Seq      int64 // its place in the order of arrival
	Priority int
	Kind     activity.Kind // of an HTTP request

	borrower bool
}

func (w Waiter) left() bool { return w.Ticket.Lane() == nil }

// Queued records a waiter, which may at once become a borrower.
func (f *Detector) Queued(w Waiter) {
	if f.requests == 0 && w.Kind == (activity.Kind{}) { // so no lender can be waiting for it
		return
	}
	if len(f.waiters) > 2*f.sched.LevelWaiting(0) {
		f.waiters = slices.DeleteFunc(f.waiters, Waiter.left)
	}
	f.waiters = append(f.waiters, w)
	if len(f.lenders) > 0 {
		f.classify(&f.waiters[len(f.waiters)-1])
	}
}

// lendIfStill has a cap's holders lend their slots if they have all been idle for
// long enough, and may all be waiting for work that waits for them.
func (f *Detector) lendIfStill(c *blockedCap, actions []Action) []Action {
	still, first := lendAfter, c.holders[0]
	for _, h := range c.holders {
		if !h.mayMakeRoom() {
			return actions
		}
		still = min(still, h.state.SinceProgress)
		if h.state.HandedOver < first.state.HandedOver {
			first = h
		}
	}
	if still < lendAfter {
		f.nextLook = min(f.nextLook, policy.After(f.sched.Now(), max(lendAfter-still, leastGap)))
		return actions
	}
	if !f.mayAllWait(c) {
		return actions
	}
	before := len(actions)
	for _, h := range c.holders {
		if f.lend(h, c.Cap) {
			actions = append(actions, Action{Kind: Lend, Slot: h})
		}
	}
	if f.journal != nil && len(actions) > before {
		f.journal.AddLent(f.describe(c, first))
	}
	return actions
}

// mayBeWanted reports whether the caller of an idle request may be waiting for w.
func (w Waiter) mayBeWanted(by activity.Kind, handedOver int64) bool {
	return w.Seq >= handedOver || w.Kind.Piped != by.Piped
}

// mayAllWait reports whether each of the cap's holders may be waiting for some work that
// waits for this cap, and for no narrower one.
func (f *Detector) mayAllWait(c *blockedCap) bool {
	newest := map[bool]Waiter{} // by whether it is piped
	for _, w := range slices.Backward(f.waiters) {
		_, found := newest[w.Kind.Piped]
		if !found && !w.left() && f.waitsFor(w.Ticket.Lane(), c.Cap) {
			newest[w.Kind.Piped] = w
		}
	}
	for _, h := range c.holders {
		wants := false
		for _, w := range newest {
			wants = wants || w.mayBeWanted(h.Kind, h.state.HandedOver)
		}
		if !wants {
			return false
		}
	}
	return true
}

func (f *Detector) waitsFor(l *sched.Lane, c sched.Cap) bool {
	for own := range l.Caps() {
		if own == c {
			return true
		}
		if f.blocks(own) || f.sched.WaitsForTime(own.Lane) {
			break
		}
	}
	return false
}

// lend reports whether the holder has just become a lender.
func (f *Detector) lend(h *RunningSlot, c sched.Cap) bool {
	if h.lent {
		if c.Lane == nil || c.Lane.IsGroup() && h.lendsTo.Lane != nil {
			h.lendsTo = c
		}
		return false
	}
	if !h.Request.Lend(lendAfter) {
		return false
	}
	if f.lenders == nil {
		f.lenders = map[Request]*RunningSlot{}
	}
	f.lenders[h.Request], h.lent, h.lendsTo = h, true, c
	f.sched.Lend(h.Lane, 1)
	return true
}

// Reclaim has a request's slot count again, if it is lent.
func (f *Detector) Reclaim(r Request) {
	h := f.lenders[r]
	if h == nil {
		return
	}
	delete(f.lenders, r)
	h.lent = false
	f.sched.Lend(h.Lane, -1)
	if len(f.lenders) == 0 { // otherwise the next look will do, since a borrower can take only what is lent
		f.chooseBorrowers()
	}
}

// chooseBorrowers decides afresh which waiters may borrow.
func (f *Detector) chooseBorrowers() {
	if len(f.lenders) == 0 && len(f.offers) == 0 {
		return
	}
	f.offers = map[sched.Cap]map[activity.Kind]int64{}
	for _, h := range f.lenders {
		if f.offers[h.lendsTo] == nil {
			f.offers[h.lendsTo] = map[activity.Kind]int64{}
		}
		earliest, found := f.offers[h.lendsTo][h.Kind]
		if !found || h.state.HandedOver < earliest {
			f.offers[h.lendsTo][h.Kind] = h.state.HandedOver
		}
	}
	f.waiters = slices.DeleteFunc(f.waiters, Waiter.left)
	for i := range f.waiters {
		f.classify(&f.waiters[i])
	}
}

// classify makes a waiter a borrower exactly if a lender for one of its caps may be
// waiting for it.
//
// A request with another method than that lender's is preferred. It is likely to be the
// upload that ends a download, and not one more download that will be held open.
func (f *Detector) classify(w *Waiter) {
	wasBorrower, preferred := w.borrower, false
	w.borrower = false
	for c := range w.Ticket.Lane().Caps() {
		for kind, handedOver := range f.offers[c] {
			if w.mayBeWanted(kind, handedOver) {
				w.borrower, preferred = true, preferred || w.Kind.Method != kind.Method
			}
		}
	}
	if w.borrower {
		f.sched.Promote(w.Ticket, w.Seq, preferred)
	} else if wasBorrower {
		f.sched.Demote(w.Ticket, w.Priority, w.Seq)
	}
}
