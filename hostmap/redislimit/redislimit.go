// Package redislimit lets several processes, called a fleet, share one set of
// caps, pauses and intervals, through a Redis or Valkey server. Each process gives
// its limiter a [Coordinator]:
//
//	fleet := redislimit.New(redisClient, redislimit.Options{})
//	limiter := hostmap.NewLimiter(hostmap.Config{Global: 100, PerHost: 4, Coordinator: fleet})
//
// The limiter's caps then apply to all the processes together. Before work starts,
// it takes a lease on the server. The lease is renewed while the work runs, and
// expires if the process dies.
//
// The fleet's caps can be exceeded in three cases:
//   - after the server loses its data, until the live leases are written again,
//     which is within a third of LeaseTTL;
//   - by a process that stalls or is cut off for longer than two thirds of
//     LeaseTTL, since its last renewal may already be a third old;
//   - with [Options.FailOpen], while the server is unreachable.
package redislimit

import (
	"cmp"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
)

// Options contains the settings of a [Coordinator]. Give every process of a fleet the
// same ones.
type Options struct {
	// Name identifies the fleet: processes that use the same name share the caps.
	// The default is "hostlimit".
	Name string

	// Global and PerHost are the caps for all the processes together. Zero or less
	// means those in the limiter's Config, whose MaxPerHost goes before its PerHost. Set
	// them to let the fleet do more than one process may. A Rule's Limit replaces
	// PerHost for its key.
	Global, PerHost int

	// LeaseTTL is how soon the slots of a process that has died become free again.
	// Zero or less means 15 s, and the least is 100 ms.
	LeaseTTL time.Duration

	// FailOpen keeps work going while the server is unreachable, under each
	// process's own caps alone. Without it, work waits, and is refused after
	// MaxOutage.
	FailOpen bool

	// OnError, if set, reports trouble with the server. It is called when the
	// server stops working for this process, when the cause changes, and with nil
	// when it works again. Calls come one at a time, on a goroutine of their own.
	// With FailOpen and no OnError, they are logged to the limiter's Logger, or else
	// to slog's default.
	OnError func(error) `json:"-"`

	// MaxTasks is how many tasks all the processes together may run, on each of their
	// levels. Zero or less means the limiter's MaxTasks, or else the fleet's Global. Tasks
	// that a limiter sets aside are not counted: see [hostmap.Config.MaxTasks].
	MaxTasks int

	// MaxOutage is how long work waits for an unreachable server before it is refused.
	// Zero or less means a minute, which outlasts a failover with the servers' default
	// settings.
	MaxOutage time.Duration
}

func (o Options) withDefaults() Options {
	o.Name = cmp.Or(o.Name, "hostlimit")
	o.LeaseTTL = max(cmp.Or(max(o.LeaseTTL, 0), 15*time.Second), 100*time.Millisecond)
	o.MaxOutage = cmp.Or(max(o.MaxOutage, 0), time.Minute)
	return o
}

// levelLimit returns the fleet's global cap on a level, as it applies to one limiter.
func (o Options) levelLimit(m *hostmap.Member, level int) int {
	global := cmp.Or(max(o.Global, 0), m.Global)
	if level == 0 {
		return global
	}
	return cmp.Or(max(o.MaxTasks, 0), m.MaxTasks, global)
}

// hostLimit returns the fleet's cap for the host of a limiter's request.
func (o Options) hostLimit(m *hostmap.Member, r hostmap.LeaseRequest) int {
	return cmp.Or(max(r.Limit, 0), max(o.PerHost, 0), m.PerHost)
}

// A Coordinator shares a limiter's caps through a Redis or Valkey server. Make one
// with [New], and put it in [hostmap.Config.Coordinator]. Its methods are for the
// limiter to call.
//
// It needs no closing. It stops talking to the server soon after its last lease
// and its last pause have ended.
type Coordinator struct {
	client      redis.UniversalClient
	opts        Options
	layout      layout
	process     string        // this process's random id, which begins each of its leases' ids
	lastLeaseID atomic.Uint64 // the number in the newest lease's id
	wake        chan struct{} // tells an idle sender that a call may be due

	// mu guards what follows, and is never held across the network.
	mu      sync.Mutex
	members []weak.Pointer[hostmap.Member] // A limiter has no Close, so it must not be kept alive from here.
	leases  leaseTable
	watcher resumeWatcher
	outage  outageState

	// These are not yet in a call.
	pauseUpdates map[hostmap.Target]pauseUpdate
	operations   []*operation

	senderRunning bool
	senderTimer   *time.Timer   // starts the next sender
	openCall      *scriptCall   // the call whose reply is awaited, or nil
	roundTrip     time.Duration // how long the last call that got a reply took
	renewAt       time.Time     // when the next round of renewals is due
	checkAt       time.Time     // when the next periodic check is due
	changedAt     time.Time     // when a lease last ended or moved, or a pause was last updated
}

var _ hostmap.Coordinator = (*Coordinator)(nil)

// New returns a coordinator that uses client, which may be for a single server,
// Sentinel or a cluster. It does not contact the server yet, and never closes
// the client. It panics if client is nil.
func New(client redis.UniversalClient, o Options) *Coordinator {
	if client == nil {
		panic("redislimit: the client is nil")
	}
	o = o.withDefaults()
	return &Coordinator{
		client: client, opts: o, layout: newLayout(o.Name),
		process: rand.Text()[:16], wake: make(chan struct{}, 1),
		leases: newLeaseTable(), pauseUpdates: map[hostmap.Target]pauseUpdate{},
	}
}

// Join tells the coordinator of a limiter that uses it. It is for the limiter to call.
func (c *Coordinator) Join(m *hostmap.Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = slices.DeleteFunc(c.members, func(p weak.Pointer[hostmap.Member]) bool { return p.Value() == nil })
	c.members = append(c.members, weak.Make(m))
}

// liveMembersLocked returns the limiters that are still in use.
func (c *Coordinator) liveMembersLocked() (live []*hostmap.Member) {
	for _, p := range c.members {
		m := p.Value()
		if m != nil {
			live = append(live, m)
		}
	}
	return live
}
