package batch

import (
	"context"
	"sync"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// Task is the user's function for one item.
type Task[T, R any] = func(context.Context, T) (R, error)

// A pipeline is a batch whose items arrive one at a time, and whose results are
// kept until a loop takes them.
type pipeline[T, R any] struct {
	batch
	task    Task[T, R]
	ordered bool

	// mu guards what follows, and is never held with the limiter's lock.
	mu      sync.Mutex
	changed sync.Cond // what the loop waits for
	count   int       // entries in the two lists
	closed  bool      // no entry will be added

	// An entry joins added. If the pipeline is ordered, it is yielded from there.
	// If not, it moves to finished when it is settled.
	added, finished list[T, R]
}

func (p *pipeline[T, R]) init(ctx context.Context, l *admit.Limiter, task Task[T, R], ordered bool) {
	p.task, p.ordered, p.changed.L = task, ordered, &p.mu
	p.batch.init(ctx, l, p)
	p.watch()
}

// addLocked accepts an item. The caller must go on to enqueue it.
func (p *pipeline[T, R]) addLocked(input T) *entry[T, R] {
	e := &entry[T, R]{pipeline: p, input: input}
	e.ticket.Owner = e
	p.unsettled.Add(1)
	p.count++
	p.added.push(e)
	return e
}

func (p *pipeline[T, R]) enqueue(e *entry[T, R], key string) {
	cause := p.ended()
	if cause != nil { // queuing would use up a start
		e.ticket.Since = p.limiter.Stamp()
		p.refuse(admit.Refusal{Ticket: &e.ticket, Err: &admit.RefusalError{Key: key, Cause: cause}})
		return
	}
	p.limiter.Enqueue(&e.ticket, p.level, key, p.terms)
	cause = p.ended()
	if cause != nil { // see stopIfEnded
		p.limiter.Withdraw(&e.ticket, cause)
	}
}

func (p *pipeline[T, R]) settle(e *entry[T, R]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.settled = true
	if !p.ordered {
		p.added.remove(e)
		p.finished.push(e)
	}
	if p.output().head == e {
		p.changed.Signal()
	}
}

func (p *pipeline[T, R]) output() *list[T, R] {
	if p.ordered {
		return &p.added
	}
	return &p.finished
}

// nextLocked waits for an entry to yield. It returns nil after a failure, and when
// the pipeline is empty and is closed or has ended.
func (p *pipeline[T, R]) nextLocked() *entry[T, R] {
	for p.failure.Load() == nil {
		e := p.output().head
		if e != nil && e.settled {
			p.output().remove(e)
			p.count--
			return e
		}
		if p.count == 0 && (p.closed || p.ctx.Err() != nil) {
			break
		}
		p.changed.Wait()
	}
	// Closing in this same hold of the lock decides the race with a new item:
	// either it was counted above, or it is turned away.
	p.closed = true
	return nil
}

func (p *pipeline[T, R]) withdraw(cause error) {
	p.mu.Lock()
	var waiting []*admit.Ticket
	for e := p.added.head; e != nil; e = e.next {
		if !e.settled {
			waiting = append(waiting, &e.ticket)
		}
	}
	p.mu.Unlock()
	for _, t := range waiting {
		p.limiter.Withdraw(t, cause)
	}
}

func (p *pipeline[T, R]) failed() { p.wake() }

// wake has the loop look again.
func (p *pipeline[T, R]) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Signal()
}
