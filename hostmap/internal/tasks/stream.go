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
	f.drain(f.next, yield, f.stopInput)
	f.repeatFailure()
}

// A feed is a pipeline that a goroutine fills from a stream's input.
type feed[T, R any] struct {
	pipeline[T, R]
	stream Stream[T, R]
	puller sync.WaitGroup

	roomMade sync.Cond // on pipeline.mu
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
	e := f.newEntry(item, f.options)
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return false
	}
	f.pulling = false
	f.addLocked(e)
	f.mu.Unlock()

	// If the key or group function fails, the item is counted off only after the guard
	// has recorded that, so that the loop sees the failure.
	queued := false
	defer func() {
		if !queued {
			f.unsettled.Done()
		}
	}()
	f.guard(func() {
		queued = f.enqueue(e, f.limiter.WithGroup(f.stream.Key(item)), false) == nil
	})
	return queued
}

// next frees the entry's place before it is yielded, or a loop that feeds the
// input would wait for itself.
func (f *feed[T, R]) next() *entry[T, R] {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.nextLocked(false)
	f.roomMade.Signal()
	return e
}

// stopInput waits for the input's deferred calls, unless the input has control
// and so may be blocked.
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
