// Package tasks runs tasks on the admission core. It owns their goroutines,
// their context and their panics.
//
// A taskSet is the state that the tasks of one Map, Stream or Queue share. Map queues all
// its items at once. Stream and Queue are built on a pipeline, whose items arrive one at a
// time. An item has no goroutine until it is granted a slot, and a worker then runs it.
//
// An item is settled once it has been run or refused. Every item is settled exactly once.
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
	ctx     context.Context // the tasks'; a child of parent
	cancel  context.CancelFunc
	level   int
	options admit.WorkOptions
	source  source
	from    admit.Requester
	unwatch func() bool // undoes watch

	// unsettled counts the items that have been accepted and not yet settled. A worker
	// subtracts all its items when it ends, so a wait for zero also waits for the workers.
	unsettled sync.WaitGroup
	failure   atomic.Pointer[admit.PanicError] // the first panic or Goexit
	closing   atomic.Bool                      // Queue.Close was called: nothing starts, but ctx lives on
	stopOnce  sync.Once

	// observing counts the workers that are releasing a slot, and so may be in the
	// observer. maxObserving is zero if there is no observer. See worker.release.
	observing    atomic.Int64
	maxObserving int64

	mu       sync.Mutex
	refusals []admit.Refusal // not yet settled; guarded by mu
}

// A source is where a task set's items come from: a mapCall or a pipeline.
type source interface {
	// withdraw takes every waiting item out of the limiter's queue.
	withdraw(cause error)
	// failed is called after a panic or a Goexit has ended the task set.
	failed()
}

// A ticketOwner runs the items of its tickets, and stores their results. It is a mapCall,
// or one entry of a pipeline. Each of its items is either run or refused, once.
type ticketOwner interface {
	admit.Waiter
	belongsTo() *taskSet
	// begin is called once an item has its slot. It returns why the item may not run, or nil.
	begin() error
	run(ctx context.Context, item int)
	refused(item int, err error)
}

// init sets up the task set. The caller must go on to call watch, and at the end wait.
func (s *taskSet) init(ctx context.Context, l *admit.Limiter, src source) {
	s.limiter, s.parent, s.source = l, ctx, src
	s.options = admit.OptionsOf(ctx)
	s.from, s.level = l.RequesterOf(ctx)
	s.ctx, s.cancel = context.WithCancel(ctx)
	if l.Observed() {
		s.maxObserving = int64(max(l.TaskLimit(), minObserving))
	}
}

// Requester is part of admit.Waiter.
func (s *taskSet) Requester() *admit.Requester { return &s.from }

// watch arranges for the waiting items to be withdrawn when the tasks' context ends.
func (s *taskSet) watch() { s.unwatch = context.AfterFunc(s.ctx, s.stopIfEnded) }

// stopCause returns why no more tasks may start, or nil if they may. It checks the parent
// context too, because that can be seen to end a moment before its child does.
func (s *taskSet) stopCause() error {
	switch {
	case s.parent.Err() != nil:
		return admit.ContextError(s.parent)
	case s.closing.Load():
		return errClosed
	case s.ctx.Err() != nil:
		return admit.ContextError(s.ctx)
	}
	return nil
}

// stopIfEnded withdraws the waiting items if no more tasks may start, and returns when
// that is done.
//
// The withdrawal runs once, and can miss items that are being queued at that moment. So
// Map calls watch only after all its items are queued, and a pipeline checks again after
// it has queued each item.
func (s *taskSet) stopIfEnded() {
	cause := s.stopCause()
	if cause != nil {
		s.stopOnce.Do(func() { s.source.withdraw(cause) })
	}
}

// refuse hands r to a goroutine that settles its items. Settling calls the observer, which
// must not run on the goroutine of the unrelated event that delivered the refusal.
func (s *taskSet) refuse(r admit.Refusal) {
	s.mu.Lock()
	s.refusals = append(s.refusals, r)
	first := len(s.refusals) == 1
	s.mu.Unlock()
	if first {
		go s.settleRefusals()
	}
}

// refuseUnqueued refuses a ticket that never reached the limiter, because the task set has
// ended or the item was removed. Queuing the ticket just to withdraw it could use up a
// start of its host.
func (s *taskSet) refuseUnqueued(t *admit.Ticket, key string, cause error) {
	t.Since = s.limiter.Timestamp()
	s.refuse(admit.Refusal{Ticket: t, Key: key, Err: s.limiter.Error(key, cause)})
}

// settleRefusals works until the list is empty. The refusal that it works on
// stays in the list, so that refuse starts no second goroutine.
func (s *taskSet) settleRefusals() {
	for more := true; more; {
		s.mu.Lock()
		r := s.refusals[0]
		s.mu.Unlock()

		settled := s.settleRefusal(r)

		s.mu.Lock()
		s.refusals[0] = admit.Refusal{}
		s.refusals = s.refusals[1:]
		more = len(s.refusals) > 0
		s.mu.Unlock()
		s.unsettled.Add(-settled)
	}
}

// settleRefusal gives the error to each item of the refused ticket, and returns how many
// items there were.
func (s *taskSet) settleRefusal(r admit.Refusal) (items int) {
	owner := r.Ticket.Owner.(ticketOwner)
	for item := range r.Ticket.Items {
		items++
		owner.refused(item, r.Err)
		if s.limiter.Observed() {
			// The observer may call Goexit, which must not end this loop, so it runs on a
			// goroutine of its own.
			var observer sync.WaitGroup
			observer.Go(func() { s.callUser(func() { s.limiter.Abandoned(s.parent, r.Key, true, r.Ticket.Since) }) })
			observer.Wait()
		}
	}
	return items
}

// callUser calls f, which runs user code. If that panics or calls Goexit, the failure is
// recorded and the task set ends.
func (s *taskSet) callUser(f func()) {
	admit.CatchPanic(f, func(failure *admit.PanicError) {
		s.failure.CompareAndSwap(nil, failure)
		s.cancel()
		s.source.failed()
	})
}

// wait returns when every item is settled, and ends the tasks' context.
func (s *taskSet) wait() {
	s.unsettled.Wait()
	s.unwatch()
	s.cancel()
}

// repeatFailure panics or exits as the task set's first failure did, if it had one.
func (s *taskSet) repeatFailure() {
	f := s.failure.Load()
	switch {
	case f == nil:
	case f.Value == nil:
		runtime.Goexit()
	default:
		panic(f)
	}
}
