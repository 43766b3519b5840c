package tasks

import (
	"context"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// Task is the user's function for one item.
type Task[T, R any] = func(context.Context, T) (R, error)

// A pipeline is a crew whose items arrive one at a time, and whose results are
// kept until a loop takes them.
type pipeline[T, R any] struct {
	taskSet
	task    Task[T, R]
	ordered bool

	// mu guards what follows, and is never held with the limiter's lock.
	mu      sync.Mutex
	changed sync.Cond // what the loop waits for
	count   int       // entries in the three lists
	closed  bool      // no entry will be added

	// A stream's input may be busy making an item when the context ends.
	pulling   bool        // the input has control, and so may be blocked
	grace     *time.Timer // nil until the loop has had to wait for it
	graceEnds time.Time

	// An entry joins added. If the pipeline is ordered, it is yielded from there.
	// If not, it moves to finished when it is settled, or to leaving when it is
	// turned away.
	added, finished, leaving list[T, R]
	delays                   delays[T, R]
}

func (p *pipeline[T, R]) init(ctx context.Context, l *admit.Limiter, task Task[T, R], ordered bool) {
	p.task, p.ordered, p.changed.L = task, ordered, &p.mu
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

// enqueue sees to it that e is settled, unless it is bounded by MaxWaiting and
// there is no place for it.
func (p *pipeline[T, R]) enqueue(e *entry[T, R], a admit.GroupedKey, bounded bool) error {
	cause := e.whyLeaving()
	if cause != nil {
		p.refuseUnqueued(&e.ticket, a.Key, cause)
		return nil
	}
	e.ticket.Since = p.limiter.Timestamp()
	full := p.limiter.Enqueue(&e.ticket, p.level, a, e.priority, bounded)
	cause = e.whyLeaving()
	if cause != nil { // whoever turned it away may have found it not yet queued
		p.limiter.Withdraw(&e.ticket, cause)
	}
	return full
}

func (p *pipeline[T, R]) settle(e *entry[T, R]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.settled = true
	if !p.ordered && !e.leaves() {
		p.added.remove(e)
		p.finished.push(e)
	}
	if p.output().head == e {
		p.changed.Signal()
	}
}

// output returns the list whose head is the next to be yielded, once it is settled.
func (p *pipeline[T, R]) output() *list[T, R] {
	switch {
	case p.ordered:
		return &p.added
	case p.leaving.head != nil && p.leaving.head.settled:
		return &p.leaving
	}
	return &p.finished
}

// nextLocked waits for an entry to yield. It returns nil after a failure, and when
// the pipeline is empty and is closed, has ended, or is to run only untilIdle.
func (p *pipeline[T, R]) nextLocked(untilIdle bool) *entry[T, R] {
	for p.failure.Load() == nil {
		from := p.output()
		e := from.head
		if e != nil && e.settled {
			from.remove(e)
			p.count--
			return e
		}
		if p.count == 0 && (untilIdle || p.closed || p.ctx.Err() != nil && !p.awaitsInputLocked()) {
			break
		}
		p.changed.Wait()
	}
	// Closing in this same hold of the lock decides the race with a new item:
	// either it was counted above, or it is turned away.
	p.closed = true
	return nil
}

// inputGrace is how long a stream whose context has ended waits for an item that its input
// is making. A longer time would delay the end of a stream whose input is blocked for good.
const inputGrace = time.Second

func (p *pipeline[T, R]) awaitsInputLocked() bool {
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

// wake has the loop look again.
func (p *pipeline[T, R]) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Signal()
}
