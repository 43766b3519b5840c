package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// A Coordinator grants the leases of a fleet.
type Coordinator interface {
	// TryLease returns the function that ends a new lease, or nil and a denial.
	TryLease(fleet.Request) (lease func(), d fleet.Denial)
	Pause(key string, d time.Duration)
}

// ask runs on a goroutine of its own, since a lease belongs to no waiter until
// it has come. There is no caller to pass a panic on to, so the waiters of the
// lane are refused with it.
func (l *Limiter) ask(a *fleet.Ask[Waiter]) {
	answered := false
	Guard(func() {
		lease, denial := l.cfg.Coordinator.TryLease(a.Request)
		answered = true
		if lease == nil {
			l.denied(a, denial)
		} else if !l.granted(a, lease) {
			lease()
		}
	}, func(f *Failure) { l.failed(a, answered, f) })
}

// granted gives the lease to whoever is first on the lane by now, and reports
// whether anyone could use it.
func (l *Limiter) granted(a *fleet.Ask[Waiter], lease func()) bool {
	l.mu.Lock()
	l.advanceLocked()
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
	l.advanceLocked()
	if l.fleet.Denied(a, d) {
		now := l.Stamp()
		for ln := range l.sched.AllLanes {
			for _, t := range ln.Tickets() {
				if ln.Level() == a.Level && now-t.Since >= d.MaxWait {
					overdue = append(overdue, t)
				}
			}
		}
	}
	l.refuseAndUnlock(overdue, d.Err)
}

func (l *Limiter) failed(a *fleet.Ask[Waiter], answered bool, f *Failure) {
	var waiting []*Ticket
	l.mu.Lock()
	l.advanceLocked()
	if !answered {
		l.fleet.Denied(a, fleet.Denial{})
	}
	for ln := range l.sched.Lanes(a.Key) { // a.Lane may have gone by now
		if ln.Level() == a.Level {
			waiting = ln.Tickets()
		}
	}
	l.refuseAndUnlock(waiting, f)
}

// refuseAndUnlock ends an event by refusing queued tickets.
func (l *Limiter) refuseAndUnlock(tickets []*Ticket, cause error) {
	var d decisions
	for _, t := range tickets {
		d.refusals = append(d.refusals, l.withdrawLocked(t, cause))
	}
	l.dispatchAndUnlock(nil)
	l.act(d, nil)
}
