package redislimit

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
)

// This file decides what goes in each call of the script, and applies the call's outcome.

const (
	// keysPerCall bounds the keys that a call names for its leases, pause updates and attempts.
	// A higher bound would need fewer round trips. This one, with a few more keys for each level,
	// stays under 3,000 arguments, and ElastiCache Serverless allows 3,999. It also keeps a burst
	// from making a call so slow that it is taken for a hang.
	keysPerCall = 2800

	// A pause update has a key and a name. An attempt's lane has four keys: its leases, its
	// line, its pause and its bucket.
	keysPerPauseUpdate, keysPerLane = 2, 4

	// maxAuditTime is how long an ended lease is looked for on the server, unless LeaseTTL is
	// shorter. A longer time covers a slower failover, but keeps an idle process polling.
	maxAuditTime = 30 * time.Second
)

// A scriptCall is one run of the script, which is one round trip.
type scriptCall struct {
	began              time.Time
	releases, renewals []*lease
	setAside, putBack  []*lease
	pauseUpdates       map[hostmap.Target]pauseUpdate
	resumedSince       string // the server's time after which resumes are wanted, or "" for none
	auditedLevels      []int  // the levels on which the server is to list this process's leases
	operations         []*operation
	numAttempts        int // in all the operations
	keysLeft           int // what is left of keysPerCall

	isCheck    bool // It includes the periodic check: see checkInterval.
	isProbe    bool // It is made during an outage, and tests whether that is over.
	mayConnect bool // It may have to open a connection, so it is allowed more time.
	input      scriptInput

	resumed []hostmap.Target // set from the reply: the pauses that the limiters must drop
}

// dequeue removes and returns as many leases from the head of a queue as the call has room for.
func (call *scriptCall) dequeue(queue *[]*lease) []*lease {
	all, n := *queue, 0
	for _, l := range all {
		keys := len(l.lanes())
		if keys > call.keysLeft {
			break
		}
		call.keysLeft -= keys
		n++
	}
	*queue = all[n:]
	return all[:n:n]
}

// buildCallLocked moves as much pending work as fits into a new call.
func (c *Coordinator) buildCallLocked() *scriptCall {
	call := &scriptCall{began: time.Now(), isProbe: c.outage.err != nil, keysLeft: keysPerCall}
	call.mayConnect = !call.isProbe && call.began.Sub(c.outage.lastCallEnded) > reconnectAfter
	c.addLeaseUpkeepLocked(call)
	c.addPauseUpdatesLocked(call)
	c.addCheckLocked(call)
	// An operation must not overtake a change that was recorded before it. Nor may it overtake
	// renewals, so that after an outage this process takes no new lease until the server counts
	// its running work.
	if !c.hasUnsentLocked() && len(c.leases.toRenew) == 0 {
		c.addOperationsLocked(call)
	}
	c.outage.probeWanted = false
	call.input = c.encodeLocked(call)
	return call
}

// hasUnsentLocked reports whether a recorded change is yet to be put in a call.
func (c *Coordinator) hasUnsentLocked() bool {
	return len(c.leases.toRelease)+len(c.leases.toMove)+len(c.pauseUpdates) > 0
}

// addLeaseUpkeepLocked adds renewals, releases, and the leases that were set aside or put back.
// Renewals come first, or a steady stream of releases could let live leases expire. A round of
// them may take several calls.
func (c *Coordinator) addLeaseUpkeepLocked(call *scriptCall) {
	table := &c.leases
	renewalDue := call.isProbe || !call.began.Before(c.renewAt)
	if renewalDue && len(table.toRenew) == 0 {
		table.toRenew = slices.Collect(maps.Values(table.held))
		c.renewAt = call.began.Add(c.opts.LeaseTTL / 3)
	}
	for _, l := range call.dequeue(&table.toRenew) {
		if table.held[l.id] != nil {
			call.renewals = append(call.renewals, l)
			l.sent = true
		}
	}
	call.releases = call.dequeue(&table.toRelease)
	for _, l := range call.dequeue(&table.toMove) {
		switch {
		case table.held[l.id] == nil: // It has ended since it moved.
		case l.aside:
			call.setAside = append(call.setAside, l)
		default:
			call.putBack = append(call.putBack, l)
			l.sent = true
		}
	}
}

func (c *Coordinator) addPauseUpdatesLocked(call *scriptCall) {
	call.pauseUpdates = map[hostmap.Target]pauseUpdate{}
	for target, update := range c.pauseUpdates {
		if call.keysLeft < keysPerPauseUpdate {
			break
		}
		call.keysLeft -= keysPerPauseUpdate
		call.pauseUpdates[target] = update
		delete(c.pauseUpdates, target)
	}
}

// addCheckLocked adds the periodic check if it is due. While a pause is watched, every call asks
// for resumes, whether or not it is a check.
func (c *Coordinator) addCheckLocked(call *scriptCall) {
	call.isCheck = call.isProbe || !call.began.Before(c.checkAt)
	if call.isCheck {
		call.auditedLevels = slices.Collect(maps.Keys(c.leases.endedLevels))
		c.checkAt = call.began.Add(checkInterval)
		c.watcher.expire(call.began, len(c.liveMembersLocked()) > 0)
	}
	if c.watcher.active() {
		call.resumedSince = c.watcher.serverTime
	}
}

