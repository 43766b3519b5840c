package hostmap

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// An ask is a call to the coordinator, and how things stood when it began.
type ask struct {
	lane    *lane
	request LeaseRequest
	at      sched.Time
	running int
	freed   uint64
}

func (l *Limiter) newAskLocked(ln *lane) ask {
	return ask{
		lane: ln, at: l.clock.now, running: ln.Running, freed: ln.Freed(),
		request: LeaseRequest{Key: ln.Key(), Level: ln.Level(), Limit: ln.Rule().Limit, Interval: l.sched.Interval(ln)},
	}
}

// askLocked reserves the lane, and asks for its lease.
func (l *Limiter) askLocked(ln *lane) {
	l.sched.Reserve(ln)
	a := l.newAskLocked(ln)
	go func() {
		reply := l.cfg.Coordinator.TryLease(a.request)
		reply.RetryIn = max(reply.RetryIn, time.Millisecond)
		l.lock()
		unwanted := false
		if reply.Release == nil {
			l.parkLocked(a, reply)
		} else if unwanted = !l.sched.Confirm(ln); !unwanted {
			t, item := l.sched.Start(ln)
			t.Owner.admit(permit{lane: ln, lease: reply.Release}, item)
		}
		l.noteOutageLocked(a, reply)
		l.unlock()
		if unwanted {
			reply.Release()
		}
	}()
}

// parkLocked does not park on a no that a freed slot or a new rule has outdated.
func (l *Limiter) parkLocked(a ask, reply LeaseReply) {
	now := l.newAskLocked(a.lane)
	switch {
	case reply.Err != nil || reply.FleetFull && now.freed == a.freed:
		l.sched.ParkLevel(a.lane, reply.RetryIn)
	case reply.FleetFull:
		l.sched.ParkLevel(a.lane, 0)
	case now.request == a.request && now.running == a.running:
		l.sched.ParkLane(a.lane, reply.RetryIn, now.at-a.at)
	default:
		l.sched.ParkLane(a.lane, 0, now.at-a.at)
	}
}

// An outage is a run of replies that all have an Err.
type outage struct {
	since sched.Time
	due   sched.Time // when the next ask should come; zero if there is no outage
}

// noteOutageLocked refuses the waiters that have sat out an outage's MaxWait.
func (l *Limiter) noteOutageLocked(a ask, reply LeaseReply) {
	if reply.Err == nil || reply.Release != nil {
		l.outage = outage{}
		return
	}
	// If nobody asked for a while, the store may have been back meanwhile.
	if l.outage.due == 0 || a.at-l.outage.due > time.Second {
		l.outage.since = a.at
	}
	l.outage.due = sched.After(l.clock.now, reply.RetryIn)
	if l.clock.now-l.outage.since >= reply.MaxWait {
		for _, t := range l.sched.Overdue(a.request.Level, reply.MaxWait) {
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
