package hostmap

import (
	"context"
	"iter"

	"github.com/hostlimit/hostlimit/hostmap/internal/batch"
)

const defaultWindow = 10_000

// Stream is [Map] for a sequence, which may be endless. It yields each item with
// its result, in input order. It pulls at most window items ahead of what it has
// yielded; zero or less means 10,000. Inside the window, a full host holds up no
// other. A full window pulls nothing, so a loop that feeds its own input several
// items at a time must not block on doing so.
//
// The input and key run on a goroutine of their own, so a finished result is
// yielded even while the input blocks. A slow loop holds no slot.
//
// When ctx ends, Stream stops pulling and yields every item that it pulled, the
// unstarted ones with [ErrNotAdmitted]. Check ctx.Err() after the loop, to tell
// that from the end of the input. Leaving the loop early cancels the running
// tasks and waits for them. Neither waits for an input that is blocked, or busy
// making its next item: what it delivers afterwards, an item or a panic, is
// dropped, and the input is stopped only then. So such an input, another Stream
// included, should watch a context that ends with the loop. An input that is
// waiting in its yield is stopped, and its deferred calls are waited for.
//
// A panic or Goexit in a task, in key or in the input is repeated on the loop's
// goroutine, as Map does.
func Stream[T, R any](ctx context.Context, l *Limiter, window int, items iter.Seq[T],
	key func(T) string, task func(context.Context, T) (R, error),
) iter.Seq2[T, Result[R]] {
	return streamOf(ctx, l, window, items, key, task, true)
}

// StreamUnordered is [Stream], but yields results as they finish. A stalled item
// then takes up one place in the window, and holds up nothing else.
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
	s := batch.Stream[T, R]{Items: items, Key: key, Task: task, Window: window, Ordered: ordered}
	return func(yield func(T, Result[R]) bool) {
		s.Run(ctx, l.coreOrNew(), withResult(yield))
	}
}
