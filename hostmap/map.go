package hostmap

import "context"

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
	m := &mapping[T, R]{inputs: items, task: task, results: make([]Result[R], len(items))}
	if len(items) == 0 {
		return m.results
	}
	mustHave(key != nil, task != nil)
	jobs := m.group(key)
	b := newBatch(ctx, l)
	b.submit(len(items), jobs...)
	b.wait()
	b.repeatFailure()
	return m.results
}

// A mapping is the items of one call of Map.
type mapping[T, R any] struct {
	inputs  []T
	task    func(context.Context, T) (R, error)
	results []Result[R]
}

// group makes one job for each host, and chains that host's items together.
func (m *mapping[T, R]) group(key func(T) string) []*job {
	type chain struct {
		job
		last int
	}
	var jobs []*job
	links, chains := make([]int, len(m.inputs)), map[string]*chain{}
	for i, input := range m.inputs {
		k := key(input)
		c := chains[k]
		if c == nil {
			c = &chain{job: job{ticket: ticket{Item: i, Links: links}, items: m, key: k}}
			chains[k], jobs = c, append(jobs, &c.job)
		} else {
			links[c.last] = i
		}
		c.last = i
		c.Count++
	}
	return jobs
}

func (m *mapping[T, R]) run(ctx context.Context, i int) {
	r := &m.results[i]
	r.Value, r.Err = m.task(ctx, m.inputs[i])
}

func (m *mapping[T, R]) refuse(i int, err error) { m.results[i].Err = err }
