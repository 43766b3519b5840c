package hostmap

import "time"

// A Coordinator lets several processes, called a fleet, share one set of caps.
// Package redislimit has one for Redis and Valkey. Implement it only to use
// another store.
//
// When its own caps allow a start, the limiter asks the coordinator for a lease,
// which is a slot under the fleet's caps. The waiters keep their places meanwhile,
// and the first of them gets the lease when it comes. For each host and level,
// only one call of TryLease is open at a time.
//
// The methods are called from many goroutines, never under the limiter's lock.
// They take no context, since a lease is not for any one waiter. So each must
// return within a short time of its own choosing.
//
// A coordinator may also be a [Batcher], a [Resumer] or a [GroupPauser]. The limiter
// does without a method whose signature is wrong, so have the compiler check yours:
//
//	var _ hostmap.Batcher = (*MyCoordinator)(nil)
//
// # Panics
//
// No slot is lost to a panic. One in a method that pauses or resumes, or in a lease's Release reaches
// whoever called the limiter or the slot.
//
// TryLease has no such caller, nor has the Release of a lease that nobody wanted.
// If one of those panics, whoever waits for that key and level is refused, with an
// error that shows the panic and its stack.
//
// With a Batcher, neither its function nor any Release has such a caller. Their panic
// refuses the waiters for every request of that batch, and is dropped if the batch
// has none.
type Coordinator interface {
	// TryLease takes a lease if the fleet has room. It does not wait for room.
	TryLease(LeaseRequest) LeaseReply

	// Pause pauses a host for the whole fleet. No lease may be granted for key, on
	// any level, for at least d.
	Pause(key string, d time.Duration)
}

// A Batcher is a [Coordinator] that takes and ends many leases in one round trip.
type Batcher interface {
	// Batch is called once, at the limiter's first use, with the limiter's Coordinator
	// as self. If self is a wrapper that has only inherited the method, Batch should
	// return nil, so that the wrapper's TryLease is still called. A wrapper keeps
	// batches by having a Batch of its own, which passes the inner coordinator as self.
	//
	// The coordinator may call resumed to say that another process has ended a key's
	// pause. For a group's pause, it passes a zero byte and then the group's name.
	//
	// The function that Batch returns takes the place of TryLease, and is called by one
	// goroutine at a time. It tries the requests in order, and returns a reply for each.
	// It may stop trying on a level once it has granted room[level] leases there, or has
	// found the fleet full. It need not try a key again on a level where it has said no.
	//
	// The Release of a lease from that function should only note that the lease has
	// ended. The limiter then calls the function, perhaps with no requests, and the
	// function must send those ends before anything else.
	Batch(self Coordinator, resumed func(key string)) func(requests []LeaseRequest, room map[int]int) []LeaseReply
}

// A Resumer is a [Coordinator] that can end a pause early.
type Resumer interface {
	// Resume ends key's pause for the whole fleet. [Limiter.Resume] calls it.
	Resume(key string)
}

// A GroupPauser is a [Coordinator] that shares the pauses of groups. With any other,
// a group's pause holds only in the process that set it.
type GroupPauser interface {
	// PauseGroup grants no lease in the group, on any level, for at least d.
	PauseGroup(group string, d time.Duration)
	// ResumeGroup ends the group's pause, and leaves those of its keys alone.
	ResumeGroup(group string)
}

// A LeaseRequest is what a limiter asks of its [Coordinator]: one slot under the
// fleet's global cap, one under the host's and one under its group's, all or none.
type LeaseRequest struct {
	// Key names the host.
	Key string

	// Level says which count the lease belongs to. It is 0 for Acquire, 1 for
	// tasks, and one more for each nesting. Count each level separately, or tasks
	// would block their own requests.
	Level int

	// Limit is the host's cap, if a [Rule] gives it one. Zero means the
	// coordinator's own cap for a host.
	Limit int

	// Interval is the least time between two leases for this key and level.
	Interval time.Duration

	// Burst and Cost make the interval a token bucket, as [Config.Burst] and
	// [WithCost] do. Less than one means one.
	Burst, Cost int

	// Group is the key's group, or "". GroupRule holds the limits that are in force for
	// it, of which a zero one is none. A lease takes one of its tokens, whatever Cost is.
	Group     string
	GroupRule Rule
}

// A LeaseReply is a coordinator's answer to a [LeaseRequest]. The lease is granted
// if Release is set. If not, the other fields say why, and when to ask again.
type LeaseReply struct {
	// Release ends the lease, which the coordinator keeps alive until then. It
	// is called exactly once.
	Release func()

	// SetAside, which may be nil, takes a task's lease out of the fleet's global count, or
	// with false puts it back. The lease stays under its host's and its group's caps. Like
	// Release, it should only note the change for the next round trip. It is used only
	// with a [Batcher], and never after Release.
	SetAside func(aside bool)

	// RetryIn is how long to wait before asking again for this host. FleetFull says
	// that the fleet's global cap is reached. With FleetFull or Err, the wait
	// applies to every host on this level.
	//
	// The limiter holds no slot meanwhile. It asks sooner if it frees a slot there,
	// and later if refusals take up most of its time. Less than 1 ms counts as 1
	// ms.
	RetryIn   time.Duration
	FleetFull bool

	// Err says that the store could not be asked, and MaxWait is how long to put up
	// with that. Once the outage has lasted for MaxWait, work that has waited as
	// long is refused, with an error that wraps Err.
	Err     error
	MaxWait time.Duration

	// Refuse says that the store works, but not for this key. Those who wait for
	// the key on this level are refused at once, with an error that wraps it.
	Refuse error

	// GroupFull says that the key's group is full, paced or paused, so that RetryIn
	// applies to all its keys on this level. Without it, each is asked for in turn.
	GroupFull bool
}
