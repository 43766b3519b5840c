package redislimit

import (
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A job is what one caller waits for. One with no takes waits for what was noted
// before it to be sent.
type job struct {
	takes []take
	room  map[int]int

	triesKey string // if set, the job is a call of its own, whose failure is no fault

	sent    bool          // in a call, and not failed by a fault that was already known
	done    chan struct{} // closed when one of these is set
	answers []answer
	err     error
}

type take struct {
	hostmap.LeaseRequest
	lease *lease
}

// tryLeases is the function that Batch returns. It changes room.
func (c *Coordinator) tryLeases(requests []hostmap.LeaseRequest, room map[int]int) []hostmap.LeaseReply {
	j := &job{room: map[int]int{}}
	leases, unsent := make([]*lease, len(requests)), map[string]answer{}
	for i, r := range requests {
		leases[i] = &lease{id: c.process + ":" + strconv.FormatUint(c.made.Add(1), 10), level: r.Level, key: r.Key, group: r.Group}
		_, known := unsent[r.Key]
		if known {
			continue
		}
		why := c.checkKey(leases[i].longestName())
		if why != (answer{}) {
			unsent[r.Key] = why
			continue
		}
		j.takes, j.room[r.Level] = append(j.takes, take{r, leases[i]}), room[r.Level]
	}
	c.await(j) // even with no takes, since the releases go along

	c.mu.Lock()
	defer c.mu.Unlock()
	replies := make([]hostmap.LeaseReply, len(requests))
	for i, l := range leases {
		a, found := unsent[l.key]
		switch {
		case found:
		case j.err != nil:
			a.fault = j.err
		default:
			a, j.answers = j.answers[0], j.answers[1:]
		}
		replies[i] = c.replyLocked(l, a, room[l.level] > 0)
		if replies[i].Release != nil {
			room[l.level]--
		}
	}
	c.wakeLocked()
	return replies
}

func (c *Coordinator) replyLocked(l *lease, a answer, hasRoom bool) hostmap.LeaseReply {
	switch {
	case a.fault != nil && (!c.opts.FailOpen || !hasRoom):
		c.leases.end(l, time.Now()) // the server may have granted it and lost the reply
		return hostmap.LeaseReply{Err: a.fault, RetryIn: probeEvery, MaxWait: c.opts.MaxOutage}
	case a.fault != nil: // the server must hear of it as soon as it can
		c.renewAt = time.Time{}
		if c.fault.err == nil && c.leases.unchecked(l.longestName()) { // too late for checkHeldKeysLocked
			go c.checkKey(l.longestName())
		}
	case a.err != nil:
		return hostmap.LeaseReply{Refuse: a.err}
	case a.wait != 0:
		retryIn := time.Duration(max(a.wait, -a.wait)) * time.Millisecond
		return hostmap.LeaseReply{RetryIn: retryIn, FleetFull: a.wait < 0, GroupFull: a.ofGroup}
	default:
		if len(c.leases.held) == 0 {
			c.renewAt = time.Now().Add(c.opts.LeaseTTL / 3)
		}
	}
	c.leases.hold(l)
	return hostmap.LeaseReply{
		Release:  func() { c.note(func() { c.leases.end(l, c.notedAt) }) },
		SetAside: func(aside bool) { c.note(func() { c.leases.setAside(l, aside) }) },
	}
}

// note makes a change that the next call will carry.
func (c *Coordinator) note(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notedAt = time.Now()
	change()
}
