package redislimit

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/hostlimit/hostlimit/hostmap"
)

const (
	// keysPerCall bounds the keys that a call names for its leases, orders and takes. With
	// a few for each level, it stays under 3,000 arguments, and ElastiCache Serverless takes
	// 3,999. It also keeps a burst from making a call slow enough to pass for a hang.
	keysPerCall = 2800

	keysPerOrder, keysPerPlace = 2, 4

	// auditFor is how long after its end a lease is looked for, if LeaseTTL is longer.
	auditFor = 30 * time.Second
)

// A call is one run of the script.
type call struct {
	began              time.Time
	releases, renewals []*lease
	setAside, putBack  []*lease
	orders             map[hostmap.Target]order
	resumedSince       string // empty if nobody wants to know
	audited            []int  // the levels whose leases are listed
	jobs               []*job
	takes              int
	spareKeys          int // what is left of keysPerCall

	checks bool // it is the regular check
	probe  bool // it was made during a fault
	first  bool // it may have to connect
	input  input

	resumed []hostmap.Target // what the limiters are to be told of its reply
}

// fits reports whether the call has room for n more keys, and if so counts them.
func (k *call) fits(n int) bool {
	if n > k.spareKeys {
		return false
	}
	k.spareKeys -= n
	return true
}

// fitting removes from the head of a queue as many leases as the call has room for.
func (k *call) fitting(queue *[]*lease) []*lease {
	all, n := *queue, 0
	for n < len(all) && k.fits(len(all[n].places())) {
		n++
	}
	*queue = all[n:]
	return all[:n:n]
}

func (c *Coordinator) composeLocked() *call {
	k := &call{began: time.Now(), probe: c.fault.err != nil, spareKeys: keysPerCall}
	k.first = !k.probe && k.began.Sub(c.fault.at) > longSilence
	c.addUpkeepLocked(k)
	// A job waits for all that was noted before it. That includes the renewals after a
	// fault, so this process takes nothing new before its own work is counted.
	for !c.unsentLocked() && len(c.leases.unrenewed) == 0 && len(c.jobs) > 0 && k.fits(keysPerPlace*len(c.jobs[0].places)) {
		c.addJobLocked(k)
	}
	k.input = c.inputLocked(k)
	return k
}

// unsentLocked reports whether anything that was noted is yet to be put in a call.
func (c *Coordinator) unsentLocked() bool {
	return len(c.leases.unreleased)+len(c.leases.moved)+len(c.orders) > 0
}

func (c *Coordinator) addJobLocked(k *call) {
	j := c.jobs[0]
	c.jobs[0], c.jobs = nil, c.jobs[1:]
	k.jobs, k.takes = append(k.jobs, j), k.takes+len(j.takes)
	for _, t := range j.takes {
		t.lease.sent = true
	}
}

// addUpkeepLocked adds all that no job asks for by name.
func (c *Coordinator) addUpkeepLocked(k *call) {
	s, now := &c.leases, k.began
	// A round of renewals may take several calls. It comes first, or a steady stream of
	// releases could let live leases expire.
	if len(s.unrenewed) == 0 && (k.probe || !now.Before(c.renewAt)) {
		s.unrenewed, c.renewAt = slices.Collect(maps.Values(s.held)), now.Add(c.opts.LeaseTTL/3)
	}
	for _, l := range k.fitting(&s.unrenewed) {
		if s.held[l.id] != nil {
			k.renewals, l.sent = append(k.renewals, l), true
		}
	}
	k.releases = k.fitting(&s.unreleased)
	for _, l := range k.fitting(&s.moved) {
		switch {
		case s.held[l.id] == nil:
		case l.aside:
			k.setAside = append(k.setAside, l)
		default:
			k.putBack, l.sent = append(k.putBack, l), true
		}
	}

	k.orders = map[hostmap.Target]order{}
	for key, o := range c.orders {
		if !k.fits(keysPerOrder) {
			break
		}
		k.orders[key] = o
		delete(c.orders, key)
	}

	if k.probe || !now.Before(c.checkAt) {
		k.audited, c.checkAt = slices.Collect(maps.Keys(s.levels)), now.Add(checkEvery)
		k.checks = true
		c.resumes.expire(now, len(c.liveMembersLocked()) > 0)
	}
	if c.resumes.watching() {
		k.resumedSince = c.resumes.seen
	}
	c.fault.wanted = false
}

