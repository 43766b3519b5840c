package admit

import "github.com/hostlimit/hostlimit/hostmap/internal/fleet"

// decisions are made under the lock, and acted on after it.
type decisions struct {
	grants   []Grant
	refusals []Refusal
	asks     []*fleet.Ask[Waiter]
}

// dispatchAndUnlock ends an event: it starts all that can now start.
//
// heir, if not nil, is offered the first grant, and reports whether it took it.
func (l *Limiter) dispatchAndUnlock(heir func(Grant) bool) {
	if !l.sched.Touched() && !l.clock.read {
		l.mu.Unlock()
		return
	}
	for {
		// While another goroutine works off a backlog, each event takes only one
		// start, and leaves it the rest. If all joined in, a caller could be kept
		// for as long as the backlog lasts.
		helping := l.dispatching > 0
		var few [2]Grant
		d, more := l.decideLocked(few[:0], helping)
		more = more && !helping
		if more {
			l.dispatching++
		}
		l.setTimerLocked()
		l.mu.Unlock()

		l.act(d, heir)
		if !more {
			return
		}
		heir = nil
		l.mu.Lock()
		l.advanceLocked()
		l.dispatching--
	}
}

// decideLocked makes one step's decisions, and reports whether there may be more.
func (l *Limiter) decideLocked(grants []Grant, onlyOne bool) (d decisions, more bool) {
	if l.fleet != nil {
		for a := l.fleet.Next(); a != nil; a = l.fleet.Next() {
			d.asks = append(d.asks, a)
		}
		return d, false
	}
	for ln := l.sched.Next(); ln != nil; ln = l.sched.Next() {
		if len(grants) == step || len(grants) == 1 && onlyOne {
			more = true
			break
		}
		grants = append(grants, l.grantLocked(ln, nil))
	}
	d.grants = grants
	return d, more
}

// grantLocked starts the lane's best item.
func (l *Limiter) grantLocked(ln *lane, lease func()) Grant {
	t, item := l.sched.Pop(ln)
	return Grant{Ticket: t, Item: item, Slot: l.startLocked(ln, lease)}
}

func (l *Limiter) act(d decisions, heir func(Grant) bool) {
	if heir != nil && len(d.grants) > 0 && heir(d.grants[0]) {
		d.grants = d.grants[1:]
	}
	for _, g := range d.grants {
		g.Ticket.Owner.Admit(g)
	}
	for _, r := range d.refusals {
		r.Ticket.Owner.Refuse(r)
	}
	for _, a := range d.asks {
		go l.ask(a)
	}
}
