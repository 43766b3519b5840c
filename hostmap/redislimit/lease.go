package redislimit

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A lease is one admission's entry in two sets: its fleet's and its host's.
type lease struct {
	id   string
	keys []string

	// These change only before the lease is held, or under Coordinator.mu while
	// it is. Erasing waits for the writes, any of which would bring it back.
	sent   bool
	writes sync.WaitGroup
}

func (c *Coordinator) newLease(r hostmap.LeaseRequest) *lease {
	return &lease{id: c.process + ":" + strconv.FormatUint(c.leases.Add(1), 10), keys: c.layout.leaseKeys(r.Level, r.Key)}
}

func (l *lease) beginWrite() {
	l.sent = true
	l.writes.Add(1)
}

// take returns the answer of take.lua.
func (c *Coordinator) take(l *lease, r hostmap.LeaseRequest) (int64, error) {
	l.beginWrite()
	start, trip := time.Now(), time.Duration(c.trip.Load())
	defer func() { c.trip.Store(int64(time.Since(start))) }()
	return c.await(func() (int64, error) {
		defer l.writes.Done()
		return c.run(takeScript, l.keys, l.id, c.process, roundUp(c.opts.LeaseTTL, time.Millisecond),
			strconv.Itoa(c.opts.Global), strconv.Itoa(cmp.Or(max(r.Limit, 0), c.opts.PerHost)),
			roundUp(r.Interval, time.Microsecond), roundUp(trip, time.Millisecond))
	})
}

func (c *Coordinator) hold(l *lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[l] = struct{}{}; !l.sent && c.fault == nil { // the fault ended just now
		c.renewLocked()
	}
	c.scheduleLocked()
}

func (c *Coordinator) release(l *lease) {
	c.mu.Lock()
	delete(c.held, l)
	c.scheduleLocked()
	c.mu.Unlock()
	c.erase(l)
}

func (c *Coordinator) erase(l *lease) {
	if l.sent {
		c.tell(func() (int64, error) {
			l.writes.Wait()
			return c.run(releaseScript, l.keys[:2], l.id)
		})
	}
}

// scheduleLocked keeps a renewal coming for exactly as long as a lease is held.
func (c *Coordinator) scheduleLocked() {
	wanted := len(c.held) > 0 && !c.renewing
	switch {
	case wanted && c.timer == nil:
		after := c.opts.LeaseTTL / 3
		if c.fault != nil {
			after = min(after, probeEvery)
		}
		c.timer = time.AfterFunc(after, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.renewLocked()
		})
	case !wanted:
		c.unscheduleLocked()
	}
}

func (c *Coordinator) unscheduleLocked() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}

// renewLocked starts to write all held leases again. Only its success ends a
// fault, so that this process takes nothing new before its own work is counted.
func (c *Coordinator) renewLocked() {
	if c.renewing {
		return
	}
	c.renewing, c.renewedAt = true, time.Now()
	c.scheduleLocked()
	leases := slices.Collect(maps.Keys(c.held))
	keys, args := []string{c.layout.prefix}, []string{roundUp(c.opts.LeaseTTL, time.Millisecond)}
	for _, l := range leases {
		l.beginWrite()
		keys, args = append(keys, l.keys[:2]...), append(args, l.id, l.id)
	}
	go func() {
		_, err := c.await(func() (int64, error) {
			defer func() {
				for _, l := range leases {
					l.writes.Done()
				}
			}()
			return c.run(renewScript, keys, args...)
		})
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.renewing = false; err == nil {
			c.fault = nil
			for l := range c.held {
				if !l.sent { // it failed open while this call was under way
					c.renewLocked()
					break
				}
			}
		}
		c.scheduleLocked()
	}()
}
