package hostmap

import (
	"context"
	"runtime"
	"sync"
)

// A window holds the items of a Stream from when they are pulled until they are
// yielded. One goroutine pulls, workers settle, and the loop takes.
type window[T, R any] struct {
	batch   *batch
	task    func(context.Context, T) (R, error)
	size    int
	ordered bool
	puller  sync.WaitGroup

	// mu guards what follows, and is never held with the limiter's lock.
	mu               sync.Mutex
	toPuller, toLoop sync.Cond
	count            int
	// The list is in the order of yielding: an entry joins it when it is pulled
	// or, if unordered, when it is settled.
	head, tail *entry[T, R]
	complete   bool // nothing more will be added
	pulling    bool // the input has control, and so may be blocked
}

// An entry is one item, and a job of its own.
type entry[T, R any] struct {
	job
	window  *window[T, R]
	input   T
	result  Result[R]
	settled bool
	next    *entry[T, R]
}

func (e *entry[T, R]) run(ctx context.Context, _ int) {
	e.result.Value, e.result.Err = e.window.task(ctx, e.input)
	e.window.settle(e)
}

func (e *entry[T, R]) refuse(_ int, err error) {
	e.result.Err = err
	e.window.settle(e)
}

// awaitRoom reports whether to pull another item.
func (w *window[T, R]) awaitRoom() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.count >= w.size && !w.complete {
		w.toPuller.Wait()
	}
	w.pulling = !w.complete && w.batch.ended() == nil
	return w.pulling
}

// add reports whether the loop is still there to take e. If so, the batch is
// busy until the caller says otherwise.
func (w *window[T, R]) add(e *entry[T, R]) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.complete {
		return false
	}
	w.pulling = false
	w.batch.busy.Add(1)
	w.count++
	if w.ordered {
		w.linkLocked(e)
	}
	return true
}

func (w *window[T, R]) settle(e *entry[T, R]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e.settled = true
	if !w.ordered {
		w.linkLocked(e)
	}
	if w.head == e {
		w.toLoop.Signal()
	}
}

func (w *window[T, R]) linkLocked(e *entry[T, R]) {
	if w.head == nil {
		w.head = e
	} else {
		w.tail.next = e
	}
	w.tail = e
}

// next waits for the entry to yield, or returns nil if there will be none.
func (w *window[T, R]) next() *entry[T, R] {
	w.mu.Lock()
	defer w.mu.Unlock()
	for grace := 100; w.batch.failure.Load() == nil; {
		if e := w.head; e != nil && e.settled {
			w.head, e.next = e.next, nil
			w.count-- // now, or a loop that feeds the input would wait for itself
			w.toPuller.Signal()
			return e
		}
		switch {
		case w.count > 0 || !w.complete && w.batch.ctx.Err() == nil:
			w.toLoop.Wait()
		case !w.complete && w.pulling && grace > 0:
			// An input that is about to deliver looks like one that is blocked.
			grace--
			w.mu.Unlock()
			runtime.Gosched()
			w.mu.Lock()
		default:
			w.complete = true
			return nil
		}
	}
	return nil
}

// close is for the end of the input, and for the end of the loop. It reports
// whether the input has control.
func (w *window[T, R]) close() (pulling bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.complete = true
	w.toPuller.Signal()
	w.toLoop.Signal()
	return w.pulling
}

// wake has the loop look at the batch again.
func (w *window[T, R]) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.toLoop.Signal()
}
