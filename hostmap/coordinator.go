package hostmap

import (
	"maps"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// A Coordinator holds caps that several processes share. Package redislimit has
// one for Redis and Valkey. Implement it only to use another store.
//
// When the local caps allow a start, the limiter asks for a lease, for one host
// and level at a time, while the waiters keep their places. The methods are
// called from many goroutines, never under the limiter's lock. They take no
// context, since a lease goes to whoever is first in line when it comes: each
// must return within a short time of its own choosing.
//
// A panic in Pause, Resume or a lease's Release reaches whoever called the
// limiter or the slot. TryLease has no such caller, nor has the
// Release of a lease that nobody wanted. If one of those panics, whoever waits
// for that key and level is refused, with an error that shows the panic and its
// stack. No slot is lost.
//
// # Optional methods
//
// [Limiter.Resume] calls this one, which should end the key's pause:
//
//	Resume(key string)
//
// With this one, all of a limiter's takes and releases go in batches:
//
//	Batch(self Coordinator, resumed func(key string)) func(requests []LeaseRequest, room map[int]int) []LeaseReply
//
// The limiter calls Batch once, at its first use. self is its Coordinator. If that
// is a wrapper that has only inherited the method, Batch should return nil, so
// that the wrapper's TryLease is still called. Later, the coordinator may call
// resumed to say that another process has ended a key's pause.
//
// The function that Batch returns takes the place of TryLease, and is called by
// one goroutine at a time. It tries the requests in order, and returns a reply for
// each. On a level, it need try no more once it has granted room[level] leases or
// found the fleet full, nor for a key that it has said no to. The Release of such
// a lease only notes its end. The limiter then calls the function, perhaps with no
// requests, which must send those ends first.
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

	// Burst and Cost make the interval a token bucket, as [Config.Burst] and
	// [WithCost] do. Less than one means one.
	Burst, Cost int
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

	// Refuse says that the store works, but not for this key. Those who wait for
	// the key on this level are refused at once, with an error that wraps it.
	Refuse error
}

// coordinator gives the core a Coordinator in the core's own types.
type coordinator struct{ Coordinator }

func (c coordinator) TryLease(r fleet.Request) admit.Answer {
	return c.Coordinator.TryLease(LeaseRequest(r)).inner()
}

func (r LeaseReply) inner() admit.Answer {
	return admit.Answer{
		Lease:  r.Release,
		Denial: fleet.Denial{RetryIn: r.RetryIn, FleetFull: r.FleetFull, Err: r.Err, MaxWait: r.MaxWait, Refuse: r.Refuse},
	}
}

func (c coordinator) Batch(resumed func(key string)) admit.TryLeases {
	batcher, ok := c.Coordinator.(interface {
		Batch(Coordinator, func(string)) func([]LeaseRequest, map[int]int) []LeaseReply
	})
	if !ok {
		return nil
	}
	tryLeases := batcher.Batch(c.Coordinator, resumed)
	if tryLeases == nil {
		return nil
	}
	return func(inner []fleet.Request, room map[int]int) []admit.Answer {
		requests := make([]LeaseRequest, len(inner))
		for i, r := range inner {
			requests[i] = LeaseRequest(r)
		}
		answers := make([]admit.Answer, 0, len(inner))
		for _, reply := range tryLeases(requests, maps.Clone(room)) {
			answers = append(answers, reply.inner())
		}
		return answers
	}
}

func (c coordinator) Resume(key string) {
	resumer, ok := c.Coordinator.(interface{ Resume(key string) })
	if ok {
		resumer.Resume(key)
	}
}
