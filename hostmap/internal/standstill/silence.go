package standstill

import (
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// failIfSilent appends a Fail for the requests that have kept a cap full for failAfter
// without progress, while work waited. If the cap is one of tasks, those are the tasks'
// requests. It fails none if any of them has made progress in that time.
func (d *Detector) failIfSilent(c *blockedCap, actions []Action) []Action {
	now := d.sched.Now()
	tooRecent := func(slot *RunningSlot) bool { return now-max(slot.blockingSince, slot.lastRequestEnd) < failAfter }
	if slices.ContainsFunc(c.slots, tooRecent) {
		return actions
	}
	requests := c.slots
	if c.Level > 0 {
		requests = d.requestsOf(c.slots)
	}
	progressed := func(slot *RunningSlot) bool { return slot.Request != nil && slot.state.SinceProgress < failAfter }
	if slices.ContainsFunc(requests, progressed) {
		return actions
	}
	for _, slot := range requests {
		if slot.Request != nil && !slot.state.Exempt && !slot.state.Idle && !slot.ending {
			slot.ending = true
			actions = append(actions, Action{Kind: Fail, Slot: slot, Silent: slot.state.SinceProgress})
			// Limit the host to one slot, so that its waiters do not take back all that
			// are freed. The limit must last until its next request can have been failed
			// as well.
			d.sched.Change(sched.Target{Name: slot.Lane.Key()}, func(host *policy.Host, now policy.Time) { host.MarkSilent(now, 2*failAfter) })
		}
	}
	return actions
}

// requestsOf returns the running requests of some tasks, which are given oldest first.
// That includes the requests of tasks nested in them. A request that was sent without its
// task's context is assumed to belong to an older task with the same key.
func (d *Detector) requestsOf(tasks []*RunningSlot) (requests []*RunningSlot) {
	isGiven, oldest := map[*RunningSlot]bool{}, map[string]uint64{}
	for _, task := range slices.Backward(tasks) {
		isGiven[task] = true
		oldest[task.Lane.Key()] = task.number
	}
	for _, slot := range d.slots {
		if slot.Request == nil {
			continue
		}
		number, sameKey := oldest[slot.Lane.Key()]
		belongs := slot.task == nil && sameKey && number < slot.number
		for task := slot.runningTask(); task != nil; task = task.runningTask() {
			belongs = belongs || isGiven[task]
		}
		if belongs {
			requests = append(requests, slot)
		}
	}
	return requests
}
