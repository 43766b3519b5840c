package admit

import (
	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// trackLocked tells the standstill detector of a slot that has just started.
func (l *Limiter) trackLocked(s *slotState, from *Requester) {
	running, r := &s.running, from.request
	running.CallSite = from.callSite
	if r != nil {
		running.Request, running.Kind, running.Strict = r, r.Kind, r.Strict
	}
	var task *standstill.RunningSlot
	if from.task.heldLocked() {
		task = &from.task.state.running
	}
	l.detector.Started(running, task)
}

// scanLocked has the detector scan for standstills, and carries out its actions. Calls to
// the transport must not run under the lock, so they are left for the end of the event.
func (l *Limiter) scanLocked() {
	for _, a := range l.detector.Scan() {
		running := a.Slot
		transport := running.Request.(*activity.Request).Transport
		switch a.Kind {
		case standstill.Lend:
			if running.Lease != nil {
				// The borrower needs a lease of its own, so the lender gives up its lease.
				l.updates.calls = append(l.updates.calls, running.Lease)
				running.Lease = nil
				l.fleet.Finishing(running.Lane)
			}
		case standstill.Evict:
			l.interruptions = append(l.interruptions, transport.Evict)
		case standstill.Fail:
			// From now on, every outcome matters, since any answer shows that the host is
			// no longer silent.
			l.needsOutcomes.Store(true)
			l.interruptions = append(l.interruptions, func() { transport.FailSilent(a.Silent) })
		}
	}
}

// Arrivals implements activity.Limiter.
func (l *Limiter) Arrivals() int64 { return l.arrivals.Load() }

// Reclaim implements activity.Limiter.
func (l *Limiter) Reclaim(r *activity.Request) {
	l.mu.Lock()
	l.catchUpLocked()
	l.detector.Reclaim(r)
	l.dispatchAndUnlock(nil)
}
