package redislimit

import (
	"fmt"
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// longKey is a length of key above which a server may refuse the whole call.
const longKey = 4 << 10

// A job is what one caller waits for. One with no takes waits for what was noted
// before it to be sent.
type job struct {
	takes []take
	room  map[int]int

	// A job for a long key goes in a call of its own, and its failure is no fault.
	alone  bool
	orders map[string]order // of such a job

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
	replies := make([]hostmap.LeaseReply, 0, len(requests))
	short := func() (n int) {
		for n < len(requests) && len(requests[n].Key) <= longKey {
			n++
		}
		return n
	}
	// The first part is sent even if it is empty, since it takes the releases along.
	for first := true; first || len(requests) > 0; first = false {
		n := short()
		long := n == 0 && !first
		if long {
			n = 1
		}
		replies, requests = c.appendReplies(replies, requests[:n], room, long), requests[n:]
	}
	return replies
}

func (c *Coordinator) appendReplies(replies []hostmap.LeaseReply, requests []hostmap.LeaseRequest, room map[int]int, long bool) []hostmap.LeaseReply {
	j := &job{room: map[int]int{}, alone: long}
	for _, r := range requests {
		id := c.process + ":" + strconv.FormatUint(c.made.Add(1), 10)
		j.takes = append(j.takes, take{r, &lease{id: id, place: place{r.Level, r.Key}, unsafe: long}})
		j.room[r.Level] = room[r.Level]
	}
	c.await(j)
	if long && j.err != nil {
		c.blameKey(j)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for i, t := range j.takes {
		reply := c.replyLocked(j, i, room[t.Level] > 0)
		if reply.Release != nil {
			room[t.Level]--
		}
		replies = append(replies, reply)
	}
	c.wakeLocked()
	return replies
}

// blameKey turns the failure of a long key's job into that key's own error, if the
// server answers a call without it.
func (c *Coordinator) blameKey(j *job) {
	without := new(job)
	c.await(without)
	if without.err != nil {
		j.err = without.err
		return
	}
	for _, t := range j.takes {
		j.answers = append(j.answers, answer{err: fmt.Errorf("the server takes no key of %d bytes: %w", len(t.Key), j.err)})
	}
	j.err = nil
}

func (c *Coordinator) replyLocked(j *job, i int, hasRoom bool) hostmap.LeaseReply {
	l := j.takes[i].lease
	switch {
	case j.err != nil && (!c.opts.FailOpen || !hasRoom):
		c.leases.end(l, time.Now()) // the server may have granted it and lost the reply
		return hostmap.LeaseReply{Err: j.err, RetryIn: probeEvery, MaxWait: c.opts.LeaseTTL}
	case j.err != nil: // the server must hear of it as soon as it can
		c.renewAt = time.Time{}
	case j.answers[i].err != nil:
		return hostmap.LeaseReply{Refuse: j.answers[i].err}
	case j.answers[i].wait != 0:
		wait := j.answers[i].wait
		retryIn := time.Duration(max(wait, -wait)) * time.Millisecond
		c.resumes.watch(retryIn) // it may be a pause
		return hostmap.LeaseReply{RetryIn: retryIn, FleetFull: wait < 0}
	default:
		l.unsafe = false
		if len(c.leases.held) == 0 {
			c.renewAt = time.Now().Add(c.opts.LeaseTTL / 3)
		}
	}
	c.leases.hold(l)
	return hostmap.LeaseReply{Release: func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.leases.end(l, time.Now())
	}}
}
