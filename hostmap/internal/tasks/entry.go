package tasks

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// An entry is one item of a pipeline, from when it is added until it is yielded.
// It is a job of its own.
type entry[T, R any] struct {
	ticket   admit.Ticket
	pipeline *pipeline[T, R]
	input    T
	priority int

	// These are set before the entry is settled, and read after.
	value R
	err   error

	fate atomic.Int32 // changes once; to leaves only under pipeline.mu

	// These are guarded by pipeline.mu.
	settled    bool
	prev, next *entry[T, R]
}

// The fates of an entry.
const (
	undecided = iota
	runs
	leaves
)

func (e *entry[T, R]) leaves() bool { return e.fate.Load() == leaves }

// whyLeaving returns why the entry must not start, or nil.
func (e *entry[T, R]) whyLeaving() error {
	cause := e.pipeline.ended()
	if cause == nil && e.leaves() {
		return cmp.Or(e.pipeline.ended(), errRemoved) // the end may have come just now
	}
	return cause
}

func (e *entry[T, R]) begin() error {
	if e.pipeline.ended() == nil && e.fate.CompareAndSwap(undecided, runs) {
		return nil
	}
	return e.whyLeaving()
}

func (e *entry[T, R]) Requester() *admit.Requester { return &e.pipeline.from }
func (e *entry[T, R]) Admit(g admit.Grant)         { go e.pipeline.work(e, g) }
func (e *entry[T, R]) Refuse(r admit.Refusal)      { e.pipeline.refuse(r) }
func (e *entry[T, R]) belongsTo() *taskSet         { return &e.pipeline.taskSet }

func (e *entry[T, R]) terms() admit.WorkOptions {
	return admit.WorkOptions{Priority: e.priority, Cost: e.ticket.Cost}
}

func (e *entry[T, R]) run(ctx context.Context, _ int) {
	if e.terms() != e.pipeline.options {
		ctx = admit.WithOptions(ctx, e.terms())
	}
	e.value, e.err = e.pipeline.task(ctx, e.input)
	e.pipeline.settle(e)
}

func (e *entry[T, R]) refused(_ int, err error) {
	e.pipeline.stopIfEnded() // which puts e in line with the others that the end turns away
	e.err = err
	e.pipeline.settle(e)
}

// A list is doubly linked, so that an entry can leave from the middle.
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
