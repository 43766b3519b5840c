package tasks

import (
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// delays keeps the entries of a pipeline that are to be queued later. They share one
// timer, which is set for the earliest. It is guarded by pipeline.mu.
type delays[T, R any] struct {
	// waiting ranks each entry by its due time, as the Load, and then by when it was
	// added, as the Seq.
	waiting heap.Heap[delay[T, R]]

	epoch     time.Time // due times count from here
	lastSeq   int64
	timer     *time.Timer
	enqueuing bool // a goroutine is queuing the entries that are due, and will set the timer
}

// A delay is a delayed entry, and the key under which it will be queued. Its heap node is
// allocated apart from the entry, so that items without a delay do not pay for one.
type delay[T, R any] struct {
	entry *entry[T, R]
	key   admit.GroupedKey
}

// untilFirst returns how long it is until the earliest entry is due. There must be one.
func (d *delays[T, R]) untilFirst() time.Duration {
	return time.Duration(d.waiting[0].Rank.Load) - time.Since(d.epoch)
}

// delayLocked arranges for an entry that has just been added to be queued after wait.
func (p *pipeline[T, R]) delayLocked(e *entry[T, R], key admit.GroupedKey, wait time.Duration) {
	d := &p.delays
	if len(d.waiting) == 0 {
		d.epoch = time.Now()
	}
	d.lastSeq++
	due := policy.After(time.Since(d.epoch), wait)
	node := &heap.Node[delay[T, R]]{Value: delay[T, R]{e, key}}
	d.waiting.Set(node, heap.Rank{Load: int64(due), Seq: d.lastSeq})
	if d.waiting[0].Node == node {
		p.setTimerLocked()
	}
}

// setTimerLocked sets the timer for the earliest delayed entry, if there is one.
func (p *pipeline[T, R]) setTimerLocked() {
	d := &p.delays
	if d.timer != nil {
		d.timer.Stop()
	}
	if len(d.waiting) == 0 {
		d.waiting = nil // frees the heap's memory
	} else if !d.enqueuing {
		d.timer = time.AfterFunc(d.untilFirst(), p.enqueueDue)
	}
}

// enqueueDue is the timer's function, and queues the entries that are due. A timer that
// was stopped too late may call it too, but only one call at a time does the work, which
// keeps the entries in order.
func (p *pipeline[T, R]) enqueueDue() {
	d := &p.delays
	p.mu.Lock()
	defer p.mu.Unlock()
	if d.enqueuing {
		return
	}
	d.enqueuing = true
	for len(d.waiting) > 0 && d.untilFirst() <= 0 {
		first := d.waiting[0].Value
		d.waiting.Remove(d.waiting[0].Node)
		// Moving the entry to the back keeps the list in the sequence of queuing, which
		// sortByStart relies on.
		p.added.remove(first.entry)
		p.added.push(first.entry)
		p.mu.Unlock()
		_ = p.enqueue(first.entry, first.key, false) // cannot fail, since it is not bounded
		p.mu.Lock()
	}
	d.enqueuing = false
	p.setTimerLocked()
}

// takeWithdrawnDelaysLocked removes and returns the delays of the entries that were withdrawn.
func (p *pipeline[T, R]) takeWithdrawnDelaysLocked() (taken []heap.Entry[delay[T, R]]) {
	d := &p.delays
	for _, w := range d.waiting {
		if w.Value.entry.isWithdrawn() {
			taken = append(taken, w)
		}
	}
	// Removing from the back of a heap moves the fewest other entries.
	for _, w := range slices.Backward(taken) {
		d.waiting.Remove(w.Node)
	}
	if len(taken) > 0 {
		p.setTimerLocked()
	}
	return taken
}
