package redislimit

import (
	"fmt"
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

const (
	// maxNameLength bounds a key or a group's name, in bytes. A server may fail a whole call for
	// one very long name, so a higher bound puts other hosts at risk. A host's name has at most 253.
	maxNameLength = 4 << 10

	// lanesPerOperation is the size at which Exchange splits its requests. A higher number needs
	// fewer round trips, but leaves less of keysPerCall for the releases that must go first.
	lanesPerOperation = 512
)

// An operation is what one caller submits to the sender and waits for. It goes whole into one
// call, which it may share with others. An operation with no attempts only waits until the
// changes that were recorded before it have been sent.
type operation struct {
	from     *hostmap.Member
	attempts []attempt
	lanes    map[lane]bool // the lanes that the attempts name
	room     map[int]int   // the most leases that the caller can use on each level

	done      chan struct{} // closed when decisions or err is set
	decisions []decision    // one for each attempt
	err       error
}

func newOperation(from *hostmap.Member) *operation {
	return &operation{from: from, lanes: map[lane]bool{}, room: map[int]int{}}
}

func (op *operation) fail(err error) {
	op.err = err
	close(op.done)
}

// An attempt is one request for a lease. The lease has its id before it is granted, so that the
// script can recognize a call that is sent twice.
type attempt struct {
	hostmap.LeaseRequest
	lease *lease
	reply *hostmap.LeaseReply // points into the result of Exchange
}

// Exchange ends and takes leases, as [hostmap.Coordinator] describes. It is for the limiter
// to call. A batch of very many hosts takes more than one round trip. A key or a group's
// name of over 4 KiB is refused.
func (c *Coordinator) Exchange(b hostmap.Batch) []hostmap.LeaseReply {
	replies := make([]hostmap.LeaseReply, len(b.Requests))
	op := newOperation(b.From)
	sent := false
	for i, r := range b.Requests {
		if len(op.lanes) >= lanesPerOperation {
			c.runOperation(op, b.Room)
			sent = true
			op = newOperation(b.From)
		}
		length := max(len(r.Key), len(r.Group))
		switch {
		case length > maxNameLength:
			replies[i].Refuse = fmt.Errorf("redislimit: a key or a group's name has %d bytes, and the most is %d", length, maxNameLength)
		case b.Room[r.Level] > 0:
			id := c.process + ":" + strconv.FormatUint(c.lastLeaseID.Add(1), 10)
			l := &lease{id: id, level: r.Level, key: r.Key, group: r.Group}
			op.attempts = append(op.attempts, attempt{r, l, &replies[i]})
			op.room[r.Level] = b.Room[r.Level]
			for _, ln := range l.lanes() {
				op.lanes[ln] = true
			}
		}
	}
	// A batch with no attempts still needs one call, to carry the releases.
	if len(op.attempts) > 0 || !sent {
		c.runOperation(op, b.Room)
	}
	return replies
}

// runOperation submits an operation and fills in its replies. It lowers room by what was granted,
// and to zero on a level where nothing more can be.
func (c *Coordinator) runOperation(op *operation, room map[int]int) {
	c.submit(op)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, a := range op.attempts {
		d := decision{outageErr: op.err}
		if op.err == nil {
			d = op.decisions[i]
		}
		*a.reply = c.replyLocked(a.lease, d, room[a.Level] > 0)
		switch {
		case a.reply.Release != nil:
			room[a.Level]--
		case a.reply.FleetFull || a.reply.Err != nil:
			room[a.Level] = 0
		}
	}
	c.wakeSenderLocked()
}

// replyLocked turns a decision into the limiter's reply. If that is a grant, it records the lease
// as held. With FailOpen, an outage counts as a grant for as long as the limiter has room.
func (c *Coordinator) replyLocked(l *lease, d decision, hasRoom bool) hostmap.LeaseReply {
	switch {
	case d.outageErr != nil && (!c.opts.FailOpen || !hasRoom):
		c.leases.end(l, time.Now()) // The server may have granted it in a reply that was lost.
		return hostmap.LeaseReply{Err: d.outageErr, RetryIn: probeInterval, MaxWait: c.opts.MaxOutage}
	case d.outageErr != nil: // Fail open. A renewal must write the lease as soon as it can.
		c.renewAt = time.Time{}
	case d.laneErr != nil:
		return hostmap.LeaseReply{Refuse: d.laneErr}
	case d.waitMillis != 0:
		retryIn := time.Duration(max(d.waitMillis, -d.waitMillis)) * time.Millisecond
		return hostmap.LeaseReply{RetryIn: retryIn, FleetFull: d.waitMillis < 0, GroupFull: d.byGroup, Paused: d.pauseLeft}
	case len(c.leases.held) == 0: // This is the only lease, so the time to the next renewal starts now.
		c.renewAt = time.Now().Add(c.opts.LeaseTTL / 3)
	}
	c.leases.hold(l)
	return hostmap.LeaseReply{
		Release:  func() { c.recordChange(func() { c.leases.end(l, c.changedAt) }) },
		SetAside: func(aside bool) { c.recordChange(func() { c.leases.setAside(l, aside) }) },
		Others:   d.others,
	}
}

// recordChange makes a change under the lock, for the next call to carry. It does not wake the
// sender, since the limiter's next Exchange does.
func (c *Coordinator) recordChange(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changedAt = time.Now()
	change()
}
