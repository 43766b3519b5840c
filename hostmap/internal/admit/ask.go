package admit

import (
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// A Coordinator grants the leases of a fleet.
type Coordinator interface {
	// TryLease returns the function that ends a new lease, or nil and a denial.
	TryLease(fleet.Request) (lease func(), d fleet.Denial)
	Pause(key string, d time.Duration)
	Resume(key string)
}

// ask runs on a goroutine of its own, since a lease belongs to no waiter until
// it has come. There is no caller to pass the coordinator's panic on to, so the
// waiters of the lane are refused with it.
func (l *Limiter) ask(a *fleet.Ask[Waiter]) {
	var lease func()
	var denial fleet.Denial
	answered := false
	Guard(func() {
		lease, denial = l.cfg.Coordinator.TryLease(a.Request)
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
	case lease == nil:
		l.denied(a, denial)
	case !l.granted(a, lease):
		Guard(lease, func(f *Failure) { l.refuseLane(a.Level, a.Key, f) })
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
	var overdue []*Ticket
	l.mu.Lock()
	l.catchUpLocked()
	if l.fleet.Denied(a, d) {
		now := l.Stamp()
		for ln := range l.sched.AllLanes {
			if ln.Level() == a.Level {
				overdue = ln.AppendTickets(overdue)
			}
		}
		overdue = slices.DeleteFunc(overdue, func(t *Ticket) bool { return now-t.Since < d.MaxWait })
	}
	l.dispatchAndUnlock(nil)
	for _, t := range overdue {
		l.Withdraw(t, d.Err)
	}
}

// refuseLane refuses those who wait for a key on a level.
func (l *Limiter) refuseLane(level int, key string, cause error) {
	var waiting []*Ticket
	l.mu.Lock()
	for ln := range l.sched.Lanes(key) {
		if ln.Level() == level {
			waiting = ln.AppendTickets(waiting)
		}
	}
	l.mu.Unlock()
	for _, t := range waiting {
		l.Withdraw(t, cause)
	}
}
