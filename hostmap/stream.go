package hostmap

import (
	"context"
	"iter"

	"github.com/hostlimit/hostlimit/hostmap/internal/tasks"
)

// defaultWindow is how far a Stream reads ahead unless it is told. A larger window gets
// past a longer run of items for one busy host, but keeps more items in memory.
const defaultWindow = 10_000

// Stream is [Map] for input that is too long to hold in memory, or endless. It
// runs task on each item of a sequence, and yields the item with its result, in
// input order. If the results lead to more items, use a [Queue].
//
// window is how many items Stream may read ahead of what it has yielded. Zero or
// less means 10,000. Among those items, a busy host holds up no other. While the
// window is full, Stream reads nothing. So a loop that feeds its own input several
// items at a time must not block on doing so.
//
// The input and key run on a goroutine of their own, so a finished result is
// yielded even while the input blocks. A slow loop holds no slot.
//
// When ctx ends, Stream stops reading, and yields the items that it has already
// received. Those that had not started come with [ErrNotAdmitted]. So does an item
// that the input is still making, for which Stream waits up to a second. Check
// ctx.Err() after the loop, to tell a cancellation from the end of the input.
//
// Leaving the loop early cancels the running tasks and waits for them. The items
// that have not been yielded are dropped.
//
// In both cases, Stream stops an input that is waiting in its yield, and waits for
// its deferred calls. Beyond that second, it does not wait for an input that is
// blocked, or busy making its next item. Such an input is stopped only when it
// next yields, and what it delivers after the loop has ended, an item or a panic, is
// dropped. So an input that can block, another Stream included, should watch a
// context that ends with the loop.
//
// A panic or Goexit in a task, in key or in the input is repeated on the loop's
// goroutine, as Map does.
func Stream[T, R any](ctx context.Context, l *Limiter, window int, items iter.Seq[T],
	key func(T) string, task func(context.Context, T) (R, error),
) iter.Seq2[T, Result[R]] {
	return streamOf(ctx, l, window, items, key, task, true)
}

// StreamUnordered is [Stream] for when the order of the results does not matter.
// It yields each one as soon as it is ready. A stalled item then takes up one
// place in the window, and holds up nothing else.
func StreamUnordered[T, R any](ctx context.Context, l *Limiter, window int, items iter.Seq[T],
	key func(T) string, task func(context.Context, T) (R, error),
) iter.Seq2[T, Result[R]] {
	return streamOf(ctx, l, window, items, key, task, false)
}

func streamOf[T, R any](ctx context.Context, l *Limiter, window int, items iter.Seq[T],
	key func(T) string, task func(context.Context, T) (R, error), ordered bool,
) iter.Seq2[T, Result[R]] {
	mustHave(key != nil, task != nil)
	if items == nil {
		panic("hostmap: the input sequence is nil")
	}
	if window <= 0 {
		window = defaultWindow
	}
	s := tasks.Stream[T, R]{Items: items, Key: key, Task: task, Window: window, Ordered: ordered}
	return func(yield func(T, Result[R]) bool) {
		s.Run(ctx, l.coreOrNew(), withResult(yield))
	}
}
