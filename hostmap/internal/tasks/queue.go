package tasks

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

var errClosed = errors.New("the queue is closed")

// A Queue is a pipeline that its user fills.
type Queue[T, R any] struct {
	pipeline[T, R]
	looped atomic.Bool
}

// NewQueue returns an empty queue.
func NewQueue[T, R any](ctx context.Context, l *admit.Limiter, task Task[T, R]) *Queue[T, R] {
	q := new(Queue[T, R])
	q.init(ctx, l, task, false)
	return q
}

// Add returns nil exactly if the item will be yielded. It is queued after the delay.
// If it is bounded, MaxWaiting applies.
//
// It races with every way in which the queue ends, and mu decides. The loop ends
// only in a hold of mu in which it finds no entry, and closes the pipeline in that
// same hold. So an entry that is added at all is waited for, and is then run or
// refused like any other.
func (q *Queue[T, R]) Add(ctx context.Context, key string, item T, delay time.Duration, bounded bool) error {
	address, e := q.limiter.WithGroup(key), q.newEntry(item, admit.OptionsOf(ctx))
	q.mu.Lock()
	cause := q.ended() // under mu, so that the withdrawal which follows the end finds e
	if cause == nil && q.closed {
		cause = errClosed
	}
	if cause != nil {
		q.mu.Unlock()
		return q.limiter.Error(key, cause)
	}
	q.addLocked(e)
	if delay > 0 {
		q.delayLocked(e, address, delay)
		q.mu.Unlock()
		return nil
	}
	q.mu.Unlock()

	full := q.enqueue(e, address, bounded)
	if full == nil || q.takeBack(e) {
		return full
	}
	q.refuseUnqueued(&e.ticket, key, e.whyLeaving())
	return nil
}

// takeBack removes an entry that the limiter had no place for. It reports false if the
// entry was turned away first, and so has been promised a result.
func (q *Queue[T, R]) takeBack(e *entry[T, R]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e.leaves() {
		return false
	}
	q.added.remove(e)
	e.settled = true // for a Remove that has it in hand
	q.count--
	q.changed.Signal()
	q.unsettled.Done()
	return true
}

// Remove turns away the items that match and have not started, and counts them.
func (q *Queue[T, R]) Remove(match func(T) bool) int {
	return q.turnAway(slices.DeleteFunc(q.waiting(), func(e *entry[T, R]) bool {
		return e.fate.Load() != undecided || !match(e.input)
	}), errRemoved)
}

// Loop yields the results, until the queue ends or, if untilIdle, is empty.
func (q *Queue[T, R]) Loop(untilIdle bool, yield func(T, R, error) bool) {
	if q.looped.Swap(true) {
		panic("hostmap: a Queue has only one loop in its life, and this is a second")
	}
	q.drain(func() *entry[T, R] {
		q.mu.Lock()
		defer q.mu.Unlock()
		return q.nextLocked(untilIdle)
	}, yield, q.close)
	q.repeatFailure()
}

// Close refuses what waits, and lets what runs finish.
func (q *Queue[T, R]) Close() {
	first := !q.windingDown.Swap(true)
	q.close()
	q.stopIfEnded()
	if first && !q.looped.Load() {
		go q.detach()
	}
}

// detach ends the tasks' context once they have all returned, or the caller's context would
// keep the queue in memory. A loop that has begun meanwhile does that itself, and one that
// begins later still gets every result.
func (q *Queue[T, R]) detach() {
	q.unsettled.Wait()
	if !q.looped.Load() {
		q.cancel()
	}
}
