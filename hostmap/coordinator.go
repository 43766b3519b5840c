package hostmap

import "time"

// A Coordinator holds caps that several processes share. Package redislimit has
// one for Redis and Valkey.
//
// When the local caps allow a start, the limiter asks for a lease, for one host
// and level at a time, while the waiters keep their places. The methods are
// called from many goroutines, never under the limiter's lock. They take no
// context, since a lease goes to whoever is first in line when it comes: each
// must return within a short time of its own choosing.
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
	// sooner if it frees a slot there, and takes less than 1 ms as 1 ms.
	RetryIn   time.Duration
	FleetFull bool

	// Err says that the store could not be asked. Once that has lasted for
	// MaxWait, those who have waited as long are refused, with an error that
	// wraps Err.
	Err     error
	MaxWait time.Duration
}

// askLocked sets a slot aside for the lane, and asks for its lease.
func (l *Limiter) askLocked(ln *lane) {
	l.sched.Reserve(ln)
	req, askedAt := l.requestLocked(ln), l.clock.now
	go func() {
		reply := l.cfg.Coordinator.TryLease(req)
		l.lock()
		if reply.Release == nil {
			l.parkLocked(ln, req, reply, askedAt)
			l.unlock()
			return
		}
		l.outage.on = false
		wanted := l.sched.Confirm(ln)
		if wanted {
			t, item := l.sched.Start(ln)
			t.Owner.admit(permit{lane: ln, lease: reply.Release}, item)
		}
		l.unlock()
		if !wanted {
			reply.Release()
		}
	}()
}

func (l *Limiter) requestLocked(ln *lane) LeaseRequest {
	return LeaseRequest{Key: ln.Key(), Level: ln.Level(), Limit: ln.Rule().Limit, Interval: l.sched.Interval(ln)}
}

// An outage is a run of replies that all have an Err.
type outage struct {
	on    bool
	since time.Duration // on the scheduler's clock
}

func (l *Limiter) parkLocked(ln *lane, req LeaseRequest, reply LeaseReply, askedAt time.Duration) {
	retryIn := max(reply.RetryIn, time.Millisecond)
	switch {
	case reply.Err != nil || reply.FleetFull:
		l.sched.ParkLevel(ln, retryIn)
	case req != l.requestLocked(ln): // the answer was for a rule that has since changed
		l.sched.ParkLane(ln, 0)
	default:
		l.sched.ParkLane(ln, retryIn)
	}

	if reply.Err == nil || !l.outage.on {
		l.outage = outage{on: reply.Err != nil, since: askedAt}
	}
	if l.outage.on && l.clock.now-l.outage.since >= reply.MaxWait {
		for _, t := range l.sched.Overdue(req.Level, reply.MaxWait) {
			l.withdrawLocked(t, reply.Err)
		}
	}
}

// endLease must come before the local slot is freed, or the next waiter would
// find the fleet still full.
func (p *permit) endLease() {
	if release := p.lease; release != nil {
		p.lease = nil
		release()
	}
}
