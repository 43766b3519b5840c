package redislimit

import (
	"fmt"
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

const (
	// maxNameLength bounds a key or a group's name, in bytes. A server may refuse a whole
	// call for one very long name. A host's name has at most 253.
	maxNameLength = 4 << 10

	// placesPerJob leaves room in a call for the releases that come before a job's takes.
	placesPerJob = 512
)

// A job is what one caller waits for. One with no takes waits for what was noted
// before it to be sent.
type job struct {
	from   *hostmap.Member
	takes  []take
	places map[place]bool // those that the takes name
	room   map[int]int

	done    chan struct{} // closed when one of these is set
	answers []answer
	err     error
}

type take struct {
	hostmap.LeaseRequest
	lease *lease
	reply *hostmap.LeaseReply
}

// Exchange ends and takes leases, as [hostmap.Coordinator] describes. It is for the limiter
// to call. A batch of very many hosts takes more than one round trip. A key or a group's
// name of over 4 KiB is refused.
func (c *Coordinator) Exchange(b hostmap.Batch) []hostmap.LeaseReply {
	replies := make([]hostmap.LeaseReply, len(b.Requests))
	newJob := func() *job { return &job{from: b.From, places: map[place]bool{}, room: map[int]int{}} }
	j, sent := newJob(), false
	for i, r := range b.Requests {
		if len(j.places) >= placesPerJob {
			c.do(j, b.Room)
			j, sent = newJob(), true
		}
		length := max(len(r.Key), len(r.Group))
		switch {
		case length > maxNameLength:
			replies[i].Refuse = fmt.Errorf("redislimit: a key or a group's name has %d bytes, and the most is %d", length, maxNameLength)
		case b.Room[r.Level] > 0:
			l := &lease{id: c.process + ":" + strconv.FormatUint(c.made.Add(1), 10), level: r.Level, key: r.Key, group: r.Group}
			j.takes, j.room[r.Level] = append(j.takes, take{r, l, &replies[i]}), b.Room[r.Level]
			for _, p := range l.places() {
				j.places[p] = true
			}
		}
	}
	// A batch with no takes makes a call too, since the releases go along.
	if len(j.takes) > 0 || !sent {
		c.do(j, b.Room)
	}
	return replies
}

// do sends a job and fills in its replies. It lowers room by what was granted, and to
// zero on a level where nothing more can be.
func (c *Coordinator) do(j *job, room map[int]int) {
	c.await(j)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, t := range j.takes {
		a := answer{fault: j.err}
		if j.err == nil {
			a = j.answers[i]
		}
		*t.reply = c.replyLocked(t.lease, a, room[t.Level] > 0)
		switch {
		case t.reply.Release != nil:
			room[t.Level]--
		case t.reply.FleetFull || t.reply.Err != nil:
			room[t.Level] = 0
		}
	}
	c.wakeLocked()
}

func (c *Coordinator) replyLocked(l *lease, a answer, hasRoom bool) hostmap.LeaseReply {
	switch {
	case a.fault != nil && (!c.opts.FailOpen || !hasRoom):
		c.leases.end(l, time.Now()) // the server may have granted it and lost the reply
		return hostmap.LeaseReply{Err: a.fault, RetryIn: probeEvery, MaxWait: c.opts.MaxOutage}
	case a.fault != nil: // the server must hear of it as soon as it can
		c.renewAt = time.Time{}
	case a.err != nil:
		return hostmap.LeaseReply{Refuse: a.err}
	case a.wait != 0:
		retryIn := time.Duration(max(a.wait, -a.wait)) * time.Millisecond
		return hostmap.LeaseReply{RetryIn: retryIn, FleetFull: a.wait < 0, GroupFull: a.ofGroup, Paused: a.paused}
	default:
		if len(c.leases.held) == 0 {
			c.renewAt = time.Now().Add(c.opts.LeaseTTL / 3)
		}
	}
	c.leases.hold(l)
	return hostmap.LeaseReply{
		Release:  func() { c.note(func() { c.leases.end(l, c.notedAt) }) },
		SetAside: func(aside bool) { c.note(func() { c.leases.setAside(l, aside) }) },
		Others:   a.others,
	}
}

// note makes a change that the next call will carry.
func (c *Coordinator) note(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notedAt = time.Now()
	change()
}
