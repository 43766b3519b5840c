package admit

import (
	"iter"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// A Coordinator grants the leases of a fleet.
type Coordinator interface {
	TryLease(fleet.Request) Answer
	Pause(key string, d time.Duration)
	Resume(key string)

	// Batch returns nil if the coordinator takes no batches. It may call resumed
	// when another process has resumed a key.
	Batch(resumed func(key string)) TryLeases
}

// An Answer has the function that ends a new lease, or else a denial.
type Answer struct {
	Lease func()
	fleet.Denial
}

// ask runs on a goroutine of its own, since a lease belongs to no waiter until
// it has come. There is no caller to pass the coordinator's panic on to, so the
// waiters of the lane are refused with it.
func (l *Limiter) ask(a *fleet.Ask[Waiter]) {
	var answer Answer
	answered := false
	Guard(func() {
		answer = l.cfg.Coordinator.TryLease(a.Request)
		answered = true
	}, func(f *Failure) {
		l.refuseLane(a.Level, a.Key, f)
		l.mu.Lock()
		l.catchUpLocked()
		l.fleet.Failed(a)
		l.dispatchAndUnlock(nil)
	})
	switch {
	case !answered:
	case answer.Lease == nil:
		l.denied(a, answer.Denial)
	case !l.granted(a, answer.Lease):
		Guard(answer.Lease, func(f *Failure) { l.refuseLane(a.Level, a.Key, f) })
	}
}

// granted gives the lease to whoever is first on the lane by now, and reports
// whether anyone could use it.
func (l *Limiter) granted(a *fleet.Ask[Waiter], lease func()) bool {
	l.mu.Lock()
	l.catchUpLocked()
	if !l.fleet.Granted(a) {
		l.dispatchAndUnlock(nil)
		return false
	}
	g := l.grantLocked(a.Lane, lease)
	l.fleet.Left(a.Lane, a.Level)
	l.dispatchAndUnlock(nil)
	g.Ticket.Owner.Admit(g)
	return true
}

func (l *Limiter) denied(a *fleet.Ask[Waiter], d fleet.Denial) {
	if d.Refuse != nil {
		l.refuseLane(a.Level, a.Key, d.Refuse)
	}
	l.mu.Lock()
	l.catchUpLocked()
	tooLong := l.fleet.Denied(a, d)
	l.dispatchAndUnlock(nil)
	if tooLong {
		l.refuseOverdue(a.Level, d)
	}
}

// refuseOverdue refuses those on a level who have sat out an outage's MaxWait.
func (l *Limiter) refuseOverdue(level int, d fleet.Denial) {
	l.mu.Lock()
	waiting := ticketsOn(level, l.sched.AllLanes)
	l.mu.Unlock()
	now := l.Stamp()
	for _, t := range waiting {
		if now-t.Since >= d.MaxWait {
			l.Withdraw(t, d.Err)
		}
	}
}

// refuseLane refuses those who wait for a key on a level.
func (l *Limiter) refuseLane(level int, key string, cause error) {
	l.mu.Lock()
	waiting := ticketsOn(level, l.sched.Lanes(key))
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
