package hostmap

import (
	"context"

	"github.com/hostlimit/hostlimit/hostmap/internal/batch"
)

// A Result is what a task returned, or the refusal of an item that never started.
type Result[R any] struct {
	Value R
	Err   error
}

// Map runs task on every item under the limiter's caps, and returns the results
// in input order. key names each item's host. A nil limiter means a new one
// with the defaults; calls that share a limiter share its caps.
//
// Every item is queued before the first starts, and has no goroutine until then.
// A task's error stops no other task. When ctx ends, unstarted items get the
// refusal that [Limiter.Acquire] gives. Map returns only when every started task
// has returned, and the tasks' context ends then.
//
// If a task panics or calls [runtime.Goexit], Map starts nothing more, cancels
// the running tasks, waits for them, and does the same on the caller's
// goroutine. The panic's value is an error that shows the original value and
// the task's stack, and unwraps to the original if that is an error.
//
// A task may use a client or call Map under the same limiter, if it gives that
// Map its own context: see Levels in the package's documentation.
func Map[T, R any](ctx context.Context, l *Limiter, items []T,
	key func(T) string, task func(context.Context, T) (R, error),
) []Result[R] {
	results := make([]Result[R], len(items))
	if len(items) > 0 {
		mustHave(key != nil, task != nil)
		batch.Map(ctx, l.coreOrNew(), &mapItems[T, R]{items, results, key, task})
	}
	return results
}

// mapItems hides the types of Map's inputs and results from the batch.
type mapItems[T, R any] struct {
	inputs  []T
	results []Result[R]
	key     func(T) string
	task    func(context.Context, T) (R, error)
}

func (m *mapItems[T, R]) Len() int                 { return len(m.inputs) }
func (m *mapItems[T, R]) Key(i int) string         { return m.key(m.inputs[i]) }
func (m *mapItems[T, R]) Refused(i int, err error) { m.results[i].Err = err }

func (m *mapItems[T, R]) Run(ctx context.Context, i int) {
	r := &m.results[i]
	r.Value, r.Err = m.task(ctx, m.inputs[i])
}
