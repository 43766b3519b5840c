// Package redislimit lets several processes, called a fleet, share one set of
// caps, pauses and intervals, through a Redis or Valkey server. Each process gives
// its limiter a [Coordinator]:
//
//	fleet := redislimit.New(redisClient, redislimit.Options{Global: 100, PerHost: 4})
//	limiter := hostmap.NewLimiter(hostmap.Config{Coordinator: fleet})
//
// The limiter's own caps still hold for its process. Before work starts, it also
// takes a lease on the server. The lease is renewed while the work runs, and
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
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
)

// Options holds the settings of a [Coordinator]. Give every process of a fleet the
// same ones.
type Options struct {
	// Name identifies the fleet: processes that use the same name share the caps.
	// The default is "hostlimit".
	Name string

	// Global and PerHost are the caps for all the processes together. Zero or
	// less means hostmap's defaults. A Rule's Limit replaces PerHost for its key.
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
	// when it works again. Set it if you set FailOpen, or nothing shows that the
	// fleet's caps are off. Calls come one at a time, on a goroutine of their own.
	OnError func(error) `json:"-"`

	// MaxTasks is how many tasks all the processes together may run, on each of their
	// levels. Zero or less means Global. Tasks that a limiter sets aside are not
	// counted: see [hostmap.Config.MaxTasks].
	MaxTasks int

	// MaxOutage is how long work waits for an unreachable server before it is refused.
	// Zero or less means LeaseTTL if that is set, and otherwise a minute, which outlasts
	// a failover with the servers' default settings.
	MaxOutage time.Duration
}

func (o Options) withDefaults() Options {
	o.Name = cmp.Or(o.Name, "hostlimit")
	o.Global = cmp.Or(max(o.Global, 0), hostmap.DefaultGlobal)
	o.PerHost = cmp.Or(max(o.PerHost, 0), hostmap.DefaultPerHost)
	o.MaxTasks = cmp.Or(max(o.MaxTasks, 0), o.Global)
	if o.MaxOutage <= 0 && o.LeaseTTL <= 0 {
		o.MaxOutage = time.Minute
	}
	o.LeaseTTL = max(cmp.Or(max(o.LeaseTTL, 0), 15*time.Second), 100*time.Millisecond)
	o.MaxOutage = cmp.Or(max(o.MaxOutage, 0), o.LeaseTTL)
	return o
}

// A Coordinator shares a limiter's caps through a Redis or Valkey server. Make one
// with [New], and put it in [hostmap.Config.Coordinator]. Its methods are for the
// limiter to call.
//
// It needs no closing. It stops talking to the server soon after its last lease
// and its last pause have ended.
type Coordinator struct {
	client  redis.UniversalClient
	opts    Options
	layout  layout
	process string
	made    atomic.Uint64 // leases, so far
	woken   chan struct{} // tells an idle sender to look again

	// mu guards what follows, and is never held across the network.
	mu      sync.Mutex
	leases  leases
	orders  map[target]order
	jobs    []*job // not yet in a call
	resumes resumes
	fault   fault

	sending          bool        // there is a sender
	timer            *time.Timer // starts the next one
	current          *call
	trip             time.Duration // how long the last call took
	renewAt, checkAt time.Time
	notedAt          time.Time // of the last release or order
}

var _ interface {
	hostmap.Coordinator
	hostmap.Batcher
	hostmap.Resumer
	hostmap.GroupPauser
} = (*Coordinator)(nil)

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
		process: rand.Text()[:16], woken: make(chan struct{}, 1),
		leases: newLeases(), orders: map[target]order{},
	}
}

// TryLease takes one lease if the fleet has room. A limiter calls it only through
// a wrapper around the Coordinator, and otherwise uses Batch. TryLease and the
// lease's Release each wait for one round trip, which they share with whatever
// else there is to send.
func (c *Coordinator) TryLease(r hostmap.LeaseRequest) hostmap.LeaseReply {
	reply := c.tryLeases([]hostmap.LeaseRequest{r}, map[int]int{r.Level: 1})[0]
	end := reply.Release
	if end != nil {
		reply.Release = func() {
			end()
			c.await(new(job))
		}
	}
	return reply
}

// Batch lets a limiter take and end many leases in one round trip. It is for the
// limiter to call, as [hostmap.Batcher] describes.
func (c *Coordinator) Batch(self hostmap.Coordinator, resumed func(key string)) func([]hostmap.LeaseRequest, map[int]int) []hostmap.LeaseReply {
	if self != hostmap.Coordinator(c) {
		return nil
	}
	listener := &resumed
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resumes.listeners = append(c.resumes.listeners, weak.Make(listener))
	return func(requests []hostmap.LeaseRequest, room map[int]int) []hostmap.LeaseReply {
		defer runtime.KeepAlive(listener) // it lives for as long as the limiter keeps this function
		return c.tryLeases(requests, room)
	}
}
