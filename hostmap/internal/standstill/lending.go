package standstill

import (
	"cmp"
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A goroutine that holds a response and sends another request may be waiting for its own
// slot. Its second request arrived after it was handed the first response. In a pool of
// workers that merely read slowly, every waiter arrived before that. So idle requests
// lend their slots only for, and only to, work that arrived after they were handed over.

// lending is the Finder's record of who lends, and who may borrow.
type lending[W any] struct {
	lenders map[Request]*Holder[W]
	oldest  map[sched.Cap[W]]*Holder[W] // of the lenders for each cap, at the last look

	// waiters is in order of arrival. It may still have some that have left the queue.
	waiters []Waiter[W]
}

// A Waiter is a caller of Acquire that has been queued.
type Waiter[W any] struct {
	Ticket   *sched.Ticket[W]
	Seq      int64 // its place in the order of arrival
	Priority int
	Method   string // of an HTTP request

	borrower bool
}

func (w Waiter[W]) left() bool { return w.Ticket.Lane() == nil }

// Queued records a waiter, which may at once become a borrower.
func (f *Finder[W]) Queued(w Waiter[W]) {
	if f.requests == 0 { // so it arrived before any hand-over that could matter
		return
	}
	if len(f.waiters) > 2*f.sched.LevelWaiting(0) {
		f.waiters = slices.DeleteFunc(f.waiters, Waiter[W].left)
	}
	f.waiters = append(f.waiters, w)
	if len(f.lenders) > 0 {
		f.classify(&f.waiters[len(f.waiters)-1])
	}
}

// lendIfStill has a cap's holders lend their slots if they have all been idle for
// long enough, and one of them may be waiting for itself.
func (f *Finder[W]) lendIfStill(c *blockedCap[W], actions []Action[W]) []Action[W] {
	still, lastHandOver, first := lendAfter, int64(0), c.holders[0]
	for _, h := range c.holders {
		if !h.mayMakeRoom() {
			return actions
		}
		still, lastHandOver = min(still, h.state.Still), max(lastHandOver, h.state.HandedOver)
		if h.handedOverBefore(first) {
			first = h
		}
	}
	if still < lendAfter {
		f.nextLook = min(f.nextLook, policy.After(f.sched.Now(), max(lendAfter-still, leastGap)))
		return actions
	}
	if !f.hasWaiterSince(c.Cap, lastHandOver) {
		return actions
	}
	before := len(actions)
	for _, h := range c.holders {
		if f.lend(h, c.Cap) {
			actions = append(actions, Action[W]{Kind: Lend, Holder: h})
		}
	}
	if f.journal != nil && len(actions) > before {
		f.journal.AddLent(f.describe(c, first))
	}
	return actions
}

// hasWaiterSince reports whether work that arrived as seq, or later, waits for this
// cap, and for no narrower one.
func (f *Finder[W]) hasWaiterSince(c sched.Cap[W], seq int64) bool {
	for _, w := range slices.Backward(f.waiters) {
		if w.Seq < seq {
			break
		}
		if !w.left() && f.waitsFor(w.Ticket.Lane(), c) {
			return true
		}
	}
	return false
}

func (f *Finder[W]) waitsFor(l *sched.Lane[W], c sched.Cap[W]) bool {
	for own := range l.Caps() {
		if own == c {
			return true
		}
		if f.blocks(own) || f.sched.Delayed(own.Lane) {
			break
		}
	}
	return false
}

// lend reports whether the holder has just become a lender.
func (f *Finder[W]) lend(h *Holder[W], c sched.Cap[W]) bool {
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
		f.lenders = map[Request]*Holder[W]{}
	}
	f.lenders[h.Request], h.lent, h.lendsTo = h, true, c
	f.sched.Lend(h.Lane, 1)
	return true
}

// Reclaim has a request's slot count again, if it is lent.
func (f *Finder[W]) Reclaim(r Request) {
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
func (f *Finder[W]) chooseBorrowers() {
	if len(f.lenders) == 0 && f.oldest == nil {
		return
	}
	f.oldest = nil
	for _, h := range f.holders {
		if !h.lent {
			continue
		}
		if f.oldest == nil {
			f.oldest = map[sched.Cap[W]]*Holder[W]{}
		}
		other := f.oldest[h.lendsTo]
		if other == nil || h.handedOverBefore(other) {
			lender := *h // a copy, since the record is used again once its slot is freed
			f.oldest[h.lendsTo] = &lender
		}
	}
	f.waiters = slices.DeleteFunc(f.waiters, Waiter[W].left)
	for i := range f.waiters {
		f.classify(&f.waiters[i])
	}
}

func (h *Holder[W]) handedOverBefore(other *Holder[W]) bool {
	return cmp.Or(cmp.Compare(h.state.HandedOver, other.state.HandedOver), cmp.Compare(h.number, other.number)) < 0
}

// classify makes a waiter a borrower exactly if it arrived after a lender for one of
// its caps was handed over.
//
// A request with the lender's own method goes last. It is more likely to be another
// download that will be held open than the upload which would end one.
func (f *Finder[W]) classify(w *Waiter[W]) {
	for c := range w.Ticket.Lane().Caps() {
		lender := f.oldest[c]
		if lender != nil && w.Seq >= lender.state.HandedOver {
			w.borrower = true
			f.sched.Promote(w.Ticket, w.Seq, w.Method != lender.Method)
			return
		}
	}
	if w.borrower {
		w.borrower = false
		f.sched.Demote(w.Ticket, w.Priority, w.Seq)
	}
}
