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

	// Error turns a refusal into the error that users see. It may be called under the
	// lock.
	Error func(RefusalDetails) error
}

// A Limiter hands out slots. A method whose name ends in Locked or AndUnlock must be
// called with mu held.
type Limiter struct {
	cfg Config // fixed

	// These pointers are fixed, and what they point to is guarded by mu.
	fleet   *fleet.Fleet     // nil without a coordinator
	journal *journal.Journal // nil without a logger

	// needsOutcomes is set once the observer or a policy needs every slot's outcome, and
	// is never cleared. Until then, a Report that restricts nothing skips the lock.
	needsOutcomes atomic.Bool

	// arrivals is one more than the sequence number of the last Acquire that had to
	// queue. Requests read it without the lock.
	arrivals atomic.Int64

	// mu guards what follows. No user code runs and no goroutine starts under it, and a
	// long operation lets go of it after each step: see stepSize.
	mu            sync.Mutex
	sched         *sched.Scheduler
	detector      *standstill.Detector
	clock         clock
	updates       leaseUpdates // for the next round trip to the coordinator
	spare         []*slotState // released, and ready for reuse
	tasksSetAside int

	// dispatchPending is set while a goroutine is on its way to resumeDispatch, to make
	// the starts and fire the alarms that did not fit into an earlier step.
	dispatchPending bool

	// interruptions are calls to the transport that evict or fail a request. Each gets a
	// goroutine once the lock is released.
	interruptions []func()
}

// stepSize is the most tickets, starts or alarms that are handled before the lock is
// released. A larger step takes the lock less often, but makes other callers wait longer.
const stepSize = 64

// New returns a limiter with nothing running.
func New(c Config) *Limiter {
	l := &Limiter{cfg: c, sched: sched.New(c.Sched), clock: clock{source: c.Clock}}
	l.needsOutcomes.Store(c.Observe != nil || c.Sched.NeedsOutcomes())
	if c.Logger != nil {
		l.journal = journal.New(l.sched)
	}
	var fleetCaps standstill.Fleet
	if c.Coordinator != nil {
		l.fleet = fleet.New(l.sched)
		fleetCaps = l.fleet
	}
	l.detector = standstill.New(l.sched, fleetCaps, l.journal)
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
// Admit or Refuse. Those are called outside the lock, on the goroutine of
// some unrelated event, so they must not block or run user code.
type Waiter interface {
	Admit(Grant)
	Refuse(Refusal)

	// Requester says who asked for the work. Unlike the others, it is called under the lock.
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
