package admit

// decisions are made under the lock, and acted on once it is released.
type decisions struct {
	grants        []Grant
	refusals      []Refusal
	interruptions []func()
	writeLog      bool // start the goroutine that writes the log
}

// dispatchAndUnlock ends an event. It decides what starts and what is refused, sets the
// timer, releases the lock, and then tells the waiters.
//
// handoff, if not nil, is offered the first grant, and reports whether it took it.
//
// One event makes at most stepSize starts and fires as many alarms, and leaves the rest to
// a goroutine. Until that has caught up, other events do neither. If they joined in,
// workers would pile up at the lock, and every caller would wait behind them.
func (l *Limiter) dispatchAndUnlock(handoff func(Grant) bool) {
	if !l.sched.Dirty() && !l.clock.read {
		l.mu.Unlock()
		return
	}
	// few keeps the usual one or two grants on the stack. The exchange must not be a field
	// of d: it is passed to a goroutine, which would make all of d, and so few, escape.
	var few [2]Grant
	var d decisions
	var x *exchange
	more := false
	if !l.dispatchPending {
		x = l.nextExchangeLocked()
		d, more = l.decideLocked(few[:0])
		l.dispatchPending = more
	}
	if l.clock.read {
		l.detector.ScheduleScan()
		d.interruptions, l.interruptions = l.interruptions, nil
	}
	if l.journal != nil {
		d.writeLog = l.journal.WantsWriter()
	}
	l.setTimerLocked()
	l.mu.Unlock()

	if more {
		go l.resumeDispatch()
	}
	l.act(d, handoff)
	if x != nil {
		go l.runExchange(x)
	}
}

// resumeDispatch runs on a goroutine of its own, and takes the next step of a dispatch
// that did not fit into one.
func (l *Limiter) resumeDispatch() {
	l.mu.Lock()
	l.dispatchPending = false
	l.catchUpLocked()
	l.dispatchAndUnlock(nil)
}

// decideLocked makes one step's decisions, and reports whether there may be more. It
// appends to grants, which must be empty.
func (l *Limiter) decideLocked(grants []Grant) (d decisions, more bool) {
	// With a coordinator, work starts only when its lease arrives: see applyReplies.
	if l.fleet == nil {
		for ln := l.sched.Next(); ln != nil && len(grants) < stepSize; ln = l.sched.Next() {
			grants = append(grants, l.grantLocked(ln, nil))
		}
		d.grants = grants
	}
	for l.sched.Dirty() && len(d.refusals) < stepSize {
		t, cause := l.sched.NextRefusal()
		if t == nil {
			break
		}
		d.refusals = append(d.refusals, l.withdrawLocked(t, cause))
	}
	return d, l.sched.Dirty() || l.overdueLocked()
}

// grantLocked takes the lane's next item out of the queue, and makes its slot. lease ends
// the coordinator's lease, and is nil if there is none.
func (l *Limiter) grantLocked(ln *lane, lease func()) Grant {
	t, item := l.sched.Pop(ln)
	l.leftQueueLocked(t)
	return Grant{Ticket: t, Item: item, Slot: l.startLocked(ln, t.Cost, lease, waiterOf(t).Requester())}
}

// act carries out the decisions. The lock must not be held.
func (l *Limiter) act(d decisions, handoff func(Grant) bool) {
	if handoff != nil && len(d.grants) > 0 && handoff(d.grants[0]) {
		d.grants = d.grants[1:]
	}
	for _, g := range d.grants {
		waiterOf(g.Ticket).Admit(g)
	}
	for _, r := range d.refusals {
		waiterOf(r.Ticket).Refuse(r)
	}
	for _, interrupt := range d.interruptions {
		go interrupt()
	}
	if d.writeLog {
		go l.writeLog()
	}
}