func (c *Coordinator) addOperationsLocked(call *scriptCall) {
	for len(c.operations) > 0 && keysPerLane*len(c.operations[0].lanes) <= call.keysLeft {
		op := c.operations[0]
		call.keysLeft -= keysPerLane * len(op.lanes)
		c.operations[0] = nil
		c.operations = c.operations[1:]
		call.operations = append(call.operations, op)
		call.numAttempts += len(op.attempts)
		for _, a := range op.attempts {
			a.lease.sent = true
		}
	}
}

// finishCallLocked applies the outcome of the open call, and wakes its callers. A failure also
// fails the operations that are still queued, so that they do not each wait for a timeout.
func (c *Coordinator) finishCallLocked(call *scriptCall, out scriptOutput, err error) {
	c.openCall = nil
	if err != nil {
		c.requeueLocked(call, err)
	} else {
		c.applyReplyLocked(call, out)
		err = out.outOfMemory
	}
	c.updateOutageLocked(call, err)
	if err == nil {
		c.deliverLocked(call, out.decisions)
		return
	}
	for _, op := range call.operations {
		op.fail(err)
	}
	for _, op := range c.operations {
		op.fail(c.outage.err)
	}
	c.operations = nil
}

// applyReplyLocked applies everything in a reply but its decisions.
func (c *Coordinator) applyReplyLocked(call *scriptCall, out scriptOutput) {
	// Any time beyond callTimeout was spent on connecting, and is no part of a usual round trip.
	c.roundTrip = min(time.Since(call.began), c.callTimeout())
	c.watcher.serverTime = out.serverTime
	if call.isCheck {
		// The interval counts from the reply, or over a slow link every call would be a check.
		c.checkAt = time.Now().Add(checkInterval)
	}
	call.resumed = c.watcher.applyResumes(out.resumedNames, call.pauseUpdates, c.pauseUpdates)
	if call.isProbe {
		call.resumed = append(call.resumed, c.watcher.dropForeign()...)
	}
	c.leases.audit(out.listedLeases)
	if len(call.auditedLevels) > 0 {
		c.leases.forgetEnded(call.began.Add(-min(c.opts.LeaseTTL, maxAuditTime)))
		// A new primary may have missed grants as well as releases, and a renewal writes them
		// again. If this call had renewals, another try at once would do no better.
		if len(call.renewals) == 0 && c.leases.anyMissing(call.auditedLevels, out.listedLeases) {
			c.renewAt = time.Time{}
		}
	}
}

// deliverLocked gives each of a call's operations its decisions, and wakes its caller.
func (c *Coordinator) deliverLocked(call *scriptCall, decisions []decision) {
	for _, op := range call.operations {
		op.decisions = decisions[:len(op.attempts)]
		decisions = decisions[len(op.attempts):]
		// Pauses are watched here, and not by the caller. The next call may be built before the
		// caller runs, and would then pass over a resume without asking for it.
		for i, d := range op.decisions {
			target := hostmap.Target{Name: op.attempts[i].Key}
			if d.byGroup {
				target = hostmap.Target{Name: op.attempts[i].Group, IsGroup: true}
			}
			c.watcher.watch(target, time.Now(), d.pauseLeft, false)
		}
		close(op.done)
	}
}

// requeueLocked queues the changes of a failed call again, and drops those that have become too
// old to matter.
func (c *Coordinator) requeueLocked(call *scriptCall, err error) {
	c.leases.toRelease = slices.Concat(call.releases, c.leases.toRelease)
	c.leases.toMove = append(c.leases.toMove, call.setAside...)
	// The next call is a probe, which begins a new round of renewals. That also rewrites the
	// leases in call.putBack.
	c.leases.toRenew = nil
	for target, update := range call.pauseUpdates {
		later, found := c.pauseUpdates[target]
		if found {
			update = update.followedBy(later)
		}
		c.pauseUpdates[target] = update
	}

	maxReleaseAge := c.opts.LeaseTTL
	maxUpdateAge := max(c.opts.LeaseTTL, c.opts.MaxOutage)
	if errors.Is(err, redis.ErrClosed) { // A closed client never works again.
		maxReleaseAge, maxUpdateAge = 0, 0
		c.watcher.pauses = nil
	}
	c.leases.dropExpired(time.Now().Add(-maxReleaseAge))
	maps.DeleteFunc(c.pauseUpdates, func(_ hostmap.Target, u pauseUpdate) bool { return time.Since(u.at) >= maxUpdateAge })
}

// finishLateCallLocked handles the return of a call that had timed out. The call may have written
// leases that have been released since, so a check for them is made at once.
func (c *Coordinator) finishLateCallLocked(call *scriptCall, err error) {
	// A late error may give the cause of an outage, but must not start one: a newer call may
	// have succeeded.
	if err != nil && c.outage.err != nil {
		c.updateOutageLocked(call, err)
	}
	c.checkAt = time.Time{}
	c.wakeSenderLocked()
}
