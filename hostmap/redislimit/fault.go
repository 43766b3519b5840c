package redislimit

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"
)

// faultLasts is how long a fault counts as known with no call to confirm it.
const faultLasts = time.Second

var errNoAnswer = errors.New("redislimit: the server did not answer in time")

// lacksRight reports whether err is the script's for a command that it may not run.
func lacksRight(err error) bool {
	return err != nil && strings.Contains(err.Error(), "access rules lack +")
}

// A fault is why the server counts as unreachable.
type fault struct {
	err    error     // nil if there is none
	at     time.Time // when the last call ended
	wanted bool      // a caller has been turned away since the last call

	told    error   // the last that OnError was to be told
	ofTakes bool    // told is a missing right that only takes may need
	untold  []error // the first is being told to OnError
}

// knownFaultLocked reports whether callers should fail at once, so that one caller's
// timeout is not repeated by every other. Probes find out when it is over.
func (c *Coordinator) knownFaultLocked() bool {
	return c.fault.err != nil && (c.current != nil || time.Since(c.fault.at) <= faultLasts)
}

// setFaultLocked takes the outcome of a call. A timeout does not replace a cause
// that says more.
func (c *Coordinator) setFaultLocked(k *call, err error) {
	f := &c.fault
	f.at = time.Now()
	if f.err != nil && errors.Is(err, errNoAnswer) {
		return
	}
	f.err = err
	if err == nil && f.ofTakes && k.takes == 0 { // it lets takes be tried, but shows no cure
		return
	}
	changed := rootCause(f.told) != rootCause(err)
	f.told, f.ofTakes = err, lacksRight(err) && k.takes > 0
	if changed && (c.opts.OnError != nil || c.opts.FailOpen) {
		f.untold = append(f.untold, err)
		if len(f.untold) == 1 {
			go c.tellFaults()
		}
	}
}

// rootCause leaves out the wrappers, which name a port that differs each time.
func rootCause(err error) string {
	if err == nil {
		return ""
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return "error: " + err.Error()
}

// tellFaults has a goroutine of its own, so that OnError holds up nothing and may
// call the limiter.
func (c *Coordinator) tellFaults() {
	c.mu.Lock()
	for len(c.fault.untold) > 0 {
		err, logger := c.fault.untold[0], c.loggerLocked()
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
		c.fault.untold = c.fault.untold[1:]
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

// findPrimary has a cluster client look at the cluster again. By itself, it would
// go on calling a dead primary for many seconds.
func (c *Coordinator) findPrimary() {
	cluster, ok := c.client.(interface{ ReloadState(context.Context) })
	if ok {
		cluster.ReloadState(context.Background())
	}
}
