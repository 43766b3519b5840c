package hostmap

import (
	"sync"

	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A Limiter admits work under a global and a per-host cap. It is safe for
// concurrent use, and the zero value has the defaults. It has no goroutine of
// its own and needs no closing. It must not be copied after first use.
//
// It works in a testing/synctest bubble, but must not leave that bubble while a
// pause or an interval is pending.
type Limiter struct {
	cfg Config // fixed

	// mu guards what follows. It is taken with lock and freed with unlock, so
	// while it is free, no waiter could start. No user code runs under it.
	mu     sync.Mutex
	sched  *sched.Scheduler[waiter]
	clock  clock
	outage outage
	spare  []*caller
	toWake *caller // waking is slow, so it is left until mu is free
}

// NewLimiter returns a limiter with the given configuration.
func NewLimiter(c Config) *Limiter {
	return &Limiter{cfg: c}
}

type (
	lane   = sched.Lane[waiter]
	ticket = sched.Ticket[waiter]
)

// A waiter owns a ticket: it is an Acquire caller, or a job of tasks. Its
// methods are called with the lock held, and do not block.
type waiter interface {
	// admit hands over a slot for one of the ticket's items.
	admit(p permit, item int)
	// refuse says that the ticket's remaining items will never start.
	refuse(cause error)
}

// A permit is one slot. Its only owner must free it exactly once.
type permit struct {
	lane  *lane
	lease func() // ends the coordinator's lease; nil without one
}

func (l *Limiter) lock() {
	l.mu.Lock()
	l.enterLocked()
}

// lockPolling is lock for Acquire and Release. A Mutex does not spin while other
// goroutines are runnable, as they are under load, and parking takes longer than
// the lock is held. Workers do better to park, and leave the lock to one core.
func (l *Limiter) lockPolling() {
	for tries := 0; !l.mu.TryLock(); tries++ {
		if tries == 16 {
			l.mu.Lock()
			break
		}
		for range 500 { // keep off the holder's cache line for a moment
			continue
		}
	}
	l.enterLocked()
}

func (l *Limiter) enterLocked() {
	if l.sched == nil {
		l.sched = sched.New[waiter](l.cfg.scheduling())
	}
	if l.sched.Timed() || l.cfg.Coordinator != nil {
		l.advanceLocked()
	}
}

func (l *Limiter) unlock() {
	if l.sched.Next() != nil {
		l.dispatchLocked(nil)
	}
	if l.clock.read {
		l.setAlarmLocked()
	}
	toWake := l.toWake
	l.toWake = nil
	l.mu.Unlock()
	toWake.wakeAll()
}

// dispatchLocked starts all that can start. If that includes a task of taker,
// the first is returned instead, for a worker that is free to run it.
func (l *Limiter) dispatchLocked(taker *batch) (taken turn) {
	for ln := l.sched.Next(); ln != nil; ln = l.sched.Next() {
		if l.cfg.Coordinator != nil {
			l.askLocked(ln)
			continue
		}
		t, item := l.sched.Start(ln)
		if j, ok := t.Owner.(*job); ok && j.batch == taker {
			taken, taker = j.turn(permit{lane: ln}, item), nil
		} else {
			t.Owner.admit(permit{lane: ln}, item)
		}
	}
	return taken
}

// withdrawLocked refuses the ticket's items, unless they have all started.
func (l *Limiter) withdrawLocked(t *ticket, cause error) {
	if l.sched.Cancel(t) {
		t.Owner.refuse(cause)
	}
}
