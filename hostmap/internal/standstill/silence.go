package standstill

import (
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// failIfSilent fails the requests that have kept a cap full and silent for too long
// while work waited. If the cap is one of tasks, those are the tasks' requests.
func (f *Detector) failIfSilent(c *blockedCap, actions []Action) []Action {
	now := f.sched.Now()
	if slices.ContainsFunc(c.holders, func(h *RunningSlot) bool { return now-max(h.blockingSince, h.lastRequest) < failAfter }) {
		return actions
	}
	behind := c.holders
	if c.Level > 0 {
		behind = f.requestsOf(c.holders)
	}
	if slices.ContainsFunc(behind, func(h *RunningSlot) bool { return h.Request != nil && h.state.SinceProgress < failAfter }) {
		return actions
	}
	for _, h := range behind {
		if h.Request != nil && !h.state.Exempt && !h.state.Idle && !h.ending {
			h.ending, actions = true, append(actions, Action{Kind: Fail, Slot: h, Silent: h.state.SinceProgress})
			// The host must stay muted until its next request has been silent for as long.
			f.sched.Change(sched.Target{Name: h.Lane.Key()}, func(host *policy.Host, now policy.Time) { host.MarkSilent(now, 2*failAfter) })
		}
	}
	return actions
}

// requestsOf returns the running requests of some tasks. A request that was sent
// without its task's context is taken to be that of an older task with the same key.
func (f *Detector) requestsOf(tasks []*RunningSlot) (requests []*RunningSlot) {
	among, oldest := map[*RunningSlot]bool{}, map[string]uint64{}
	for _, task := range slices.Backward(tasks) {
		among[task], oldest[task.Lane.Key()] = true, task.number
	}
	for _, h := range f.holders {
		if h.Request == nil {
			continue
		}
		number, sameKey := oldest[h.Lane.Key()]
		belongs := h.task == nil && sameKey && number < h.number
		for task := h.runningTask(); task != nil; task = task.runningTask() {
			belongs = belongs || among[task]
		}
		if belongs {
			requests = append(requests, h)
		}
	}
	return requests
}
