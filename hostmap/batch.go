package hostmap

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A batch is the tasks of one call of Map, or of one loop over a Stream.
type batch struct {
	limiter   *Limiter
	parent    context.Context // the caller's
	ctx       context.Context // the tasks'
	cancel    context.CancelFunc
	unwatch   func() bool
	depth     int
	priority  int
	onFailure func() // may be nil

	busy      sync.WaitGroup // queued jobs, and goroutines that work for the batch
	failure   atomic.Pointer[failure]
	reporting atomic.Int64 // workers that are telling the observer of a release

	// Guarded by limiter.mu.
	queued  []*job
	refused []*job // not yet told
	stopped error  // why no more jobs may queue
}

// A job is the items of a batch that arrived together for one host.
type job struct {
	ticket
	batch *batch
	items items
	key   string
	since time.Time
	pos   int // in batch.queued
	cause error
}

// items hides the types of a job's inputs and results from the limiter. Each
// index is either run or refused, once, outside the lock.
type items interface {
	run(ctx context.Context, i int)
	refuse(i int, err error)
}

// depthKey holds a task's level in its context. It names the limiter, because
// a task of another limiter holds none of this one's slots.
type depthKey struct{ limiter *Limiter }

// newBatch must be paired with wait.
func newBatch(ctx context.Context, l *Limiter) *batch {
	if l == nil {
		l = new(Limiter)
	}
	outer, _ := ctx.Value(depthKey{l}).(int)
	b := &batch{limiter: l, parent: ctx, depth: outer + 1, priority: priorityOf(ctx)}
	b.ctx, b.cancel = context.WithCancel(context.WithValue(ctx, depthKey{l}, b.depth))
	b.unwatch = context.AfterFunc(b.ctx, b.stop)
	return b
}

// ended returns why no more tasks may start, or nil. It asks the parent too,
// which can be seen to end a moment before its child.
func (b *batch) ended() error {
	switch {
	case b.parent.Err() != nil:
		return whyEnded(b.parent)
	case b.ctx.Err() != nil:
		return whyEnded(b.ctx)
	}
	return nil
}

// submit queues jobs that have n items between them, all in one step.
func (b *batch) submit(n int, jobs ...*job) {
	l := b.limiter
	since := l.stamp()
	b.busy.Add(len(jobs))
	if b.ended() != nil {
		b.stop()
	}

	l.lock()
	defer l.unlock()
	arrival := l.sched.Arrive(n)
	for _, j := range jobs {
		j.Owner, j.Priority, j.Arrival = j, b.priority, arrival
		j.batch, j.since, j.pos = b, since, len(b.queued)
		b.queued = append(b.queued, j)
		if b.stopped != nil {
			j.refuse(b.stopped)
		} else {
			l.sched.Enqueue(l.sched.Lane(b.depth, j.key), &j.ticket)
		}
	}
}

// leave takes a job with no item waiting out of batch.queued.
func (j *job) leave() {
	b := j.batch
	end := len(b.queued) - 1
	last := b.queued[end]
	b.queued[j.pos], last.pos = last, j.pos
	b.queued[end] = nil
	b.queued = b.queued[:end]
	b.busy.Done()
}

// stop refuses every waiting item, once the batch has ended.
func (b *batch) stop() {
	cause := b.ended()
	b.limiter.lock()
	defer b.limiter.unlock()
	b.stopped = cause
	for len(b.queued) > 0 {
		b.limiter.withdrawLocked(&b.queued[len(b.queued)-1].ticket, cause)
	}
}

func (j *job) refuse(cause error) {
	b := j.batch
	j.cause = cause
	if b.refused = append(b.refused, j); len(b.refused) == 1 {
		b.busy.Go(b.tellRefused)
	}
	j.leave()
}

// tellRefused has a goroutine of its own, since it calls the observer.
func (b *batch) tellRefused() {
	l := b.limiter
	l.lock()
	jobs := b.refused
	b.refused = nil
	l.unlock()
	for _, j := range jobs {
		err := &refusalError{j.key, j.cause}
		for {
			j.items.refuse(j.Item, err)
			b.guard(func() { l.observeAbandoned(b.parent, j.key, true, j.since) }, nil)
			if j.Count--; j.Count == 0 {
				break
			}
			j.Item = j.Links[j.Item]
		}
	}
}

// wait returns when no task is waiting or running, and ends the tasks' context.
func (b *batch) wait() {
	b.busy.Wait()
	b.unwatch()
	b.cancel()
}
