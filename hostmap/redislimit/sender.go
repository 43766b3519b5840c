package redislimit

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Everything that a process sends goes through one goroutine, the sender, which has one call open
// at a time. So the coordinator's own load never queues for the client's pool of connections, and
// a slow call means a slow server. The sender exists only while there is traffic.

const (
	// probeInterval is the time between calls during an outage. A shorter one notices the
	// recovery sooner, and puts more load on a server that is in trouble.
	probeInterval = 50 * time.Millisecond

	// checkInterval is the time between periodic checks, which look for releases that a failover
	// lost and for pauses that another process ended. A shorter one finds them sooner, and costs
	// an idle process more calls.
	checkInterval = 600 * time.Millisecond

	// linger is how long an idle sender waits for more work, and how long a recorded change waits
	// for an operation to share its call. A longer time saves goroutines and calls, but delays a
	// change that no operation follows.
	linger = 20 * time.Millisecond

	// connectTimeout is the time allowed for a call that also dials, logs in and loads the script,
	// which takes many round trips. A longer one suits a slower link, but is slower to find that
	// the server hangs.
	connectTimeout = 5 * time.Second

	// reconnectAfter is the time without a call after which the connection may have been closed
	// as idle. A shorter one mistakes fewer reconnections for outages, but gives connectTimeout
	// to more calls that do not need it.
	reconnectAfter = time.Minute

	// callDeadline ends a call's context. It is longer than the sender waits, so that the client's
	// own error can arrive and explain an outage. A longer one lets more abandoned calls pile up.
	callDeadline = 10 * time.Second
)

// submit queues an operation, and returns when it has its decisions or has failed.
func (c *Coordinator) submit(op *operation) {
	op.done = make(chan struct{})
	c.mu.Lock()
	if c.shouldFailFastLocked() {
		c.outage.probeWanted = true
		op.fail(c.outage.err)
	} else {
		c.operations = append(c.operations, op)
	}
	c.wakeSenderLocked()
	c.mu.Unlock()
	<-op.done
}

// nextCallInLocked returns how long it is until the next call is due, and whether one is needed
// at all.
func (c *Coordinator) nextCallInLocked(now time.Time) (delay time.Duration, needed bool) {
	hasUnsent := c.hasUnsentLocked()
	hasHeld := len(c.leases.held) > 0
	hasEnded := len(c.leases.ended) > 0
	needsCheck := hasEnded || c.watcher.active()
	switch {
	case len(c.operations) > 0 || len(c.leases.toRenew) > 0:
		return 0, true
	case c.outage.err != nil && (hasUnsent || hasHeld || hasEnded || c.outage.probeWanted):
		return c.outage.lastCallEnded.Add(probeInterval).Sub(now), true
	case hasUnsent: // An operation usually follows at once, and one call should carry both.
		return c.changedAt.Add(linger).Sub(now), true
	case hasHeld && (!needsCheck || c.renewAt.Before(c.checkAt)):
		return c.renewAt.Sub(now), true
	}
	return c.checkAt.Sub(now), needsCheck
}

// wakeSenderLocked makes sure that the next call is made in time. It signals the sender if there
// is one. Otherwise it starts one, now or by a timer.
func (c *Coordinator) wakeSenderLocked() {
	if c.senderRunning {
		select {
		case c.wake <- struct{}{}:
		default:
		}
		return
	}
	if c.senderTimer != nil {
		c.senderTimer.Stop()
		c.senderTimer = nil
	}
	delay, needed := c.nextCallInLocked(time.Now())
	switch {
	case needed && delay <= 0:
		c.senderRunning = true
		go c.runSender()
	case needed:
		// A timer that fires although it was stopped does no harm, since it only looks again.
		c.senderTimer = time.AfterFunc(delay, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.wakeSenderLocked()
		})
	}
}

func (c *Coordinator) runSender() {
	call := c.nextCall()
	for call != nil && c.runCall(call) {
		call = c.nextCall()
	}
}

// nextCall opens the next call and returns it. If none is due within linger, it marks the sender
// as stopped and returns nil. That happens under the same lock as its last look for work, so an
// operation that arrives just then is either seen here or starts a new sender.
func (c *Coordinator) nextCall() *scriptCall {
	idle := time.NewTimer(linger)
	defer idle.Stop()
	for lingering := true; ; {
		c.mu.Lock()
		delay, needed := c.nextCallInLocked(time.Now())
		if needed && delay <= 0 {
			defer c.mu.Unlock()
			c.openCall = c.buildCallLocked()
			return c.openCall
		}
		if !lingering {
			defer c.mu.Unlock()
			c.senderRunning = false
			c.wakeSenderLocked()
			return nil
		}
		c.mu.Unlock()
		select {
		case <-c.wake:
		case <-idle.C:
			lingering = false
		}
	}
}

// callTimeout returns how long a call on an open connection may take. It follows the time between
// renewals, within bounds: a shorter timeout would take a slow link for an outage, and a longer
// one would keep callers waiting for a server that hangs.
func (c *Coordinator) callTimeout() time.Duration {
	return min(max(c.opts.LeaseTTL/3, 250*time.Millisecond), time.Second)
}

// runCall makes a call, and reports whether this goroutine is still the sender.
//
// A context would not bound the call: go-redis ignores it on the socket unless
// ContextTimeoutEnabled is set. So the reply races with a timer, and whichever finds under the
// lock that the call is still open finishes it. If that is the timer, a new sender takes over.
func (c *Coordinator) runCall(call *scriptCall) (inTime bool) {
	timeout := c.callTimeout()
	if call.mayConnect {
		timeout = max(timeout, min(connectTimeout, c.opts.MaxOutage))
	}
	timer := time.AfterFunc(timeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.openCall == call {
			c.finishCallLocked(call, scriptOutput{}, errTimeout)
			c.senderRunning = false
			c.wakeSenderLocked()
		}
	})
	out, err := c.runScript(call)
	timer.Stop()

	c.mu.Lock()
	inTime = c.openCall == call
	if inTime {
		c.finishCallLocked(call, out, err)
	} else {
		c.finishLateCallLocked(call, err)
	}
	c.mu.Unlock()
	if inTime && len(call.resumed) > 0 {
		c.notifyResumed(call.resumed)
	}
	return inTime
}

// runScript sends a call to the server and parses the reply.
func (c *Coordinator) runScript(call *scriptCall) (scriptOutput, error) {
	if call.isProbe {
		c.reloadClusterState()
	}
	ctx, cancel := context.WithTimeout(context.Background(), callDeadline)
	defer cancel()
	reply, err := script.Run(ctx, c.client, call.input.keys, call.input.args()...).Slice()
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return scriptOutput{}, errTimeout
	case err != nil:
		return scriptOutput{}, fmt.Errorf("redislimit: %w", err)
	}
	out, err := parseOutput(reply, call.numAttempts)
	for _, d := range out.decisions {
		// A missing permission shows as one lane's error, but would fail any lane. It is an outage.
		if isPermissionError(d.laneErr) {
			return scriptOutput{}, d.laneErr
		}
	}
	return out, err
}

// reloadClusterState makes a cluster client look up the cluster's primaries again. By itself, it
// would go on calling a dead primary for many seconds.
func (c *Coordinator) reloadClusterState() {
	cluster, ok := c.client.(interface{ ReloadState(context.Context) })
	if ok {
		cluster.ReloadState(context.Background())
	}
}
