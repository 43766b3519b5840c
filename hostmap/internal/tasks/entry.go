package tasks

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// An entry is one item of a pipeline, from when it is added until it is yielded. It owns a
// ticket for that one item.
type entry[T, R any] struct {
	ticket   admit.Ticket
	pipeline *pipeline[T, R]
	input    T
	priority int

	// These are set before the entry is settled, and read after.
	value R
	err   error

	// state leaves statePending at most once, by a compare-and-swap that decides the race
	// between a start and a withdrawal. It becomes stateWithdrawn only under pipeline.mu.
	state atomic.Int32

	// These are guarded by pipeline.mu.
	settled    bool
	prev, next *entry[T, R]
}

// The states of an entry.
const (
	statePending   = iota // neither started nor withdrawn
	stateStarted          // its task has started
	stateWithdrawn        // it will be refused, wherever it now is
)

func (e *entry[T, R]) isWithdrawn() bool { return e.state.Load() == stateWithdrawn }

// refusalCause returns why the entry must not start, or nil if it may.
func (e *entry[T, R]) refusalCause() error {
	cause := e.pipeline.stopCause()
	if cause == nil && e.isWithdrawn() {
		// The pipeline may have ended since the check above, and withdrawn the entry for
		// that reason. Otherwise Remove did.
		return cmp.Or(e.pipeline.stopCause(), errRemoved)
	}
	return cause
}

func (e *entry[T, R]) begin() error {
	if e.pipeline.stopCause() == nil && e.state.CompareAndSwap(statePending, stateStarted) {
		return nil
	}
	return e.refusalCause()
}

func (e *entry[T, R]) Requester() *admit.Requester { return &e.pipeline.from }
func (e *entry[T, R]) Admit(g admit.Grant)         { go e.pipeline.work(e, g) }
func (e *entry[T, R]) Refuse(r admit.Refusal)      { e.pipeline.refuse(r) }
func (e *entry[T, R]) belongsTo() *taskSet         { return &e.pipeline.taskSet }

func (e *entry[T, R]) options() admit.WorkOptions {
	return admit.WorkOptions{Priority: e.priority, Cost: e.ticket.Cost}
}

func (e *entry[T, R]) run(ctx context.Context, _ int) {
	// The options that were given to Queue.Add replace those of the queue's context.
	if e.options() != e.pipeline.options {
		ctx = admit.WithOptions(ctx, e.options())
	}
	e.value, e.err = e.pipeline.task(ctx, e.input)
	e.pipeline.settle(e)
}

func (e *entry[T, R]) refused(_ int, err error) {
	// If the pipeline has ended, the withdrawal must come first, so that e is yielded in
	// its place among the other withdrawn entries.
	e.pipeline.stopIfEnded()
	e.err = err
	e.pipeline.settle(e)
}

// A list is a doubly linked list of entries, so that one can be removed from the middle.
// An entry is in one list at a time.
type list[T, R any] struct{ head, tail *entry[T, R] }

func (l *list[T, R]) push(e *entry[T, R]) {
	e.prev = l.tail
	if l.tail == nil {
		l.head = e
	} else {
		l.tail.next = e
	}
	l.tail = e
}

func (l *list[T, R]) remove(e *entry[T, R]) {
	if e.prev == nil {
		l.head = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.tail = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
}
