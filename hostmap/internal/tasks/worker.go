package tasks

import "github.com/hostlimit/hostlimit/hostmap/internal/admit"

// A worker is a goroutine that runs a task, and goes on for as long as freeing
// its slot starts another task of the same task set.
type worker struct {
	set           *taskSet
	current, next admit.Grant // next has no Ticket if there is none
	owner         ticketOwner // of the latest grant
	taken         int         // items to subtract from set.unsettled when the worker ends
}

// work is the body of a worker's goroutine, whose first task is the one that g grants.
func (s *taskSet) work(owner ticketOwner, g admit.Grant) {
	w := worker{set: s, next: g, owner: owner}
	// After a panic or a Goexit, the deferred calls release the current slot, pass a grant
	// that was already accepted to a new worker, and count this worker's items as settled.
	// They are separate so that each runs even if the observer fails again during the
	// release.
	defer func() { s.unsettled.Add(-w.taken) }()
	defer func() {
		if w.next.Ticket != nil {
			w.owner.Admit(w.next)
		}
	}()
	defer func() {
		if w.current.Ticket != nil {
			s.stopIfEnded()
			s.callUser(func() { w.current.Slot.Release(nil) })
		}
	}()
	s.callUser(w.loop)
}

func (w *worker) loop() {
	for w.next.Ticket != nil {
		w.current, w.next = w.next, admit.Grant{}
		w.taken++
		w.run()
		// The task may have ended the task set. If the waiting items were not withdrawn
		// first, the freed slot would go to each in turn, and use up its host's interval.
		w.set.stopIfEnded()
		w.release()
		w.current = admit.Grant{}
	}
}

// run runs the current task, or refuses it if it may no longer start.
func (w *worker) run() {
	s, g := w.set, w.current
	cause := w.owner.begin()
	if cause != nil {
		// The grant raced with the end of the task set or with a removal, and loses.
		w.owner.refused(g.Item, s.limiter.Error(g.Slot.Key(), cause))
		s.limiter.Abandoned(s.parent, g.Slot.Key(), true, g.Ticket.Since)
		return
	}
	g.Slot.Admitted(s.parent, g.Ticket.Since)
	w.owner.run(g.Slot.TaskContext(s.ctx), g.Item)
}

// minObserving is the least value of maxObserving, which is otherwise the cap on tasks.
// A higher one lets tasks run further ahead of a slow observer, with more goroutines.
const minObserving = 16

// release frees the current slot, and may accept the grant that this makes possible.
//
// With an observer, the worker usually accepts none, because the new slot would go unused
// while Release calls the observer. A new worker takes the grant instead. But then an
// observer that cannot keep up would collect a goroutine for each item. So once
// maxObserving workers are releasing, the others do accept grants, which slows the tasks
// to the observer's pace.
func (w *worker) release() {
	s := w.set
	if s.maxObserving > 0 {
		observing := s.observing.Add(1)
		defer s.observing.Add(-1)
		if observing <= s.maxObserving {
			w.current.Slot.Release(nil)
			return
		}
	}
	w.current.Slot.Release(w.acceptHandoff)
}

// acceptHandoff makes g the worker's next task if it belongs to the same task set, and
// reports whether it did.
func (w *worker) acceptHandoff(g admit.Grant) bool {
	owner, ok := g.Ticket.Owner.(ticketOwner)
	if !ok || owner.belongsTo() != w.set {
		return false
	}
	w.next, w.owner = g, owner
	return true
}
