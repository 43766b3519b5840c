package hostmap

// A turn is one item and the slot that it was given. The zero turn is none.
type turn struct {
	job    *job
	item   int
	permit permit
	begun  bool
	watch  *watch
}

// turn needs the lock, and a goroutine that the batch counts as busy.
func (j *job) turn(p permit, item int) turn {
	if j.Count == 0 {
		j.leave()
	}
	return turn{job: j, item: item, permit: p}
}

func (j *job) admit(p permit, item int) {
	j.batch.busy.Add(1)
	go j.batch.work(j.turn(p, item))
}

// work runs t, and goes on for as long as freeing a slot starts another task
// of this batch.
func (b *batch) work(t turn) {
	defer b.busy.Done()
	b.guard(func() {
		for t.job != nil {
			if !t.begun {
				t.begun = true
				b.run(&t)
			}
			w := t.watch
			t = b.finish(&t)
			if w != nil {
				b.report(w)
			}
		}
	}, func() {
		// Nothing stops a Goexit, so another goroutine sees the turn out.
		b.busy.Add(1)
		go b.work(t)
	})
}

func (b *batch) run(t *turn) {
	j, l := t.job, b.limiter
	if cause := b.ended(); cause != nil { // the grant raced with the end
		j.items.refuse(t.item, &refusalError{j.key, cause})
		l.observeAbandoned(b.parent, j.key, true, j.since)
		return
	}
	t.watch = l.newWatch(b.parent, t.permit, j.since)
	t.watch.admitted()
	j.items.run(b.ctx, t.item)
}

// finish frees the turn's slot, and returns the worker's next turn.
func (b *batch) finish(t *turn) turn {
	if b.ended() != nil {
		b.stop() // or each waiting item would use up a start, and its interval
	}
	t.permit.endLease()
	l := b.limiter
	l.lock()
	defer l.unlock()
	l.sched.Finish(t.permit.lane)
	// A slot taken now would idle while the observer runs, so it goes to a new
	// worker. But an observer that cannot keep up must not collect one an item.
	if t.watch != nil && b.reporting.Add(1) <= int64(max(l.sched.Usage().Limit, minReporting)) {
		return turn{}
	}
	return l.dispatchLocked(b)
}

const minReporting = 16

func (b *batch) report(w *watch) {
	defer b.reporting.Add(-1)
	w.released()
}
