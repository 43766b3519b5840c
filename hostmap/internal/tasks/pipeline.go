package tasks

import (
	"context"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// Task is the user's function for one item.
type Task[T, R any] = func(context.Context, T) (R, error)

// A pipeline is a task set whose items arrive one at a time, and whose results are kept
// until the user's loop takes them.
type pipeline[T, R any] struct {
	taskSet
	task    Task[T, R]
	ordered bool // results are yielded in the sequence of the input

	// mu guards what follows, and is never held with the limiter's lock.
	mu      sync.Mutex
	changed sync.Cond // signalled when the loop may have an entry to yield, or may have to end
	count   int       // entries in the three lists
	closed  bool      // no entry will be added

	// These are for a stream, whose input may be busy making an item when the context
	// ends. See inputGrace.
	pulling   bool        // the input's code is running, and may be blocked
	grace     *time.Timer // nil until the loop has had to wait for the input
	graceEnds time.Time

	// A new entry goes into added. If the pipeline is ordered, it is yielded from there.
	// If not, it moves to finished when it is settled, or to withdrawn when it is
	// withdrawn.
	added, finished, withdrawn list[T, R]
	delays                     delays[T, R]
}

func (p *pipeline[T, R]) init(ctx context.Context, l *admit.Limiter, task Task[T, R], ordered bool) {
	p.task, p.ordered = task, ordered
	p.changed.L = &p.mu
	p.taskSet.init(ctx, l, p)
	p.watch()
}

func (p *pipeline[T, R]) newEntry(input T, options admit.WorkOptions) *entry[T, R] {
	e := &entry[T, R]{pipeline: p, input: input, priority: options.Priority}
	e.ticket.Owner, e.ticket.Cost = e, options.Cost
	return e
}

// addLocked accepts an entry. The caller must go on to enqueue it.
func (p *pipeline[T, R]) addLocked(e *entry[T, R]) {
	p.unsettled.Add(1)
	p.count++
	p.added.push(e)
}

// enqueue hands e to the limiter, or refuses it if it may no longer start. Either way, e
// will be settled. The exception is when bounded is set and the host already has
// MaxWaiting waiters: enqueue then returns the error, and the caller must deal with e.
func (p *pipeline[T, R]) enqueue(e *entry[T, R], key admit.GroupedKey, bounded bool) error {
	cause := e.refusalCause()
	if cause != nil {
		p.refuseUnqueued(&e.ticket, key.Key, cause)
		return nil
	}
	e.ticket.Since = p.limiter.Timestamp()
	full := p.limiter.Enqueue(&e.ticket, p.level, key, e.priority, bounded)
	// A withdrawal since the check above may have found the ticket not yet queued.
	cause = e.refusalCause()
	if cause != nil {
		p.limiter.Withdraw(&e.ticket, cause)
	}
	return full
}

// settle marks e's result as ready, and wakes the loop if e is the next to be yielded.
func (p *pipeline[T, R]) settle(e *entry[T, R]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.settled = true
	if !p.ordered && !e.isWithdrawn() {
		p.added.remove(e)
		p.finished.push(e)
	}
	if p.outputLocked().head == e {
		p.changed.Signal()
	}
}

// outputLocked returns the list whose head is the next to be yielded, once it is settled.
func (p *pipeline[T, R]) outputLocked() *list[T, R] {
	switch {
	case p.ordered:
		return &p.added
	case p.withdrawn.head != nil && p.withdrawn.head.settled:
		return &p.withdrawn
	}
	return &p.finished
}

// nextLocked waits for an entry to yield. It returns nil, and closes the pipeline, when
// the loop must end. That is after a failure, or when the pipeline is empty and expects no
// more items. With untilIdle, an empty pipeline never expects more.
func (p *pipeline[T, R]) nextLocked(untilIdle bool) *entry[T, R] {
	for p.failure.Load() == nil {
		from := p.outputLocked()
		e := from.head
		if e != nil && e.settled {
			from.remove(e)
			p.count--
			return e
		}
		if p.count == 0 && (untilIdle || !p.expectsMoreLocked()) {
			break
		}
		p.changed.Wait()
	}
	// Closing before the lock is released decides the race with a new item: either it was
	// counted above, or it finds the pipeline closed.
	p.closed = true
	return nil
}

// inputGrace is how long a stream whose context has ended waits for an item that its input
// is making. A shorter time would drop more such items, and a longer one would delay the
// end of a stream whose input is blocked for good.
const inputGrace = time.Second

// expectsMoreLocked reports whether another item may still be added. After the context has
// ended, that is so only for an item that a stream's input is making, and only for
// inputGrace, which the first such call starts.
func (p *pipeline[T, R]) expectsMoreLocked() bool {
	if p.closed {
		return false
	}
	if p.ctx.Err() == nil {
		return true
	}
	if p.pulling && p.grace == nil {
		p.graceEnds = time.Now().Add(inputGrace)
		p.grace = time.AfterFunc(inputGrace, p.wake)
	}
	return p.pulling && time.Now().Before(p.graceEnds)
}

// drain yields what next returns, and leaves nothing running however the loop
// ends. stopInput must close the pipeline.
func (p *pipeline[T, R]) drain(next func() *entry[T, R], yield func(T, R, error) bool, stopInput func()) {
	unwatch := context.AfterFunc(p.ctx, p.wake)
	defer func() {
		unwatch()
		p.cancel()
		stopInput()
		p.wait()
	}()
	e := next()
	for e != nil && yield(e.input, e.value, e.err) {
		e = next()
	}
}

func (p *pipeline[T, R]) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.changed.Signal()
}

func (p *pipeline[T, R]) failed() { p.wake() }

// wake makes the loop check again whether it must end.
func (p *pipeline[T, R]) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Signal()
}
