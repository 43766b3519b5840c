package admit

// decisions are made under the lock, and acted on after it.
type decisions struct {
	grants        []Grant
	refusals      []Refusal
	interruptions []func()
	log           bool // start its goroutine
}

// dispatchAndUnlock ends an event: it starts all that can now start.
//
// heir, if not nil, is offered the first grant, and reports whether it took it.
func (l *Limiter) dispatchAndUnlock(handoff func(Grant) bool) {
	if !l.sched.Dirty() && !l.clock.read {
		l.mu.Unlock()
		return
	}
	// One event makes at most a step of starts and rings a step of alarms, and leaves
	// the rest to a goroutine. Until that has caught up, other events do neither. If
	// they joined in, workers would pile up at the lock, and every caller would wait
	// behind them.
	var few [2]Grant
	var d decisions
	var x *exchange // In d, it would make few escape to the heap.
	handOver := false
	if !l.backlog {
		x = l.nextExchangeLocked()
		d, handOver = l.decideLocked(few[:0])
		l.backlog = handOver
	}
	if l.clock.read {
		l.detector.ScheduleScan()
		d.interruptions, l.interruptions = l.interruptions, nil
	}
	if l.journal != nil {
		d.log = l.journal.WantsWriter()
	}
	l.setTimerLocked()
	l.mu.Unlock()

	if handOver {
		go l.resumeDispatch()
	}
	l.act(d, handoff)
	if x != nil {
		go l.exchange(x)
	}
}

func (l *Limiter) resumeDispatch() {
	l.mu.Lock()
	l.backlog = false
	l.catchUpLocked()
	l.dispatchAndUnlock(nil)
}

// decideLocked makes one step's decisions, and reports whether there may be more.
func (l *Limiter) decideLocked(grants []Grant) (d decisions, more bool) {
	if l.fleet == nil { // A fleet's starts are made when its answers come.
		for ln := l.sched.Next(); ln != nil && len(grants) < step; ln = l.sched.Next() {
			grants = append(grants, l.grantLocked(ln, nil))
		}
		d.grants = grants
	}
	for l.sched.Dirty() && len(d.refusals) < step {
		t, cause := l.sched.NextRefusal()
		if t == nil {
			break
		}
		d.refusals = append(d.refusals, l.withdrawLocked(t, cause))
	}
	return d, l.sched.Dirty() || l.overdueLocked()
}

// grantLocked starts the lane's best item.
func (l *Limiter) grantLocked(ln *lane, lease func()) Grant {
	t, item := l.sched.Pop(ln)
	l.leftQueueLocked(t)
	return Grant{Ticket: t, Item: item, Slot: l.startLocked(ln, t.Cost, lease, waiterOf(t).Requester())}
}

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
	if d.log {
		go l.writeLog()
	}
}
