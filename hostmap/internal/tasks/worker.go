package tasks

import "github.com/hostlimit/hostlimit/hostmap/internal/admit"

// A worker is a goroutine that runs a task, and goes on for as long as freeing
// its slot starts another task of the same crew.
type worker struct {
	set           *taskSet
	current, next admit.Grant // next has no Ticket if there is none
	job           job         // of next
	taken         int         // items that this worker has to count off
}

func (c *taskSet) work(j job, g admit.Grant) {
	w := worker{set: c, next: g, job: j}
	// The deferred steps matter after a panic or a Goexit. They are separate,
	// since the observer or the coordinator may fail again in the release.
	defer func() { c.unsettled.Add(-w.taken) }()
	defer func() {
		if w.next.Ticket != nil {
			w.job.Admit(w.next)
		}
	}()
	defer func() {
		if w.current.Ticket != nil {
			c.stopIfEnded()
			c.guard(func() { w.current.Slot.Release(nil) })
		}
	}()
	c.guard(w.loop)
}

func (w *worker) loop() {
	for w.next.Ticket != nil {
		w.current, w.next = w.next, admit.Grant{}
		w.taken++
		w.run()
		// The task may have ended the crew. Without this, the freed slot would
		// go to each waiting item in turn, and use up its host's interval.
		w.set.stopIfEnded()
		w.release()
		w.current = admit.Grant{}
	}
}

func (w *worker) run() {
	c, g := w.set, w.current
	cause := w.job.begin()
	if cause != nil { // the grant raced with the end of the crew, or a removal, which wins
		w.job.refused(g.Item, c.limiter.Error(g.Slot.Key(), cause))
		c.limiter.Abandoned(c.parent, g.Slot.Key(), true, g.Ticket.Since)
		return
	}
	g.Slot.Admitted(c.parent, g.Ticket.Since)
	w.job.run(g.Slot.TaskContext(c.ctx), g.Item)
}

// release frees the current slot. The worker takes no next slot if it is about
// to call the observer, since that slot would idle meanwhile. But it is then
// replaced by a new worker, so an observer that cannot keep up would collect a
// goroutine for each item. Past maxObserving, slots wait for the observer.
func (w *worker) release() {
	c := w.set
	if c.maxObserving > 0 {
		observing := c.observing.Add(1)
		defer c.observing.Add(-1)
		if observing <= c.maxObserving {
			w.current.Slot.Release(nil)
			return
		}
	}
	w.current.Slot.Release(w.inherit)
}

// inherit takes a grant if it is for this worker's crew.
func (w *worker) inherit(g admit.Grant) bool {
	j, ok := g.Ticket.Owner.(job)
	if !ok || j.belongsTo() != w.set {
		return false
	}
	w.next, w.job = g, j
	return true
}
