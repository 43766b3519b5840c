package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/internal/activity"
)

// A task keeps its slot while its request waits. So twenty tasks that were redirected to
// one slow host would stop all others. Such a task is set aside: it keeps its host's slot,
// and stops counting against the global cap until its request starts.
//
// That goes for a hop of a redirect, and for a request under the task's own key. Any other
// wait still counts, or tasks that all upload to one full host would pile up in memory.

const (
	// maxSetAside bounds the goroutines and the memory of the tasks that are set aside.
	maxSetAside = 1000

	// A request that waits for something else may come to wait for its host, as when the
	// fleet has answered. It asks again after these gaps, which double.
	firstAsideGap, longestAsideGap = 2 * time.Millisecond, time.Second
)

// trySetAsideLocked sets the task of a queued caller aside if it can. It reports whether
// a later try could succeed where this one did not.
func (l *Limiter) trySetAsideLocked(c *caller) (tryAgain bool) {
	ln, task := c.ticket.Lane(), c.from.task
	if ln == nil || !task.heldLocked() || l.cfg.Sched.MaxTasks > 0 {
		return false
	}
	// Each task that takes this one's place may add to the queue at a redirect's target. That
	// must not make a request run out of time, or find the queue full.
	if ln.Key() != task.Key() && (!c.from.request.Redirected || c.from.hurried) {
		return false
	}
	if ln.Key() != task.Key() && l.cfg.MaxWaiting > 0 && ln.Waiting+l.sched.LevelLimit(1) > l.cfg.MaxWaiting {
		return true
	}
	waitsForHost := l.sched.HostBlocked(ln) || l.fleet != nil && l.fleet.HostBlocked(ln)
	if !waitsForHost || task.state.waitingRequests == 0 && l.tasksSetAside == maxSetAside {
		return true
	}
	c.setAside = true
	task.state.waitingRequests++
	if task.state.waitingRequests == 1 {
		l.setAsideLocked(task.state, true)
	}
	return false
}

// hasOwnLimit reports whether a request's wait is bounded sooner than its task is.
func hasOwnLimit(r *activity.Request, task taskContext) bool {
	if task.Context == nil {
		return false
	}
	own, hasOwn := r.Deadline()
	tasks, _ := task.Deadline()
	return r.QueueTimeout > 0 || hasOwn && !own.Equal(tasks)
}

func (l *Limiter) trySetAside(c *caller) (tryAgain bool) {
	l.mu.Lock()
	l.catchUpLocked()
	tryAgain = l.trySetAsideLocked(c)
	l.dispatchAndUnlock(nil)
	return tryAgain
}

// leftQueueLocked has a task count again when the last of its requests stops waiting.
func (l *Limiter) leftQueueLocked(t *Ticket) {
	c, isCaller := t.Owner.(*caller)
	if !isCaller || !c.setAside || !c.from.task.heldLocked() {
		return
	}
	task := c.from.task.state
	task.waitingRequests--
	if task.waitingRequests == 0 {
		l.setAsideLocked(task, false)
	}
}

// setAsideLocked changes whether a task counts, here and in the fleet.
func (l *Limiter) setAsideLocked(task *slot, aside bool) {
	n := -1
	if aside {
		n = 1
	}
	l.tasksSetAside += n
	l.sched.SetAside(task.lane.Level(), n)
	tellFleet := task.setLeaseAside
	if tellFleet == nil || task.holder.Lease == nil { // the second if it is being released
		return
	}
	l.ends.leases = append(l.ends.leases, func() { tellFleet(aside) })
	if aside {
		l.fleet.MadeRoom(task.lane.Level())
	}
}
