package admit

import (
	"context"

	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// A Requester says where some work comes from.
type Requester struct {
	origin  *CallSite         // nil without a logger
	task    Slot              // of the task that asked, if any
	request *activity.Request // nil unless the transport asked
	hurried bool              // that request has a time limit that its task has not
}

// RequesterOf returns the source of the tasks that its caller starts under ctx, and
// their level.
func (l *Limiter) RequesterOf(ctx context.Context) (s Requester, level int) {
	task := l.taskOf(ctx)
	return Requester{origin: l.here(), task: task.slot}, task.level + 1
}

// recordLocked tells the finder of a slot that has just started.
func (l *Limiter) recordLocked(s *slot, from *Requester) {
	h, r := &s.holder, from.request
	h.CallSite = from.origin
	if r != nil {
		h.Request, h.Kind, h.Strict = r, r.Kind, r.Strict
	}
	var task *standstill.RunningSlot
	if from.task.heldLocked() {
		task = &from.task.state.holder
	}
	l.detector.Started(h, task)
}

// lookLocked has the finder look for standstills. What the transport must do about
// them is left for the end of the event.
func (l *Limiter) lookLocked() {
	for _, a := range l.detector.Scan() {
		h := a.Slot
		transport := h.Request.(*activity.Request).Transport
		switch a.Kind {
		case standstill.Lend:
			if h.Lease != nil {
				l.ends.leases, h.Lease = append(l.ends.leases, h.Lease), nil
				l.fleet.Finishing(h.Lane)
			}
		case standstill.Evict:
			l.interruptions = append(l.interruptions, transport.Evict)
		case standstill.Fail:
			l.listens.Store(true) // for the answer that shows that the host is not mute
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
