package redislimit

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// perCall bounds the releases, the orders and the takes of one call, so that a
	// burst does not make it slow enough to pass for a hang.
	perCall = 1024

	// auditFor is how long after its end a lease is looked for, if LeaseTTL is longer.
	auditFor = 30 * time.Second
)

// A call is one run of the script.
type call struct {
	began              time.Time
	releases, renewals []*lease
	setAside, putBack  []*lease
	orders             map[target]order
	resumedSince       string // empty if nobody wants to know
	audited            []int  // the levels whose leases are listed
	jobs               []*job
	takes              int

	alone  bool // it only tries a long key
	checks bool // it is the regular check
	probe  bool // it was made during a fault
	first  bool // it may have to connect
	input  input

	resumed []string // what the limiters are to be told of its reply
}

func (c *Coordinator) composeLocked() *call {
	k := &call{began: time.Now(), probe: c.fault.err != nil}
	k.first = !k.probe && k.began.Sub(c.fault.at) > longSilence
	if len(c.jobs) > 0 && c.jobs[0].triesKey != "" {
		k.alone, k.orders = true, map[target]order{{name: c.jobs[0].triesKey + trialPadding}: {}} // an order to do nothing
		c.addJobLocked(k)
	} else {
		c.addUpkeepLocked(k)
		// A job waits for all that was noted before it.
		for len(c.leases.unreleased)+len(c.orders) == 0 && len(c.jobs) > 0 && c.jobs[0].triesKey == "" && k.takes < perCall {
			c.addJobLocked(k)
		}
	}
	k.input = c.inputLocked(k)
	return k
}

func (c *Coordinator) addJobLocked(k *call) {
	j := c.jobs[0]
	c.jobs[0], c.jobs = nil, c.jobs[1:]
	j.sent = true
	k.jobs, k.takes = append(k.jobs, j), k.takes+len(j.takes)
	for _, t := range j.takes {
		t.lease.sent = true
	}
}

// addUpkeepLocked adds all that no job asks for by name.
func (c *Coordinator) addUpkeepLocked(k *call) {
	s, now := &c.leases, k.began
	n := min(len(s.unreleased), perCall)
	k.releases, s.unreleased = s.unreleased[:n:n], s.unreleased[n:]

	for _, l := range s.moved {
		switch {
		case s.held[l.id] == nil || s.unchecked(l.longestName()):
		case l.aside:
			k.setAside = append(k.setAside, l)
		default:
			k.putBack, l.sent = append(k.putBack, l), true
		}
	}
	s.moved = nil

	k.orders = map[target]order{}
	for key, o := range c.orders {
		if len(k.orders) == perCall {
			break
		}
		k.orders[key] = o
		delete(c.orders, key)
	}

	// Only a call with all the renewals ends a fault, so that this process takes
	// nothing new before its own work is counted.
	if k.probe || !now.Before(c.renewAt) {
		k.renewals, c.renewAt = s.toRenew(), now.Add(c.opts.LeaseTTL/3)
	}
	if k.probe || !now.Before(c.checkAt) {
		k.audited, c.checkAt = slices.Collect(maps.Keys(s.levels)), now.Add(checkEvery)
		k.checks = true
		c.resumes.expire(now)
	}
	if c.resumes.watching() {
		k.resumedSince = c.resumes.seen
	}
	c.fault.wanted = false
}

// endLocked takes the outcome of the current call.
func (c *Coordinator) endLocked(k *call, out output, err error) {
	c.current = nil
	if k.alone { // it tells only of its key
		c.answerLocked(k, out.answers, err)
		return
	}
	if err != nil {
		c.putBackLocked(k, err)
	} else {
		c.noteReplyLocked(k, out)
		err = out.outOfMemory
	}
	c.setFaultLocked(k, err)
	c.answerLocked(k, out.answers, err)
	switch {
	case err != nil:
		for _, j := range c.jobs {
			j.fail(c.fault.err)
		}
		c.jobs = nil
	case k.probe:
		c.checkHeldKeysLocked()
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
			shut := target{name: j.takes[i].Key}
			if a.ofGroup {
				shut = target{j.takes[i].Group, true}
			}
			c.resumes.watch(shut, time.Now(), time.Duration(a.wait)*time.Millisecond) // it may be a pause
		}
		close(j.done)
	}
}

// putBackLocked keeps what a failed call had to say, for as long as that matters.
func (c *Coordinator) putBackLocked(k *call, err error) {
	c.leases.unreleased = slices.Concat(k.releases, c.leases.unreleased)
	c.leases.moved = append(c.leases.moved, k.setAside...) // the probe's renewals put back the others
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
	maps.DeleteFunc(c.orders, func(_ target, o order) bool { return time.Since(o.at) >= ordersLast })
}

// lateLocked takes the end of a call that was given up on. It may have written
// leases that have been released since, so they are looked for at once.
func (c *Coordinator) lateLocked(k *call, err error) {
	if err != nil && c.fault.err != nil && !k.alone { // a late error explains a fault, but starts none
		c.setFaultLocked(k, err)
	}
	c.checkAt = time.Time{}
	c.wakeLocked()
}
