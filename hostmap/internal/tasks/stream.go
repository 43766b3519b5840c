package tasks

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
	Window  int // the most items that are read and not yet yielded; positive
	Ordered bool
}

// Run yields each item with its result, and leaves nothing running however the
// loop ends.
func (s Stream[T, R]) Run(ctx context.Context, l *admit.Limiter, yield func(T, R, error) bool) {
	f := &feed[T, R]{stream: s}
	f.roomMade.L = &f.mu
	f.init(ctx, l, s.Task, s.Ordered)
	f.puller.Go(f.pull)
	f.drain(f.next, yield, f.stopInput)
	f.repeatFailure()
}

// A feed is a pipeline that a goroutine fills from a stream's input.
type feed[T, R any] struct {
	pipeline[T, R]
	stream Stream[T, R]
	puller sync.WaitGroup

	roomMade sync.Cond // signalled when the window may have room; uses pipeline.mu
}

// pull reads the input until that ends or the pipeline does. It has a goroutine of its
// own, so that results are yielded even while the input blocks.
func (f *feed[T, R]) pull() {
	defer f.close()
	f.callUser(func() {
		if f.awaitRoom() {
			f.stream.Items(func(item T) bool { return f.add(item) && f.awaitRoom() })
		}
	})
}

// awaitRoom waits until the window has room, and reports whether to pull another item.
func (f *feed[T, R]) awaitRoom() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.count >= f.stream.Window && !f.closed {
		f.roomMade.Wait()
	}
	f.pulling = !f.closed && f.stopCause() == nil
	return f.pulling
}

// add queues an item from the input. It reports false if the loop has ended, or if the key
// or group function panicked.
func (f *feed[T, R]) add(item T) bool {
	e := f.newEntry(item, f.options)
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return false
	}
	f.pulling = false
	f.addLocked(e)
	f.mu.Unlock()

	// If the key or group function fails, the item will never be settled. It is subtracted
	// from unsettled only after callUser has recorded the failure, so that the loop cannot
	// end without seeing that.
	queued := false
	defer func() {
		if !queued {
			f.unsettled.Done()
		}
	}()
	f.callUser(func() {
		queued = f.enqueue(e, f.limiter.WithGroup(f.stream.Key(item)), false) == nil
	})
	return queued
}

// next waits for an entry to yield. It frees the entry's place in the window before the
// loop's body runs, or a body that feeds the input would wait for itself.
func (f *feed[T, R]) next() *entry[T, R] {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.nextLocked(false)
	f.roomMade.Signal()
	return e
}

// stopInput closes the pipeline, and waits for the input to return, so that its deferred
// calls have run. It does not wait if the input's own code is running, since that may be
// blocked for good.
func (f *feed[T, R]) stopInput() {
	f.mu.Lock()
	f.closed = true
	f.roomMade.Signal()
	pulling := f.pulling
	if f.grace != nil {
		f.grace.Stop()
	}
	f.mu.Unlock()
	if !pulling {
		f.puller.Wait()
	}
}
