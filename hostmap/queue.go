package hostmap

import (
	"context"
	"iter"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/tasks"
)

// A Queue runs tasks on items that arrive while it runs, as in a crawler or a
// webhook sender. Make one with [NewQueue], give it items with [Queue.Add], and
// take the results in one loop over [Queue.UntilIdle] or [Queue.UntilClosed]. Its
// methods are safe from any goroutine.
//
// One host's waiting items delay no other host, however many they are. Results
// come in the order that they finish. They are kept until the loop takes them, so a
// slow loop holds no slot.
//
// A queue has only one loop in its life, and ends when that loop does. There are
// three ways to stop early:
//   - [Queue.Close] lets the running tasks finish, and yields the waiting items
//     with [ErrNotAdmitted], so that the caller can save them.
//   - The end of the queue's context does the same, but cancels the running tasks.
//   - Leaving the loop cancels the running tasks and waits for them. The items
//     that have not been yielded are dropped.
//
// As in [Map], tasks are counted separately from requests, and a task's panic or
// Goexit is repeated on the loop's goroutine.
type Queue[T, R any] struct {
	inner *tasks.Queue[T, R]
	key   func(T) string
}

// NewQueue returns an empty queue, which will run task on each item that is added,
// under the limiter's caps. key names an item's host. A nil limiter means a new
// one with the defaults.
//
// The tasks' context comes from ctx, and ends with the loop. A queue that has
// no loop stays in memory until it is closed or ctx ends.
func NewQueue[T, R any](ctx context.Context, l *Limiter,
	key func(T) string, task func(context.Context, T) (R, error),
) *Queue[T, R] {
	mustHave(key != nil, task != nil)
	return &Queue[T, R]{tasks.NewQueue(ctx, l.coreOrNew(), task), key}
}

// Add gives the queue one more item. It never waits for room, so a task or the
// loop's body may call it. The item may start at once, even before the loop does,
// and has no goroutine while it waits. A host's items of equal priority get their
// slots in the order that they were added.
//
// If Add returns nil, a loop that runs to its end will yield the item exactly
// once. If not, the item is never yielded, and the observer is not told of it. The
// error matches [ErrNotAdmitted]: either the queue has ended, or the host already
// has [Config.MaxWaiting] tasks waiting ([ErrQueueFull]).
//
// ctx is used only for its priority and cost (see [WithPriority] and [WithCost]),
// which the task's context then carries too. Add does not keep ctx, and its end
// does not cancel the item.
func (q *Queue[T, R]) Add(ctx context.Context, item T) error {
	return q.inner.Add(ctx, q.key(item), item, 0, true)
}

// AddAfter is [Queue.Add] for an item that joins its host's line after d. Use it to
// retry an item later. Until then the item holds nothing and has no goroutine, but the
// queue owes it a result like any other: UntilIdle waits for it, and Close yields it.
//
// [Config.MaxWaiting] never refuses the item, and counts it only once it has joined.
func (q *Queue[T, R]) AddAfter(ctx context.Context, item T, d time.Duration) error {
	return q.inner.Add(ctx, q.key(item), item, d, false)
}

// Remove withdraws the waiting and delayed items that match, and returns how many. None
// of those will run. Each is yielded with [ErrNotAdmitted], in the order that
// [Queue.Close] describes. Running items go on.
//
// match is called for every item that has not started, on the caller's goroutine and
// under no lock. An item may start meanwhile, and is then not withdrawn.
func (q *Queue[T, R]) Remove(match func(T) bool) int { return q.inner.Remove(match) }

// UntilIdle returns the queue's loop, for work that runs out, such as a crawl. It
// yields each item with its result. It ends when nothing is delayed, waiting,
// running or unread, and the loop's body has returned.
//
// Add the first items before the loop, or it ends at once. A second loop over one
// queue panics.
func (q *Queue[T, R]) UntilIdle() iter.Seq2[T, Result[R]] { return q.until(true) }

// UntilClosed returns the queue's loop, for a service that keeps running. It is
// like [Queue.UntilIdle], but waits for more work when it has none. It ends only
// after [Queue.Close] or the end of the queue's context.
func (q *Queue[T, R]) UntilClosed() iter.Seq2[T, Result[R]] { return q.until(false) }

func (q *Queue[T, R]) until(idle bool) iter.Seq2[T, Result[R]] {
	return func(yield func(T, Result[R]) bool) { q.inner.Loop(idle, withResult(yield)) }
}

// Close shuts the queue down without interrupting its running tasks. Add takes
// nothing more. The running tasks finish with their context alive, the waiting
// and delayed items are yielded with [ErrNotAdmitted], and then the loop ends. They
// come in the order in which they would have started: by priority, and then by when they
// joined their host's line, or would have.
//
// Close does not wait for any of that, and may be called many times.
func (q *Queue[T, R]) Close() { q.inner.Close() }

// withResult adapts a loop's body to package tasks, which does not know Result.
func withResult[T, R any](yield func(T, Result[R]) bool) func(T, R, error) bool {
	return func(item T, value R, err error) bool { return yield(item, Result[R]{value, err}) }
}
