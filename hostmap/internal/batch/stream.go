package batch

import (
	"context"
	"iter"
	"sync"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// A Stream describes a sequence of items to run.
type Stream[T, R any] struct {
	Items   iter.Seq[T]
	Key     func(T) string
	Task    Task[T, R]
	Window  int // positive
	Ordered bool
}

// Run yields each item with its result, and leaves nothing running however the
// loop ends.
func (s Stream[T, R]) Run(ctx context.Context, l *admit.Limiter, yield func(T, R, error) bool) {
	f := &feed[T, R]{stream: s}
	f.roomMade.L = &f.mu
	f.init(ctx, l, s.Task, s.Ordered)
	f.puller.Go(f.pull)
	f.drain(yield)
	f.repeatFailure()
}

// A feed is a pipeline that a goroutine fills from a stream's input.
type feed[T, R any] struct {
	pipeline[T, R]
	stream Stream[T, R]
	puller sync.WaitGroup

	// These are guarded by pipeline.mu.
	roomMade sync.Cond
	pulling  bool // the input has control, and so may be blocked
}

func (f *feed[T, R]) pull() {
	defer f.close()
	f.guard(func() {
		if f.awaitRoom() {
			f.stream.Items(func(item T) bool { return f.add(item) && f.awaitRoom() })
		}
	})
}

// awaitRoom reports whether to pull another item.
func (f *feed[T, R]) awaitRoom() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.count >= f.stream.Window && !f.closed {
		f.roomMade.Wait()
	}
	f.pulling = !f.closed && f.ended() == nil
	return f.pulling
}

// add reports whether the loop was still there to take the item.
func (f *feed[T, R]) add(item T) bool {
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return false
	}
	f.pulling = false
	e := f.addLocked(item)
	f.mu.Unlock()

	// If the key function fails, the item is counted off only after the guard
	// has recorded that, so that the loop sees the failure.
	queued := false
	defer func() {
		if !queued {
			f.unsettled.Done()
		}
	}()
	f.guard(func() {
		f.enqueue(e, f.stream.Key(item))
		queued = true
	})
	return queued
}

func (f *feed[T, R]) drain(yield func(T, R, error) bool) {
	unwatch := context.AfterFunc(f.ctx, f.wake)
	defer func() {
		unwatch()
		f.cancel()
		pulling := f.close()
		if !pulling {
			f.puller.Wait() // for the input's deferred calls
		}
		f.wait()
	}()
	for e := f.next(); e != nil && yield(e.input, e.value, e.err); {
		e = f.next()
	}
}

// next frees the entry's place before it is yielded, or a loop that feeds the
// input would wait for itself.
func (f *feed[T, R]) next() *entry[T, R] {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.nextLocked()
	f.roomMade.Signal()
	return e
}

// close is for the end of the input, and for the end of the loop. It reports
// whether the input has control.
func (f *feed[T, R]) close() (pulling bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.roomMade.Signal()
	f.changed.Signal()
	return f.pulling
}
