package sched

// A Ticket stands for the items of one arrival that wait for one host. They
// are a chain of indexes, so that a million items need no million objects.
//
// The caller sets the exported fields and queues the ticket. From then on, the
// scheduler moves Item and Count along as items start.
type Ticket[W any] struct {
	Owner    W
	Priority int
	Arrival  int64 // from Arrive
	Item     int   // the first item that has not started
	Count    int   // how many have not
	Links    []int // Links[i] is the item after i; unused for a single item

	lane     *Lane[W] // nil unless queued
	queuedAt Time
	node     node[*Ticket[W]]
}

// Arrive reserves n places in the order of arrival, for items 0 to n-1.
func (s *Scheduler[W]) Arrive(n int) int64 {
	s.arrivals += int64(n)
	return s.arrivals - int64(n)
}

// Enqueue makes the ticket's items wait on the lane.
func (s *Scheduler[W]) Enqueue(l *Lane[W], t *Ticket[W]) {
	t.lane, t.queuedAt, t.node.of = l, s.now, t
	// No other ticket of this lane lies between two of t's items, so t keeps
	// this rank as they start.
	l.queue.set(&t.node, rank{priority: t.Priority, seq: t.Arrival})
	l.addWaiting(t.Count)
	s.update(l)
}

// Start gives a slot to the lane's best item, and returns it with its ticket.
func (s *Scheduler[W]) Start(l *Lane[W]) (t *Ticket[W], item int) {
	t = l.queue[0].of
	item = t.Item
	if t.Count--; t.Count > 0 {
		t.Item = t.Links[item]
	} else {
		t.leave()
	}
	l.addWaiting(-1)
	s.occupy(l)
	return t, item
}

// Cancel withdraws the ticket's waiting items, and reports whether it had any.
// Item and Count still say which they were.
func (s *Scheduler[W]) Cancel(t *Ticket[W]) bool {
	l := t.lane
	if l == nil {
		return false
	}
	t.leave()
	l.addWaiting(-t.Count)
	s.update(l)
	return true
}

func (t *Ticket[W]) leave() {
	t.lane.queue.remove(&t.node)
	t.lane = nil
}

// addWaiting also ends the parking of a lane or level that has no waiter left,
// so that parking keeps nothing in memory.
func (l *Lane[W]) addWaiting(n int) {
	if l.Waiting += n; l.Waiting == 0 {
		l.parkedUntil = 0
	}
	if l.level.Waiting += n; l.level.Waiting == 0 {
		l.level.parkedUntil = 0
	}
}