// endLocked takes the outcome of the current call.
func (c *Coordinator) endLocked(k *call, out output, err error) {
	c.current = nil
	if err != nil {
		c.putBackLocked(k, err)
	} else {
		c.noteReplyLocked(k, out)
		err = out.outOfMemory
	}
	c.setFaultLocked(k, err)
	c.answerLocked(k, out.answers, err)
	if err != nil {
		for _, j := range c.jobs {
			j.fail(c.fault.err)
		}
		c.jobs = nil
	}
}

// noteReplyLocked takes what a reply says besides its answers.
func (c *Coordinator) noteReplyLocked(k *call, out output) {
	c.trip = min(time.Since(k.began), c.callTimeout()) // any more went on connecting
	c.resumes.seen = out.micros
	if k.checks { // counted from the reply, or a slow link would be checked on every call
		c.checkAt = time.Now().Add(checkEvery)
	}
	k.resumed = c.resumes.hear(out.resumed, k.orders, c.orders)
	if k.probe {
		k.resumed = append(k.resumed, c.resumes.forgetOthers()...)
	}
	c.leases.audit(out.listed)
	if len(k.audited) > 0 {
		c.leases.forget(k.began.Add(-min(c.opts.LeaseTTL, auditFor)))
		// A new primary may have missed takes as well as releases. If this call
		// renewed them, another try at once would do no better.
		if len(k.renewals) == 0 && c.leases.lacking(k.audited, out.listed) {
			c.renewAt = time.Time{}
		}
	}
}

// answerLocked ends the call's jobs.
func (c *Coordinator) answerLocked(k *call, answers []answer, err error) {
	for _, j := range k.jobs {
		if err != nil {
			j.fail(err)
			continue
		}
		j.answers, answers = answers[:len(j.takes)], answers[len(j.takes):]
		// Here, since the next call may be composed before the job's caller runs.
		for i, a := range j.answers {
			shut := hostmap.Target{Name: j.takes[i].Key}
			if a.ofGroup {
				shut = hostmap.Target{Name: j.takes[i].Group, IsGroup: true}
			}
			c.resumes.watch(shut, time.Now(), a.paused, false)
		}
		close(j.done)
	}
}

// putBackLocked keeps what a failed call had to say, for as long as that matters.
func (c *Coordinator) putBackLocked(k *call, err error) {
	c.leases.unreleased = slices.Concat(k.releases, c.leases.unreleased)
	c.leases.moved = append(c.leases.moved, k.setAside...) // the probe's renewals put back the others
	c.leases.unrenewed = nil                               // the probe begins a new round
	for key, o := range k.orders {
		later, found := c.orders[key]
		if found {
			o = o.then(later)
		}
		c.orders[key] = o
	}
	leasesLast, ordersLast := c.opts.LeaseTTL, max(c.opts.LeaseTTL, c.opts.MaxOutage)
	if errors.Is(err, redis.ErrClosed) { // for good
		leasesLast, ordersLast, c.resumes.pauses = 0, 0, nil
	}
	c.leases.expire(time.Now().Add(-leasesLast))
	maps.DeleteFunc(c.orders, func(_ hostmap.Target, o order) bool { return time.Since(o.at) >= ordersLast })
}

// lateLocked takes the end of a call that was given up on. It may have written
// leases that have been released since, so they are looked for at once.
func (c *Coordinator) lateLocked(k *call, err error) {
	if err != nil && c.fault.err != nil { // a late error explains a fault, but starts none
		c.setFaultLocked(k, err)
	}
	c.checkAt = time.Time{}
	c.wakeLocked()
}
