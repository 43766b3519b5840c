// Package tasks runs tasks on the admission core. It owns their goroutines,
// their context and their panics.
package tasks

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// A taskSet is the tasks of one call of Map, of one loop over a Stream, or of a Queue.
type taskSet struct {
	limiter *admit.Limiter
	parent  context.Context // the caller's
	ctx     context.Context // the tasks'
	cancel  context.CancelFunc
	level   int
	options admit.WorkOptions
	source  source
	from    admit.Requester
	unwatch func() bool

	// unsettled counts the items that have been queued and are neither run nor
	// refused yet. A goroutine that settles items counts them off as it ends.
	unsettled   sync.WaitGroup
	failure     atomic.Pointer[admit.PanicError] // the first
	windingDown atomic.Bool                      // no more tasks may start, though their context lives
	stopOnce    sync.Once

	// See worker.release. maxObserving is zero without an observer.
	observing    atomic.Int64
	maxObserving int64

	mu       sync.Mutex
	refusals []admit.Refusal // not yet settled
}

// A source is where a crew's items come from.
type source interface {
	// withdraw takes every waiting item out of the limiter's queue.
	withdraw(cause error)
	// failed is called after a panic or a Goexit has ended the crew.
	failed()
}

// A job owns tickets, and knows the types of their inputs and results. Each of
// its items is either run or refused, once.
type job interface {
	admit.Waiter
	belongsTo() *taskSet
	// begin is called once an item has its slot. It returns why the item may not run, or nil.
	begin() error
	run(ctx context.Context, item int)
	refused(item int, err error)
}

// init must be followed by watch, and in the end by wait.
func (c *taskSet) init(ctx context.Context, l *admit.Limiter, s source) {
	c.limiter, c.parent, c.source, c.options = l, ctx, s, admit.OptionsOf(ctx)
	c.from, c.level = l.RequesterOf(ctx)
	c.ctx, c.cancel = context.WithCancel(ctx)
	if l.Observed() {
		c.maxObserving = int64(max(l.TaskLimit(), 16))
	}
}

// Requester is part of admit.Waiter.
func (c *taskSet) Requester() *admit.Requester { return &c.from }

// watch has the end of the crew withdraw its waiting items.
func (c *taskSet) watch() { c.unwatch = context.AfterFunc(c.ctx, c.stopIfEnded) }

// ended returns why no more tasks may start, or nil. It asks the parent too,
// which can be seen to end a moment before its child.
func (c *taskSet) ended() error {
	switch {
	case c.parent.Err() != nil:
		return admit.ContextError(c.parent)
	case c.windingDown.Load():
		return errClosed
	case c.ctx.Err() != nil:
		return admit.ContextError(c.ctx)
	}
	return nil
}

// stopIfEnded withdraws the waiting items of a crew that has ended, and returns
// when that is done.
//
// It runs once, and can miss items that are being queued at that moment. So
// Map watches only once all are queued, and a pipeline asks again after it has
// queued an item.
func (c *taskSet) stopIfEnded() {
	cause := c.ended()
	if cause != nil {
		c.stopOnce.Do(func() { c.source.withdraw(cause) })
	}
}

// refuse has a goroutine of the crew settle r, since that calls the observer.
func (c *taskSet) refuse(r admit.Refusal) {
	c.mu.Lock()
	c.refusals = append(c.refusals, r)
	first := len(c.refusals) == 1
	c.mu.Unlock()
	if first {
		go c.settleRefusals()
	}
}

// refuseUnqueued is for a ticket that comes after the crew has ended. Queuing
// it would use up a start.
func (c *taskSet) refuseUnqueued(t *admit.Ticket, key string, cause error) {
	t.Since = c.limiter.Timestamp()
	c.refuse(admit.Refusal{Ticket: t, Key: key, Err: c.limiter.Error(key, cause)})
}

// settleRefusals works until the list is empty. The refusal that it works on
// stays in the list, so that refuse starts no second goroutine.
func (c *taskSet) settleRefusals() {
	for more := true; more; {
		c.mu.Lock()
		r := c.refusals[0]
		c.mu.Unlock()

		settled := c.settleRefusal(r)

		c.mu.Lock()
		c.refusals[0] = admit.Refusal{}
		c.refusals = c.refusals[1:]
		more = len(c.refusals) > 0
		c.mu.Unlock()
		c.unsettled.Add(-settled)
	}
}

func (c *taskSet) settleRefusal(r admit.Refusal) (items int) {
	j := r.Ticket.Owner.(job)
	for item := range r.Ticket.Items {
		items++
		j.refused(item, r.Err)
		if c.limiter.Observed() {
			// The observer gets a goroutine, which it may end with a Goexit.
			var told sync.WaitGroup
			told.Go(func() { c.guard(func() { c.limiter.Abandoned(c.parent, r.Key, true, r.Ticket.Since) }) })
			told.Wait()
		}
	}
	return items
}

// guard calls user code. If that panics or calls Goexit, the crew ends.
func (c *taskSet) guard(f func()) {
	admit.CatchPanic(f, func(failure *admit.PanicError) {
		c.failure.CompareAndSwap(nil, failure)
		c.cancel()
		c.source.failed()
	})
}

// wait returns when every item is settled, and ends the tasks' context.
func (c *taskSet) wait() {
	c.unsettled.Wait()
	c.unwatch()
	c.cancel()
}

// repeatFailure panics or exits as the crew's first failure did, if it had one.
func (c *taskSet) repeatFailure() {
	f := c.failure.Load()
	switch {
	case f == nil:
	case f.Value == nil:
		runtime.Goexit()
	default:
		panic(f)
	}
}
