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
	looped atomic.Bool // Loop has been called
}

// NewQueue returns an empty queue.
func NewQueue[T, R any](ctx context.Context, l *admit.Limiter, task Task[T, R]) *Queue[T, R] {
	q := new(Queue[T, R])
	q.init(ctx, l, task, false)
	return q
}

// Add accepts an item, and queues it after the delay. It returns nil exactly if the item
// will be yielded. If bounded is set, MaxWaiting applies.
//
// Add races with every way in which the queue ends, and mu decides. The loop finds the
// pipeline empty and closes it without releasing mu in between. So an entry that is added
// at all is waited for, and is then run or refused like any other.
func (q *Queue[T, R]) Add(ctx context.Context, key string, item T, delay time.Duration, bounded bool) error {
	grouped := q.limiter.WithGroup(key)
	e := q.newEntry(item, admit.OptionsOf(ctx))
	q.mu.Lock()
	// This is checked under mu, so that if the queue ends just afterwards, the withdrawal
	// finds e.
	cause := q.stopCause()
	if cause == nil && q.closed {
		cause = errClosed
	}
	if cause != nil {
		q.mu.Unlock()
		return q.limiter.Error(key, cause)
	}
	q.addLocked(e)
	if delay > 0 {
		q.delayLocked(e, grouped, delay)
		q.mu.Unlock()
		return nil
	}
	q.mu.Unlock()

	full := q.enqueue(e, grouped, bounded)
	if full == nil || q.takeBack(e) {
		return full
	}
	q.refuseUnqueued(&e.ticket, key, e.refusalCause())
	return nil
}

// takeBack undoes addLocked for an entry whose host's queue was full. It reports false if
// the entry was withdrawn first, because a withdrawn entry must be yielded.
func (q *Queue[T, R]) takeBack(e *entry[T, R]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e.isWithdrawn() {
		return false
	}
	q.added.remove(e)
	// A concurrent Remove may already have listed e, and must now skip it.
	e.settled = true
	q.count--
	q.changed.Signal()
	q.unsettled.Done()
	return true
}

// Remove withdraws the items that match and have not started, and counts them.
func (q *Queue[T, R]) Remove(match func(T) bool) int {
	matching := slices.DeleteFunc(q.pendingEntries(), func(e *entry[T, R]) bool {
		return e.state.Load() != statePending || !match(e.input)
	})
	return q.withdrawEntries(matching, errRemoved)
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
	first := !q.closing.Swap(true)
	q.close()
	q.stopIfEnded()
	if first && !q.looped.Load() {
		go q.detach()
	}
}

// detach cancels the tasks' context once they have all returned. Otherwise the parent
// context would keep a closed queue that has no loop in memory. A loop that has begun
// meanwhile cancels the context itself, and one that begins later still gets every result.
func (q *Queue[T, R]) detach() {
	q.unsettled.Wait()
	if !q.looped.Load() {
		q.cancel()
	}
}
