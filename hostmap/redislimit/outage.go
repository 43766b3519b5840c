package redislimit

import (
	"errors"
	"log/slog"
	"strings"
	"time"
)

// An outage works like an open circuit breaker. It begins when a call fails. Callers then fail at
// once, while the sender probes the server, and it ends when a call succeeds.

// failFastFor is how long callers still fail at once when no call has confirmed the outage. A
// longer time spares more callers a timeout, but may fail them after the server has recovered.
const failFastFor = time.Second

var errTimeout = errors.New("redislimit: the server did not answer in time")

// isPermissionError reports whether err is the one that exchange.lua raises for a command that
// the server's access rules forbid.
func isPermissionError(err error) bool {
	return err != nil && strings.Contains(err.Error(), "access rules lack +")
}

// An outageState says whether the server counts as unreachable, and what has been reported of that.
type outageState struct {
	err           error     // the cause, or nil if there is no outage
	lastCallEnded time.Time // whether or not that call failed
	probeWanted   bool      // A caller has failed fast since the last call began.

	reported          error   // the latest state for OnError, which may still be in reportQueue
	attemptsForbidden bool    // reported is a missing permission, from a call that had attempts.
	reportQueue       []error // Its first entry is being reported now.
}

// shouldFailFastLocked reports whether callers should fail at once, so that they do not each wait
// for a timeout of their own.
func (c *Coordinator) shouldFailFastLocked() bool {
	return c.outage.err != nil && (c.openCall != nil || time.Since(c.outage.lastCallEnded) <= failFastFor)
}

// updateOutageLocked begins, continues or ends an outage by the outcome of a call. It queues a
// report if the cause has changed.
func (c *Coordinator) updateOutageLocked(call *scriptCall, err error) {
	o := &c.outage
	o.lastCallEnded = time.Now()
	if o.err != nil && errors.Is(err, errTimeout) { // A timeout says less than the known cause.
		return
	}
	o.err = err
	// A call with no attempts runs fewer commands, so its success does not show that a missing
	// permission was given. It lets attempts be sent again, but no recovery is reported yet.
	if err == nil && o.attemptsForbidden && call.numAttempts == 0 {
		return
	}
	changed := rootCause(o.reported) != rootCause(err)
	o.reported = err
	o.attemptsForbidden = isPermissionError(err) && call.numAttempts > 0
	if changed && (c.opts.OnError != nil || c.opts.FailOpen) {
		o.reportQueue = append(o.reportQueue, err)
		if len(o.reportQueue) == 1 {
			go c.reportOutages()
		}
	}
}

// rootCause returns a text by which to compare errors. It leaves out their wrappers, which name a
// local port that differs for each connection.
func rootCause(err error) string {
	if err == nil {
		return ""
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return "error: " + err.Error()
}

// reportOutages empties reportQueue into OnError or the log. It has a goroutine of its own, so
// that OnError delays nothing and may call the limiter. An entry stays in the queue until it has
// been reported, which keeps a second such goroutine from starting.
func (c *Coordinator) reportOutages() {
	c.mu.Lock()
	for len(c.outage.reportQueue) > 0 {
		err := c.outage.reportQueue[0]
		logger := c.loggerLocked()
		c.mu.Unlock()
		switch {
		case c.opts.OnError != nil:
			c.opts.OnError(err)
		case err != nil:
			logger.Warn("the fleet's caps are off, since its server cannot be used", "fleet", c.opts.Name, "error", err)
		default:
			logger.Info("the fleet's caps hold again", "fleet", c.opts.Name)
		}
		c.mu.Lock()
		c.outage.reportQueue = c.outage.reportQueue[1:]
	}
	c.mu.Unlock()
}

// loggerLocked returns the logger of the first limiter that has one, or else the default.
func (c *Coordinator) loggerLocked() *slog.Logger {
	for _, m := range c.liveMembersLocked() {
		if m.Logger != nil {
			return m.Logger
		}
	}
	return slog.Default()
}
