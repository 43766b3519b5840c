package admit

import (
	"time"

	"github.com/hostlimit/hostlimit/internal/activity"
)

// A task keeps its slot while its HTTP request waits. So twenty tasks that were redirected
// to one slow host would fill the global cap and stop all other tasks. Such a task is set
// aside: it keeps its host's slot, but stops counting against the global cap until its
// request leaves the queue.
//
// Only two kinds of request set their task aside: a later hop of a redirect, and a request
// for the task's own key. If any wait did so, tasks that all upload to one full host would
// pile up in memory.

const (
	// maxSetAside is the most tasks that are set aside at once. A higher bound would get
	// past more slow hosts, but each such task keeps its goroutine and its memory.
	maxSetAside = 1000

	// A request that waits for something else may later come to wait for its host, as when
	// the coordinator denies it a lease. So it tries again to set its task aside, after
	// gaps that double. Shorter gaps would notice that sooner, but take the lock more often.
	firstAsideGap   = 2 * time.Millisecond
	longestAsideGap = time.Second
)

// trySetAsideLocked sets the task of a queued caller aside if it can. It reports whether
// a later try could succeed where this one did not.
func (l *Limiter) trySetAsideLocked(c *caller) (tryAgain bool) {
	ln, task := c.ticket.Lane(), c.from.task
	hardCap := l.cfg.Sched.MaxTasks > 0 // MaxTasks counts every task, even one that waits.
	if ln == nil || !task.heldLocked() || hardCap {
		return false
	}
	if ln.Key() != task.Key() {
		// Each task that starts in this one's place may be redirected to the same host, and
		// lengthen its queue. That must not make a request run out of time, or find the
		// queue full.
		if !c.from.request.Redirected || c.from.ownTimeLimit {
			return false
		}
		taskCap := l.sched.LevelLimit(1)
		if l.cfg.MaxWaiting > 0 && ln.Waiting+taskCap > l.cfg.MaxWaiting {
			return true
		}
	}
	waitsForHost := l.sched.HostBlocked(ln) || l.fleet != nil && l.fleet.HostBlocked(ln)
	tooManyAside := task.state.waitingRequests == 0 && l.tasksSetAside == maxSetAside
	if !waitsForHost || tooManyAside {
		return true
	}
	c.setAside = true
	task.state.waitingRequests++
	if task.state.waitingRequests == 1 {
		l.setAsideLocked(task.state, true)
	}
	return false
}

// hasOwnTimeLimit reports whether a task's request has a QueueTimeout, or a deadline other
// than the task's. It is false for a request that belongs to no task.
func hasOwnTimeLimit(r *activity.Request, task taskContext) bool {
	if task.Context == nil {
		return false
	}
	deadline, hasDeadline := r.Deadline()
	taskDeadline, _ := task.Deadline()
	return r.QueueTimeout > 0 || hasDeadline && !deadline.Equal(taskDeadline)
}

func (l *Limiter) trySetAside(c *caller) (tryAgain bool) {
	l.mu.Lock()
	l.catchUpLocked()
	tryAgain = l.trySetAsideLocked(c)
	l.dispatchAndUnlock(nil)
	return tryAgain
}

// leftQueueLocked is called for each ticket that is granted or withdrawn. If that was the
// last request to keep its task set aside, the task counts against the global cap again.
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

// setAsideLocked takes a task out of the global count, or puts it back, both in this
// process and in the fleet.
func (l *Limiter) setAsideLocked(task *slotState, aside bool) {
	n := -1
	if aside {
		n = 1
	}
	l.tasksSetAside += n
	l.sched.SetAside(task.lane.Level(), n)
	tellFleet := task.setLeaseAside
	// The lease is nil once Release has queued its end, and SetAside must not follow that.
	if tellFleet == nil || task.running.Lease == nil {
		return
	}
	l.updates.calls = append(l.updates.calls, func() { tellFleet(aside) })
	if aside {
		l.fleet.MadeRoom(task.lane.Level())
	}
}
