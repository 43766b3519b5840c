// Package redislimit holds a limiter's caps, pauses and intervals across a fleet
// of processes, on Redis or Valkey.
//
// Each admission takes a lease, which is renewed while its work runs and expires
// if its process dies. The caps can be exceeded after the server loses its data,
// until the live leases are written again (within a third of LeaseTTL), and by a
// process that stalls or is cut off for longer than LeaseTTL.
package redislimit

import (
	"cmp"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
)

// Options sets up a [Coordinator]. Give every process of a fleet the same ones.
type Options struct {
	// Name is the fleet's: processes with one name share the caps. The default
	// is "hostlimit".
	Name string

	// Global and PerHost are the caps for all the processes together. Zero or
	// less means hostmap's defaults. A Rule's Limit replaces PerHost for its key.
	Global, PerHost int

	// LeaseTTL is how soon a dead process's slots return, and how long a waiter
	// waits for an unreachable server. Zero or less means 15 s, and the least
	// is 100 ms.
	LeaseTTL time.Duration

	// FailOpen lets work start under the local caps alone while the server is
	// unreachable. Without it, waiters are refused after LeaseTTL.
	FailOpen bool
}

func (o Options) withDefaults() Options {
	o.Name = cmp.Or(o.Name, "hostlimit")
	o.Global = cmp.Or(max(o.Global, 0), hostmap.DefaultGlobal)
	o.PerHost = cmp.Or(max(o.PerHost, 0), hostmap.DefaultPerHost)
	o.LeaseTTL = max(cmp.Or(max(o.LeaseTTL, 0), 15*time.Second), 100*time.Millisecond)
	return o
}

// A Coordinator is the value for [hostmap.Config.Coordinator]. Make one with
// [New]. It needs no closing: it does nothing while nothing is held or waiting.
type Coordinator struct {
	client  redis.UniversalClient
	opts    Options
	layout  layout
	process string
	leases  atomic.Uint64 // made so far
	trip    atomic.Int64  // how long the last take took

	// mu guards what follows, and is never held across the network.
	mu        sync.Mutex
	held      map[*lease]struct{}
	timer     *time.Timer // for the next renewal; nil while one runs or nothing is held
	renewing  bool
	renewedAt time.Time
	fault     error // why the server counts as unreachable, or nil
	faultAt   time.Time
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
		process: rand.Text()[:16], held: map[*lease]struct{}{},
	}
}

// TryLease is for the limiter to call. It and the lease's Release each take one
// round trip, and wait at most a second for it.
func (c *Coordinator) TryLease(r hostmap.LeaseRequest) hostmap.LeaseReply {
	l := c.newLease(r)
	err := c.unreachable()
	if err == nil {
		var wait int64
		if wait, err = c.take(l, r); err == nil && wait != 0 {
			return hostmap.LeaseReply{RetryIn: time.Duration(max(wait, -wait)) * time.Millisecond, FleetFull: wait < 0}
		}
	}
	if err != nil && !c.opts.FailOpen {
		c.erase(l) // the server may have granted it and lost the reply
		return hostmap.LeaseReply{Err: err, RetryIn: probeEvery, MaxWait: c.opts.LeaseTTL}
	}
	c.hold(l)
	return hostmap.LeaseReply{Release: func() { c.release(l) }}
}

// Pause is for the limiter to call: use [hostmap.Limiter.Pause]. It waits at
// most a second for the server. A pause that the server misses stays local.
func (c *Coordinator) Pause(key string, d time.Duration) {
	if d > 0 {
		c.tell(func() (int64, error) {
			return c.run(pauseScript, []string{c.layout.pause(key)}, roundUp(d, time.Millisecond))
		})
	}
}
