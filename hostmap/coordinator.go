package hostmap

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// A Coordinator holds caps that several processes share. Package redislimit has
// one for Redis and Valkey.
//
// When the local caps allow a start, the limiter asks for a lease, for one host
// and level at a time, while the waiters keep their places. The methods are
// called from many goroutines, never under the limiter's lock. They take no
// context, since a lease goes to whoever is first in line when it comes: each
// must return within a short time of its own choosing.
//
// If a Coordinator also has a method Resume(key string), [Limiter.Resume] calls
// it, and it should end the key's pause.
//
// A panic in Pause, Resume or a lease's Release reaches whoever called the
// limiter or the slot. TryLease has no such caller, nor has the
// Release of a lease that nobody wanted. If one of those panics, whoever waits
// for that key and level is refused, with an error that shows the panic and its
// stack. No slot is lost.
type Coordinator interface {
	// TryLease takes a lease if there is room. It does not wait for room.
	TryLease(LeaseRequest) LeaseReply

	// Pause grants no lease for key, on any level, for at least d.
	Pause(key string, d time.Duration)
}

// A LeaseRequest asks for one global and one host slot, in one step.
type LeaseRequest struct {
	Key string

	// Level is 0 for Acquire, 1 for tasks, and one more for each nesting. Each
	// level must be counted apart, or tasks would block their own requests.
	Level int

	// Limit is the Limit of the key's Rule. Zero means the coordinator's own.
	Limit int

	// Interval is the least time since the last lease for this key and level.
	Interval time.Duration
}

// A LeaseReply is a yes if Release is set, and otherwise a no.
type LeaseReply struct {
	// Release ends the lease, which the coordinator keeps alive until then. It
	// is called exactly once.
	Release func()

	// RetryIn is when to ask again for this host or, with FleetFull or Err, for
	// any host on this level. The limiter holds no slot meanwhile. It asks
	// sooner if it frees a slot there, later if refusals take up most of its
	// time, and takes less than 1 ms as 1 ms.
	RetryIn   time.Duration
	FleetFull bool

	// Err says that the store could not be asked. Once that has lasted for
	// MaxWait, those who have waited as long are refused, with an error that
	// wraps Err.
	Err     error
	MaxWait time.Duration
}

// coordinator gives the core a Coordinator in the core's own types.
type coordinator struct{ Coordinator }

func (c coordinator) TryLease(r fleet.Request) (lease func(), d fleet.Denial) {
	reply := c.Coordinator.TryLease(LeaseRequest(r))
	return reply.Release, fleet.Denial{RetryIn: reply.RetryIn, FleetFull: reply.FleetFull, Err: reply.Err, MaxWait: reply.MaxWait}
}

func (c coordinator) Resume(key string) {
	resumer, ok := c.Coordinator.(interface{ Resume(key string) })
	if ok {
		resumer.Resume(key)
	}
}
