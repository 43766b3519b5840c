// Package batch runs tasks on the admission core. It owns their goroutines,
// their context and their panics.
package batch

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// A batch is the tasks of one call of Map, of one loop over a Stream, or of a Queue.
type batch struct {
	limiter *admit.Limiter
	parent  context.Context // the caller's
	ctx     context.Context // the tasks'
	cancel  context.CancelFunc
	level   int
	terms   admit.Terms
	source  source
	unwatch func() bool

	// unsettled counts the items that have been queued and are neither run nor
	// refused yet. A goroutine that settles items counts them off as it ends.
	unsettled   sync.WaitGroup
	failure     atomic.Pointer[admit.Failure] // the first
	windingDown atomic.Bool                   // no more tasks may start, though their context lives
	stopOnce    sync.Once

	// See worker.release. maxObserving is zero without an observer.
	observing    atomic.Int64
	maxObserving int64

	mu       sync.Mutex
	refusals []admit.Refusal // not yet settled
}

// A source is where a batch's items come from.
type source interface {
	// withdraw takes every waiting item out of the limiter's queue.
	withdraw(cause error)
	// failed is called after a panic or a Goexit has ended the batch.
	failed()
}

// A job owns tickets, and knows the types of their inputs and results. Each of
// its items is either run or refused, once.
type job interface {
	admit.Waiter
	belongsTo() *batch
	run(ctx context.Context, item int)
	refused(item int, err error)
}

// levelKey holds a task's level in its context. It names the limiter, because
// a task of another limiter holds none of this one's slots.
type levelKey struct{ limiter *admit.Limiter }

// init must be followed by watch, and in the end by wait.
func (b *batch) init(ctx context.Context, l *admit.Limiter, s source) {
	outer, _ := ctx.Value(levelKey{l}).(int)
	b.limiter, b.parent, b.source = l, ctx, s
	b.level, b.terms = outer+1, admit.TermsOf(ctx)
	b.ctx, b.cancel = context.WithCancel(context.WithValue(ctx, levelKey{l}, b.level))
	if l.Observed() {
		b.maxObserving = int64(max(l.TaskLimit(), 16))
	}
}

// watch has the end of the batch withdraw its waiting items.
func (b *batch) watch() { b.unwatch = context.AfterFunc(b.ctx, b.stopIfEnded) }

// ended returns why no more tasks may start, or nil. It asks the parent too,
// which can be seen to end a moment before its child.
func (b *batch) ended() error {
	switch {
	case b.parent.Err() != nil:
		return admit.WhyEnded(b.parent)
	case b.ctx.Err() != nil:
		return admit.WhyEnded(b.ctx)
	case b.windingDown.Load():
		return errClosed
	}
	return nil
}

// stopIfEnded withdraws the waiting items of a batch that has ended, and returns
// when that is done.
//
// It runs once, and can miss items that are being queued at that moment. So
// Map watches only once all are queued, and a pipeline asks ended again after
// it has queued an item.
func (b *batch) stopIfEnded() {
	cause := b.ended()
	if cause != nil {
		b.stopOnce.Do(func() { b.source.withdraw(cause) })
	}
}

// refuse has a goroutine of the batch settle r, since that calls the observer.
func (b *batch) refuse(r admit.Refusal) {
	b.mu.Lock()
	b.refusals = append(b.refusals, r)
	first := len(b.refusals) == 1
	b.mu.Unlock()
	if first {
		go b.settleRefusals()
	}
}

// refuseUnqueued is for a ticket that comes after the batch has ended. Queuing
// it would use up a start.
func (b *batch) refuseUnqueued(t *admit.Ticket, key string, cause error) {
	t.Since = b.limiter.Stamp()
	b.refuse(admit.Refusal{Ticket: t, Err: &admit.RefusalError{Key: key, Cause: cause}})
}

// settleRefusals works until the list is empty. The refusal that it works on
// stays in the list, so that refuse starts no second goroutine.
func (b *batch) settleRefusals() {
	for more := true; more; {
		b.mu.Lock()
		r := b.refusals[0]
		b.mu.Unlock()

		settled := b.settleRefusal(r)

		b.mu.Lock()
		b.refusals[0] = admit.Refusal{}
		b.refusals = b.refusals[1:]
		more = len(b.refusals) > 0
		b.mu.Unlock()
		b.unsettled.Add(-settled)
	}
}

func (b *batch) settleRefusal(r admit.Refusal) (items int) {
	j := r.Ticket.Owner.(job)
	for item := range r.Ticket.Items {
		items++
		j.refused(item, r.Err)
		if b.limiter.Observed() {
			// The observer gets a goroutine, which it may end with a Goexit.
			var told sync.WaitGroup
			told.Go(func() { b.guard(func() { b.limiter.Abandoned(b.parent, r.Err.Key, true, r.Ticket.Since) }) })
			told.Wait()
		}
	}
	return items
}

// guard calls user code. If that panics or calls Goexit, the batch ends.
func (b *batch) guard(f func()) {
	admit.Guard(f, func(failure *admit.Failure) {
		b.failure.CompareAndSwap(nil, failure)
		b.cancel()
		b.source.failed()
	})
}

// wait returns when every item is settled, and ends the tasks' context.
func (b *batch) wait() {
	b.unsettled.Wait()
	b.unwatch()
	b.cancel()
}

// repeatFailure panics or exits as the batch's first failure did, if it had one.
func (b *batch) repeatFailure() {
	f := b.failure.Load()
	switch {
	case f == nil:
	case f.Value == nil:
		runtime.Goexit()
	default:
		panic(f)
	}
}
