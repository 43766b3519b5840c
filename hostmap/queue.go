package hostmap

import (
	"context"
	"iter"

	"github.com/hostlimit/hostlimit/hostmap/internal/batch"
)

// A Queue is [Map] for work that arrives while it runs, as in a crawler or a
// webhook sender. Make one with [NewQueue], give it items with [Queue.Add], and
// take the results in one loop over [Queue.UntilIdle] or [Queue.UntilClosed].
//
// It has no window, so one host's backlog of any size holds up no other. Results
// come as they finish, and are kept until they are yielded, so a slow loop holds
// no slot. Its methods are safe from any goroutine.
//
// A queue has one loop in its life, and ends with it. There are three ways to
// stop early:
//   - [Queue.Close] lets the running tasks finish, and yields the waiting items
//     with [ErrNotAdmitted], so that the caller can save them.
//   - The end of the queue's context does the same, but cancels the running tasks.
//   - Leaving the loop cancels the running tasks and waits for them. The items
//     that have not been yielded are dropped.
//
// A task's panic or Goexit is repeated on the loop's goroutine, and tasks count
// on a level of their own, both as in Map.
type Queue[T, R any] struct {
	inner *batch.Queue[T, R]
	key   func(T) string
}

// NewQueue returns an empty queue, which runs task on each item under the
// limiter's caps. key names an item's host. A nil limiter means a new one with
// the defaults. The tasks' context comes from ctx, and ends with the loop. So run
// the loop or end ctx, or the queue is never freed.
func NewQueue[T, R any](ctx context.Context, l *Limiter,
	key func(T) string, task func(context.Context, T) (R, error),
) *Queue[T, R] {
	mustHave(key != nil, task != nil)
	return &Queue[T, R]{batch.NewQueue(ctx, l.coreOrNew(), task), key}
}

// Add queues an item. It never blocks, so a task or the loop's body may call it.
// The item may start at once, even before the loop does, and has no goroutine
// until then. A host's items of equal priority start in the order added.
//
// Add returns nil exactly if the item will be yielded, once, to a loop that runs
// to its end. Otherwise the error matches [ErrNotAdmitted]: the queue has ended,
// or the host has [Config.MaxWaiting] tasks waiting ([ErrQueueFull]). An item
// that is turned away is no task, so the observer is not told of it.
//
// ctx gives the item its priority and its cost, which its task's context carries
// on, and nothing else. It is not kept, and its end does not cancel the item.
func (q *Queue[T, R]) Add(ctx context.Context, item T) error {
	return q.inner.Add(ctx, q.key(item), item)
}

// UntilIdle yields each item with its result, and ends when the work has run
// out: nothing is waiting, running or unread, and the loop's body has returned.
// Add the first items before the loop, or it ends at once. A second loop over
// one queue panics.
func (q *Queue[T, R]) UntilIdle() iter.Seq2[T, Result[R]] { return q.until(true) }

// UntilClosed is [Queue.UntilIdle], but waits for more work when it has none. It
// ends only after [Queue.Close] or the end of the queue's context.
func (q *Queue[T, R]) UntilClosed() iter.Seq2[T, Result[R]] { return q.until(false) }

func (q *Queue[T, R]) until(idle bool) iter.Seq2[T, Result[R]] {
	return func(yield func(T, Result[R]) bool) { q.inner.Loop(idle, withResult(yield)) }
}

// Close stops the queue gracefully, and does not wait for that. Add takes nothing
// more. Running tasks finish with their context alive, waiting items are yielded
// with [ErrNotAdmitted], in no fixed order, and then the loop ends. It may be
// called many times.
func (q *Queue[T, R]) Close() { q.inner.Close() }

// withResult adapts a loop's body to a batch, which does not know Result.
func withResult[T, R any](yield func(T, Result[R]) bool) func(T, R, error) bool {
	return func(item T, value R, err error) bool { return yield(item, Result[R]{value, err}) }
}
