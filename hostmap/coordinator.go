package hostmap

import (
	"cmp"
	"log/slog"
	"maps"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Coordinator lets several processes, called a fleet, share one set of caps.
// Package redislimit has one for Redis and Valkey. Implement it only to use
// another store. To watch or change one of its methods, embed it in a struct.
//
// When its own caps allow a start, the limiter asks the coordinator for a lease,
// which is a slot under the fleet's caps. The waiters keep their places meanwhile,
// and the first of them gets the lease when it comes.
//
// The methods are called from many goroutines, never under the limiter's lock.
// They take no context, since a lease is not for any one waiter. So each must
// return within a short time of its own choosing.
//
// No slot is lost to a panic. One in Pause or Resume reaches whoever called the limiter
// or the slot. Exchange and a lease's functions have no such caller. Their panic refuses
// the waiters for every request of that batch, and is dropped if the batch has none.
type Coordinator interface {
	// Join is called once by each limiter, before its first call of any other method.
	// A limiter has no Close. It keeps its Member alive, so a weak pointer to that
	// shows when it has gone.
	Join(*Member)

	// Exchange makes one round trip to the store. It first sends the ends of the leases
	// whose Release has been called. It then tries the requests in order, without waiting
	// for room, and returns a reply for each. A limiter has one call open at a time.
	Exchange(Batch) []LeaseReply

	// Pause grants no lease for the target, on any level, for at least d.
	Pause(t Target, d time.Duration)

	// Resume ends the target's pause. The pauses of a group's keys are left alone.
	Resume(t Target)
}

// A Target names a key, or a group of keys.
type Target struct {
	Name    string
	IsGroup bool
}

// A Member is a limiter, as its [Coordinator] sees it. Its fields do not change.
type Member struct {
	// Global and PerHost are the caps in the limiter's [Config], with their defaults.
	// PerHost is MaxPerHost if that is set. MaxTasks is zero if it is not set.
	Global, PerHost, MaxTasks int

	// Logger is the one in the limiter's Config, and may be nil.
	Logger *slog.Logger

	// Resumed tells the limiter that another has ended a target's pause. Without
	// that, the limiter sits out each pause that it has set or heard of.
	Resumed func(Target)
}

// A Batch is what a limiter asks for in one round trip. It has no requests if it is
// sent only to end leases.
type Batch struct {
	// From is the limiter that asks.
	From *Member

	// Requests is in the order in which the leases would be used. It is often longer
	// than the limiter has room for, so that full hosts are passed over in bulk.
	Requests []LeaseRequest

	// Room is the most leases that the limiter can use on each level. The coordinator
	// should stop trying on a level when it has granted that many, or has found the fleet
	// full. It need not try a key again on a level where it has said no. It may change the map.
	Room map[int]int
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
	// fleet's cap for a host.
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
	// Release ends the lease, which the coordinator keeps alive until then. It is called
	// exactly once, just before a call of Exchange, so it need only note the end.
	Release func()

	// SetAside, which may be nil, takes a task's lease out of the fleet's global count, or
	// with false puts it back. The lease stays under its host's and its group's caps. Like
	// Release, it should only note the change for the next round trip. It is never called
	// after Release.
	SetAside func(aside bool)

	// Others is how many more requests to this host the fleet may have open beside this
	// one, or zero if no other process uses the host. When a response says that no more
	// than that remain of a quota, the limiter pauses the host for the fleet.
	Others int

	// RetryIn is how long to wait before asking again for this host. FleetFull says
	// that the fleet's global cap is reached. With FleetFull or Err, the wait
	// applies to every host on this level.
	//
	// The limiter holds no slot meanwhile. It asks sooner if it frees a slot there,
	// and later if denials take up most of its time. Less than 1 ms counts as 1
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

	// Paused is how long the key's pause has left, or with GroupFull its group's. The
	// limiter then treats the pause as one of its own.
	Paused time.Duration
}

// An adapter makes a Coordinator into an admit.Coordinator, by converting between the
// exported types and their inner twins.
type adapter struct {
	coordinator Coordinator
	member      *Member
}

// newAdapter takes c's caps with their defaults filled in.
func newAdapter(c *Config, caps policy.Config) adapter {
	return adapter{c.Coordinator, &Member{
		Global:   caps.Global,
		PerHost:  cmp.Or(caps.MaxPerHost, caps.PerHost),
		MaxTasks: max(c.MaxTasks, 0),
		Logger:   c.Logger,
	}}
}

func (a adapter) Join(resumed func(admit.Target)) {
	a.member.Resumed = func(t Target) { resumed(admit.Target(t)) }
	a.coordinator.Join(a.member)
}

func (a adapter) Exchange(requests []fleet.Request, room map[int]int) []admit.Reply {
	b := Batch{From: a.member, Requests: make([]LeaseRequest, len(requests)), Room: maps.Clone(room)}
	for i, r := range requests {
		b.Requests[i] = LeaseRequest{r.Key, r.Level, r.Limit, r.Interval, r.Burst, r.Cost, r.Group, Rule(r.GroupRule)}
	}
	replies := make([]admit.Reply, 0, len(requests))
	for _, r := range a.coordinator.Exchange(b) {
		replies = append(replies, admit.Reply{Lease: r.Release, SetAside: r.SetAside, Others: r.Others, Denial: fleet.Denial{
			RetryIn: r.RetryIn, Paused: r.Paused, FleetFull: r.FleetFull, GroupFull: r.GroupFull,
			Err: r.Err, MaxWait: r.MaxWait, Refuse: r.Refuse,
		}})
	}
	return replies
}

func (a adapter) Pause(t admit.Target, d time.Duration) { a.coordinator.Pause(Target(t), d) }

func (a adapter) Resume(t admit.Target) { a.coordinator.Resume(Target(t)) }
