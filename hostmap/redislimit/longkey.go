package redislimit

import (
	"fmt"
	"time"
)

// safeKey is a length of key that every server accepts. A longer one can make a
// server refuse a whole call, and so is first tried in a call of its own.
const safeKey = 4 << 10

// probePadding makes up for the longest of the names that are made from a key.
const probePadding = "hostline:1000000:"

// checkKey returns the zero answer if key may go in a shared call.
func (c *Coordinator) checkKey(key string) answer {
	if len(key) <= safeKey || c.accepts(key) {
		return answer{}
	}
	// The key is to blame only if calls with it fail both before and after one
	// without it has worked.
	probe := &job{probesKey: key}
	c.await(probe)
	if probe.err != nil {
		without := new(job)
		c.await(without)
		if without.err != nil {
			return answer{fault: without.err}
		}
		probe = &job{probesKey: key}
		c.await(probe)
	}
	if probe.err != nil {
		return answer{err: fmt.Errorf("the server takes no key of %d bytes: %w", len(key), probe.err)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leases.longestKey = max(c.leases.longestKey, len(key))
	c.renewAt = time.Time{} // of leases that failed open with such a key
	c.wakeLocked()
	return answer{}
}

func (c *Coordinator) accepts(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(key) <= c.leases.longestKey
}

// checkHeldKeysLocked is for the end of a fault, during which work may have
// started under keys that could not be checked.
func (c *Coordinator) checkHeldKeysLocked() {
	for p := range c.leases.onHost {
		if len(p.key) > c.leases.longestKey {
			go c.checkKey(p.key)
		}
	}
}
