package tasks

import (
	"container/heap"
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// delays keeps the entries of a pipeline that are to be queued later. They share one
// timer, which is set for the earliest. It is guarded by pipeline.mu.
type delays[T, R any] struct {
	waiting   delayHeap[T, R]
	epoch     time.Time
	added     int64
	timer     *time.Timer
	enqueuing bool // a goroutine is queuing those that are due, and will set the timer
}

type delay[T, R any] struct {
	due     time.Duration // from the epoch
	number  int64         // keeps the order among equals
	entry   *entry[T, R]
	address admit.GroupedKey
}

// A delayHeap uses only Fix and Init of container/heap, which box nothing. The
// scheduler's heap would need a node for each entry.
type delayHeap[T, R any] []delay[T, R]

func (h delayHeap[T, R]) Len() int      { return len(h) }
func (h delayHeap[T, R]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (delayHeap[T, R]) Push(any)        { panic("tasks: not used") }
func (delayHeap[T, R]) Pop() any        { panic("tasks: not used") }

func (h delayHeap[T, R]) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].number < h[j].number
}

// delayLocked arranges for an entry that has just been added to be queued after wait.
func (p *pipeline[T, R]) delayLocked(e *entry[T, R], a admit.GroupedKey, wait time.Duration) {
	d := &p.delays
	if len(d.waiting) == 0 {
		d.epoch = time.Now()
	}
	d.added++
	d.waiting = append(d.waiting, delay[T, R]{policy.After(time.Since(d.epoch), wait), d.added, e, a})
	heap.Fix(&d.waiting, len(d.waiting)-1)
	if d.waiting[0].entry == e {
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
		d.waiting = nil // which gives its memory back
	} else if !d.enqueuing {
		d.timer = time.AfterFunc(d.waiting[0].due-time.Since(d.epoch), p.enqueueDue)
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
	for len(d.waiting) > 0 && d.waiting[0].due <= time.Since(d.epoch) {
		first, last := d.waiting[0], len(d.waiting)-1
		d.waiting[0], d.waiting[last] = d.waiting[last], delay[T, R]{}
		d.waiting = d.waiting[:last]
		heap.Fix(&d.waiting, 0)
		// Moving the entry to the back keeps the list in the sequence of queuing, which
		// sortByStart relies on.
		p.added.remove(first.entry)
		p.added.push(first.entry)
		p.mu.Unlock()
		_ = p.enqueue(first.entry, first.address, false) // cannot fail, since it is not bounded
		p.mu.Lock()
	}
	d.enqueuing = false
	p.setTimerLocked()
}

// takeWithdrawnLocked removes and returns the delays of the entries that were withdrawn.
func (p *pipeline[T, R]) takeWithdrawnLocked() (taken []delay[T, R]) {
	d := &p.delays
	d.waiting = slices.DeleteFunc(d.waiting, func(w delay[T, R]) bool {
		if w.entry.isWithdrawn() {
			taken = append(taken, w)
		}
		return w.entry.isWithdrawn()
	})
	if len(taken) > 0 {
		heap.Init(&d.waiting)
		p.setTimerLocked()
	}
	return taken
}
