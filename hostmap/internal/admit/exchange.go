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

	// Exchange makes one round trip, and returns a reply for each request. It may stop
	// trying on a level once it has granted room[level] leases there.
	Exchange(requests []fleet.Request, room map[int]int) []Reply

	Pause(t Target, d time.Duration)
	Resume(t Target)
}

// A Reply is a coordinator's answer to one request: a lease, or else a denial.
type Reply struct {
	Lease    func()     // ends the lease; nil for a denial
	SetAside func(bool) // takes the lease out of the fleet's global count, or puts it back; may be nil
	Others   int        // requests that the fleet may have open at the host beside this one
	fleet.Denial
}

// leaseUpdates are the changes to leases that go with the next round trip: their ends, and
// their being set aside or put back.
//
// A limiter has one round trip open at a time, so the end of a lease always reaches the
// coordinator no later than the next request does. A slot can therefore be freed as soon
// as the end of its lease is queued here, and that end shares a round trip with the
// request for the next lease.
type leaseUpdates struct {
	calls []func()
	sent  chan struct{} // closed after the round trip; nil until somebody waits for that
}

// endLeaseLocked queues the end of a lease. It returns a channel that is closed after the
// round trip that carries it.
func (l *Limiter) endLeaseLocked(lease func()) <-chan struct{} {
	l.updates.calls = append(l.updates.calls, lease)
	if l.updates.sent == nil {
		l.updates.sent = make(chan struct{})
	}
	return l.updates.sent
}

// An exchange is what one round trip carries: the requests for new leases, and the updates
// to old ones.
type exchange struct {
	*fleet.Batch
	leaseUpdates
}

// nextExchangeLocked returns the round trip that is due, or nil.
func (l *Limiter) nextExchangeLocked() *exchange {
	if l.fleet == nil {
		return nil
	}
	b := l.fleet.Next(len(l.updates.calls) > 0)
	if b == nil {
		return nil
	}
	x := &exchange{b, l.updates}
	l.updates = leaseUpdates{}
	return x
}

// runExchange makes the round trip. It runs on a goroutine of its own, because a lease
// belongs to no waiter until it has arrived.
//
// If the coordinator panics, there is no caller to pass that on to. So the batch's waiters
// are refused with the panic as the cause, and the updates that were not yet made are kept
// for the next round trip.
func (l *Limiter) runExchange(x *exchange) {
	if x.sent != nil {
		defer close(x.sent)
	}
	var replies []Reply
	returned := false
	CatchPanic(func() {
		// Each call is removed before it is made, so that one which panics is not repeated.
		for len(x.calls) > 0 {
			call := x.calls[0]
			x.calls = x.calls[1:]
			call()
		}
		replies = l.cfg.Coordinator.Exchange(x.Requests, x.Room)
		if len(replies) != len(x.Requests) {
			panic(fmt.Sprintf("the coordinator gave %d replies to %d requests", len(replies), len(x.Requests)))
		}
		returned = true
	}, func(panicErr *PanicError) {
		denials := make([]Reply, len(x.Requests))
		for i := range denials {
			denials[i].Refuse = panicErr
		}
		// If the number of replies was wrong, their leases cannot be matched to requests,
		// and must be ended.
		for _, reply := range replies {
			if reply.Lease != nil {
				x.calls = append(x.calls, reply.Lease)
			}
		}
		l.applyReplies(x.Batch, denials, x.calls)
	})
	if returned {
		l.applyReplies(x.Batch, replies, nil)
	}
}

// applyReplies gives each new lease to the waiter that is now first on its lane, and
// passes each denial to the fleet. A lease that nobody can use is ended in the next round
// trip. The lease updates in unsent go with that round trip too.
func (l *Limiter) applyReplies(b *fleet.Batch, replies []Reply, unsent []func()) {
	var d decisions
	var refused []int
	l.mu.Lock()
	l.catchUpLocked()
	for i, reply := range replies {
		if reply.Lease == nil {
			tried := l.fleet.Deny(b, i, reply.Denial)
			if tried && reply.Refuse != nil {
				refused = append(refused, i)
			}
			continue
		}
		ln := l.fleet.Grant(b, i)
		if ln != nil {
			g := l.grantLocked(ln, reply.Lease)
			d.grants = append(d.grants, g)
			g.Slot.state.setLeaseAside, g.Slot.state.others = reply.SetAside, reply.Others
		} else {
			unsent = append(unsent, reply.Lease)
		}
	}
	l.updates.calls = append(l.updates.calls, unsent...)
	longOutages := l.fleet.End(b)
	l.dispatchAndUnlock(nil)

	l.act(d, nil)
	for _, i := range refused {
		l.refuseLane(b.Requests[i], replies[i].Refuse)
	}
	for level, denial := range longOutages {
		l.refuseOverdue(level, denial)
	}
}

// refuseOverdue refuses the work on a level that has waited for the denial's MaxWait or
// longer. It is called once the coordinator's outage has lasted that long.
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

// refuseLane refuses all the work that waits for the request's key on its level.
func (l *Limiter) refuseLane(r fleet.Request, cause error) {
	l.mu.Lock()
	waiting := ticketsOn(r.Level, l.sched.Lanes(Target{Name: r.Key}))
	l.mu.Unlock()
	for _, t := range waiting {
		l.Withdraw(t, cause)
	}
}

// ticketsOn returns the tickets that wait on the given level, in any of the lanes.
func ticketsOn(level int, lanes iter.Seq[*lane]) (tickets []*Ticket) {
	for ln := range lanes {
		if ln.Level() == level {
			tickets = ln.AppendTickets(tickets)
		}
	}
	return tickets
}
