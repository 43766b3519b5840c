// Package admit is the admission core. It puts a lock and a clock around the
// scheduler, and tells waiters what was decided.
//
// Every event takes the same steps:
//
//	l.mu.Lock()
//	l.catchUpLocked()     // read the clock, if anything needs it
//	...                   // tell the scheduler
//	l.dispatchAndUnlock() // decide, set the timer, unlock, and then act
package admit

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
	"github.com/hostlimit/hostlimit/hostmap/internal/journal"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
)

// Config sets up a Limiter.
type Config struct {
	Sched       sched.Config
	MaxWaiting  int                          // no bound unless positive
	Group       func(key string) string      // may be nil
	Observe     func(context.Context, Event) // may be nil
	Coordinator Coordinator                  // may be nil
	Logger      *slog.Logger                 // may be nil
	Clock       Clock

	// Error makes the error of a refusal. It may be called under the lock.
	Error func(RefusalDetails) error
}

// A Limiter hands out slots.
type Limiter struct {
	cfg      Config           // fixed
	fleet    *fleet.Fleet     // nil without a coordinator; its contents are guarded by mu
	journal  *journal.Journal // the same, without a logger
	listens  atomic.Bool      // something needs every slot's outcome
	arrivals atomic.Int64     // one more than the place of the last caller to be queued

	// mu guards what follows. No user code runs and no goroutine starts under it,
	// and large jobs take it for a short step at a time.
	mu       sync.Mutex
	sched    *sched.Scheduler
	detector *standstill.Detector
	clock    clock
	ends     ends
	spare    []*slot
	backlog  bool // a goroutine is on its way to make more starts, or ring more alarms

	tasksSetAside int
	interruptions []func() // of requests; each needs a goroutine once the lock is let go
}

// step is how many tickets, starts or alarms are dealt with in one hold of the lock.
const step = 64

// New returns a limiter with nothing running.
func New(c Config) *Limiter {
	l := &Limiter{cfg: c, sched: sched.New(c.Sched), clock: clock{source: c.Clock}}
	l.listens.Store(c.Observe != nil || c.Sched.NeedsOutcomes())
	if c.Logger != nil {
		l.journal = journal.New(l.sched)
	}
	var others standstill.Fleet
	if c.Coordinator != nil {
		l.fleet = fleet.New(l.sched)
		others = l.fleet
	}
	l.detector = standstill.New(l.sched, others, l.journal)
	// This comes last, since a shared coordinator may call back at once, from another goroutine.
	if c.Coordinator != nil {
		c.Coordinator.Join(l.resumedElsewhere)
	}
	return l
}

type lane = sched.Lane

// A Target is a key, or a group.
type Target = sched.Target

// A Ticket is a waiter's place in the queue, for one item or a chain of them.
type Ticket = sched.Ticket

// waiterOf returns a ticket's owner, which is always a Waiter.
func waiterOf(t *Ticket) Waiter { return t.Owner.(Waiter) }

// A Waiter owns tickets. Each queued item comes back to it exactly once, through
// one of these methods. They are called outside the lock, on the goroutine of
// some unrelated event, so they must not block or run user code.
type Waiter interface {
	Admit(Grant)
	Refuse(Refusal)

	// Requester is called under the lock.
	Requester() *Requester
}

// A Grant is a slot for one item of a ticket.
type Grant struct {
	Ticket *Ticket
	Item   int
	Slot   Slot
}

// A Refusal says that a ticket's remaining items will never start.
type Refusal struct {
	Ticket *Ticket
	Key    string
	Err    error
}
