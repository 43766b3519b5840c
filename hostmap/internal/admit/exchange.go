package admit

import (
	"fmt"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// TryLeases is a coordinator's way to take many leases in one round trip, and to
// send with them the ends of those whose release has been called. It returns an
// answer for each request, and may stop trying once it has granted room[level].
type TryLeases = func(requests []fleet.Request, room map[int]int) []Answer

// An exchange is the state of the one goroutine that calls TryLeases.
//
// Since there is only one, a lease's end always reaches the fleet before a later
// ask does. So a slot is freed as soon as the end of its lease is in line, and
// the two take one round trip between them.
type exchange struct {
	running bool
	ending  []func()      // the leases to end with the next round trip
	ended   chan struct{} // closed after that; nil until somebody waits
}

// endLeaseLocked returns a channel that is closed when the fleet has been told.
func (l *Limiter) endLeaseLocked(lease func()) <-chan struct{} {
	x := &l.exchange
	x.ending = append(x.ending, lease)
	if x.ended == nil {
		x.ended = make(chan struct{})
	}
	return x.ended
}

// startsExchangeLocked reports whether the caller must start the goroutine.
func (l *Limiter) startsExchangeLocked() bool {
	x := &l.exchange
	wanted := l.fleet.Gather() || len(x.ending) > 0
	if !wanted || x.running {
		return false
	}
	x.running = true
	return true
}

func (l *Limiter) runExchange() {
	for l.roundTrip() {
		continue
	}
}

// roundTrip reports whether this goroutine should make another.
func (l *Limiter) roundTrip() bool {
	l.mu.Lock()
	l.catchUpLocked()
	b, ending, ended := l.fleet.NextBatch(), l.exchange.ending, l.exchange.ended
	idle := len(b.Requests) == 0 && len(ending) == 0
	l.exchange = exchange{running: !idle}
	l.dispatchAndUnlock(nil)
	if idle {
		return false
	}
	if ended != nil {
		defer close(ended)
	}

	var answers []Answer
	returned := false
	Guard(func() {
		for len(ending) > 0 {
			lease := ending[0]
			ending = ending[1:]
			lease()
		}
		answers = l.tryLeases(b.Requests, b.Room)
		if len(answers) != len(b.Requests) {
			panic(fmt.Sprintf("the coordinator gave %d replies to %d requests", len(answers), len(b.Requests)))
		}
		returned = true
	}, func(f *Failure) { // as in ask, the waiters are refused with it
		refusals := make([]Answer, len(b.Requests))
		for i := range refusals {
			refusals[i].Refuse = f
		}
		for _, a := range answers { // too few or too many
			if a.Lease != nil {
				ending = append(ending, a.Lease)
			}
		}
		l.answered(b, refusals, ending)
		go l.runExchange() // since nothing stops a Goexit
	})
	if returned {
		l.answered(b, answers, nil)
	}
	return returned
}

// answered acts on the answers to a batch. ending is leases that are still to end.
func (l *Limiter) answered(b *fleet.Batch[Waiter], answers []Answer, ending []func()) {
	var d decisions
	var refused []int
	l.mu.Lock()
	l.catchUpLocked()
	for i, a := range answers {
		if a.Lease == nil {
			if l.fleet.Deny(b, i, a.Denial) && a.Refuse != nil {
				refused = append(refused, i)
			}
			continue
		}
		ln := l.fleet.Take(b, i)
		if ln != nil {
			d.grants = append(d.grants, l.grantLocked(ln, a.Lease))
		} else {
			ending = append(ending, a.Lease)
		}
	}
	l.exchange.ending = append(l.exchange.ending, ending...)
	overdue := l.fleet.End(b)
	l.dispatchAndUnlock(nil)

	l.act(d, nil)
	for _, i := range refused {
		l.refuseLane(b.Requests[i].Level, b.Requests[i].Key, answers[i].Refuse)
	}
	for level, denial := range overdue {
		l.refuseOverdue(level, denial)
	}
}
