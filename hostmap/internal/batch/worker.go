package batch

import "github.com/hostlimit/hostlimit/hostmap/internal/admit"

// A worker is a goroutine that runs a task, and goes on for as long as freeing
// its slot starts another task of the same batch.
type worker struct {
	batch         *batch
	current, next admit.Grant // next has no Ticket if there is none
	job           job         // of next
	taken         int         // items that this worker has to count off
}

func (b *batch) work(j job, g admit.Grant) {
	w := worker{batch: b, next: g, job: j}
	// The deferred steps matter after a panic or a Goexit. They are separate,
	// since the observer or the coordinator may fail again in the release.
	defer func() { b.unsettled.Add(-w.taken) }()
	defer func() {
		if w.next.Ticket != nil {
			w.job.Admit(w.next)
		}
	}()
	defer func() {
		if w.current.Ticket != nil {
			b.stopIfEnded()
			b.guard(func() { w.current.Slot.Release(nil) })
		}
	}()
	b.guard(w.loop)
}

func (w *worker) loop() {
	for w.next.Ticket != nil {
		w.current, w.next = w.next, admit.Grant{}
		w.taken++
		w.run()
		// The task may have ended the batch. Without this, the freed slot would
		// go to each waiting item in turn, and use up its host's interval.
		w.batch.stopIfEnded()
		w.release()
		w.current = admit.Grant{}
	}
}

func (w *worker) run() {
	b, g := w.batch, w.current
	cause := b.ended()
	if cause != nil { // the grant raced with the end of the batch, which wins
		w.job.refused(g.Item, &admit.RefusalError{Key: g.Slot.Key(), Cause: cause})
		b.limiter.Abandoned(b.parent, g.Slot.Key(), true, g.Ticket.Since)
		return
	}
	g.Slot.Admitted(b.parent, g.Ticket.Since)
	w.job.run(b.ctx, g.Item)
}

// release frees the current slot. The worker takes no next slot if it is about
// to call the observer, since that slot would idle meanwhile. But it is then
// replaced by a new worker, so an observer that cannot keep up would collect a
// goroutine for each item. Past maxObserving, slots wait for the observer.
func (w *worker) release() {
	b := w.batch
	if b.maxObserving > 0 {
		observing := b.observing.Add(1)
		defer b.observing.Add(-1)
		if observing <= b.maxObserving {
			w.current.Slot.Release(nil)
			return
		}
	}
	w.current.Slot.Release(w.inherit)
}

// inherit takes a grant if it is for this worker's batch.
func (w *worker) inherit(g admit.Grant) bool {
	j, ok := g.Ticket.Owner.(job)
	if !ok || j.belongsTo() != w.batch {
		return false
	}
	w.next, w.job = g, j
	return true
}
