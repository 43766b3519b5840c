package admit

import (
	"fmt"
	"iter"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// A Coordinator grants the leases of a fleet.
type Coordinator interface {
	// Join is called once. The coordinator may call resumed when another process
	// has ended a pause.
	Join(resumed func(Target))

	// Exchange makes one round trip. It returns an answer for each request, and may stop
	// trying once it has granted room[level].
	Exchange(requests []fleet.Request, room map[int]int) []Reply

	Pause(t Target, d time.Duration)
	Resume(t Target)
}

// An Reply has the function that ends a new lease, or else a denial.
type Reply struct {
	Lease    func()
	SetAside func(bool) // may be nil
	Others   int        // requests that the fleet may have open at the host beside this one
	fleet.Denial
}

// ends is the leases to end with the next round trip.
//
// A limiter has a single trip open at a time, so a lease's end always reaches the fleet
// before a later ask does. So a slot is freed as soon as the end of its lease is in
// line, and the two take one round trip between them.
type ends struct {
	leases []func()
	sent   chan struct{} // closed after the trip; nil until somebody waits
}

// endLeaseLocked returns a channel that is closed when the fleet has been told.
func (l *Limiter) endLeaseLocked(lease func()) <-chan struct{} {
	l.ends.leases = append(l.ends.leases, lease)
	if l.ends.sent == nil {
		l.ends.sent = make(chan struct{})
	}
	return l.ends.sent
}

// An exchange is one round trip.
type exchange struct {
	*fleet.Batch
	ends
}

// nextExchangeLocked returns the round trip that is due, or nil.
func (l *Limiter) nextExchangeLocked() *exchange {
	if l.fleet == nil {
		return nil
	}
	b := l.fleet.Next(len(l.ends.leases) > 0)
	if b == nil {
		return nil
	}
	x := &exchange{b, l.ends}
	l.ends = ends{}
	return x
}

// exchange runs on a goroutine of its own, since a lease belongs to no waiter until it
// has come. There is no caller to pass the coordinator's panic on to, so the waiters
// are refused with it.
func (l *Limiter) exchange(x *exchange) {
	if x.sent != nil {
		defer close(x.sent)
	}
	var answers []Reply
	returned := false
	CatchPanic(func() {
		for len(x.leases) > 0 {
			lease := x.leases[0]
			x.leases = x.leases[1:]
			lease()
		}
		answers = l.cfg.Coordinator.Exchange(x.Requests, x.Room)
		if len(answers) != len(x.Requests) {
			panic(fmt.Sprintf("the coordinator gave %d replies to %d requests", len(answers), len(x.Requests)))
		}
		returned = true
	}, func(f *PanicError) {
		refusals := make([]Reply, len(x.Requests))
		for i := range refusals {
			refusals[i].Refuse = f
		}
		for _, a := range answers { // too few or too many
			if a.Lease != nil {
				x.leases = append(x.leases, a.Lease)
			}
		}
		l.answered(x.Batch, refusals, x.leases)
	})
	if returned {
		l.answered(x.Batch, answers, nil)
	}
}

// answered gives each lease to whoever is first on its lane by now, and ends those that
// nobody can use, as well as those that are already unwanted.
func (l *Limiter) answered(b *fleet.Batch, answers []Reply, unwanted []func()) {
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
			g := l.grantLocked(ln, a.Lease)
			d.grants = append(d.grants, g)
			g.Slot.state.setLeaseAside, g.Slot.state.others = a.SetAside, a.Others
		} else {
			unwanted = append(unwanted, a.Lease)
		}
	}
	l.ends.leases = append(l.ends.leases, unwanted...)
	overdue := l.fleet.End(b)
	l.dispatchAndUnlock(nil)

	l.act(d, nil)
	for _, i := range refused {
		l.refuseLane(b.Requests[i], answers[i].Refuse)
	}
	for level, denial := range overdue {
		l.refuseOverdue(level, denial)
	}
}

// refuseOverdue refuses those on a level who have sat out an outage's MaxWait.
func (l *Limiter) refuseOverdue(level int, d fleet.Denial) {
	l.mu.Lock()
	waiting := ticketsOn(level, l.sched.AllLanes)
	l.mu.Unlock()
	now := l.Timestamp()
	for _, t := range waiting {
		if now-t.Since >= d.MaxWait {
			l.Withdraw(t, d.Err)
		}
	}
}

// refuseLane refuses those who wait for a request's key and level.
func (l *Limiter) refuseLane(r fleet.Request, cause error) {
	l.mu.Lock()
	waiting := ticketsOn(r.Level, l.sched.Lanes(Target{Name: r.Key}))
	l.mu.Unlock()
	for _, t := range waiting {
		l.Withdraw(t, cause)
	}
}

// ticketsOn returns the tickets that wait in those of the lanes that are on a level.
func ticketsOn(level int, lanes iter.Seq[*lane]) (tickets []*Ticket) {
	for ln := range lanes {
		if ln.Level() == level {
			tickets = ln.AppendTickets(tickets)
		}
	}
	return tickets
}
