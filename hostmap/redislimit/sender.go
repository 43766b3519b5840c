package redislimit

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// All that a process has to say goes through one goroutine, the sender, which has
// one call open at a time. So our own load never queues for the client's pool, and
// a slow call means a slow server. The sender exists only while there is traffic.

const (
	probeEvery = 50 * time.Millisecond  // while the server is unreachable
	checkEvery = 600 * time.Millisecond // for lost releases, and for resumed keys
	linger     = 20 * time.Millisecond  // how long an idle sender waits for more

	// A first call also dials, logs in and loads the script, which takes many round
	// trips. So may one after a silence, since idle connections get closed.
	firstCallTimeout = 5 * time.Second
	longSilence      = time.Minute

	// A call outlives the wait for it, to bring the client's own error.
	callLasts = 10 * time.Second
)

// await returns when the job has been answered or has failed.
func (c *Coordinator) await(j *job) {
	j.done = make(chan struct{})
	c.mu.Lock()
	if c.knownFaultLocked() {
		c.fault.wanted = true
		j.fail(c.fault.err)
	} else {
		c.jobs = append(c.jobs, j)
	}
	c.wakeLocked()
	c.mu.Unlock()
	<-j.done
}

func (j *job) fail(err error) {
	j.err = err
	close(j.done)
}

// dueInLocked returns how long until the next call, if one is to come.
func (c *Coordinator) dueInLocked(now time.Time) (d time.Duration, wanted bool) {
	unsent := c.unsentLocked()
	holding := len(c.leases.held) > 0
	checking := len(c.leases.ended) > 0 || c.resumes.watching()
	switch {
	case len(c.jobs) > 0 || len(c.leases.unrenewed) > 0:
		return 0, true
	case c.fault.err != nil && (unsent || holding || c.fault.wanted || len(c.leases.ended) > 0):
		return c.fault.at.Add(probeEvery).Sub(now), true
	case unsent: // a job usually follows at once, and one call should carry both
		return c.notedAt.Add(linger).Sub(now), true
	case holding && (!checking || c.renewAt.Before(c.checkAt)):
		return c.renewAt.Sub(now), true
	}
	return c.checkAt.Sub(now), checking
}

// wakeLocked sees to it that the next call is made in time.
func (c *Coordinator) wakeLocked() {
	if c.sending {
		select {
		case c.woken <- struct{}{}:
		default:
		}
		return
	}
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
	d, wanted := c.dueInLocked(time.Now())
	switch {
	case wanted && d <= 0:
		c.sending = true
		go c.runSender()
	case wanted:
		c.timer = time.AfterFunc(d, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.wakeLocked()
		})
	}
}

func (c *Coordinator) runSender() {
	k := c.nextCall()
	for k != nil && c.run(k) {
		k = c.nextCall()
	}
}

// nextCall returns nil, and ends the sender, if no call is due within a moment.
func (c *Coordinator) nextCall() *call {
	idle := time.NewTimer(linger)
	defer idle.Stop()
	for lingering := true; ; {
		c.mu.Lock()
		d, wanted := c.dueInLocked(time.Now())
		if wanted && d <= 0 {
			defer c.mu.Unlock()
			c.current = c.composeLocked()
			return c.current
		}
		if !lingering {
			defer c.mu.Unlock()
			c.sending = false
			c.wakeLocked()
			return nil
		}
		c.mu.Unlock()
		select {
		case <-c.woken:
		case <-idle.C:
			lingering = false
		}
	}
}

// callTimeout is how long a call on an open connection may take.
func (c *Coordinator) callTimeout() time.Duration {
	return min(max(c.opts.LeaseTTL/3, 250*time.Millisecond), time.Second)
}

// run makes a call, and reports whether this goroutine is still the sender.
//
// A context would not bound the call: go-redis ignores it on the socket unless
// ContextTimeoutEnabled is set. So the reply races with a timer, and whichever
// finds the call still current ends it. If that is the timer, a new sender takes over.
func (c *Coordinator) run(k *call) (inTime bool) {
	allowed := c.callTimeout()
	if k.first {
		allowed = max(allowed, min(firstCallTimeout, c.opts.MaxOutage))
	}
	timeout := time.AfterFunc(allowed, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.current == k {
			c.endLocked(k, output{}, errNoAnswer)
			c.sending = false
			c.wakeLocked()
		}
	})
	out, err := c.runScript(k)
	timeout.Stop()

	c.mu.Lock()
	inTime = c.current == k
	if inTime {
		c.endLocked(k, out, err)
	} else {
		c.lateLocked(k, err)
	}
	c.mu.Unlock()
	if inTime && len(k.resumed) > 0 {
		c.tellResumed(k.resumed)
	}
	return inTime
}

func (c *Coordinator) runScript(k *call) (output, error) {
	if k.probe {
		c.findPrimary()
	}
	ctx, cancel := context.WithTimeout(context.Background(), callLasts)
	defer cancel()
	reply, err := script.Run(ctx, c.client, k.input.keys, k.input.args()...).Slice()
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return output{}, errNoAnswer
	case err != nil:
		return output{}, fmt.Errorf("redislimit: %w", err)
	}
	out, err := parseOutput(reply, k.takes)
	for _, a := range out.answers {
		if lacksRight(a.err) { // it showed at one key, but is not that key's error
			return output{}, a.err
		}
	}
	return out, err
}
