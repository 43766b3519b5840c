package redislimit

import (
	"maps"
	"slices"
	"time"
	"weak"
)

// An order is what is still to be sent of a key's Resume and Pause calls.
type order struct {
	resume bool // comes first
	pause  time.Duration
	at     time.Time // which pause counts from
}

func (o order) left(now time.Time) time.Duration { return max(o.pause-now.Sub(o.at), 0) }

// then returns the effect of o followed by later.
func (o order) then(later order) order {
	if !later.resume && o.pause > 0 {
		later.pause = max(later.pause, o.left(later.at))
	}
	later.resume = later.resume || o.resume
	return later
}

// Pause pauses key in every process. It is for the limiter to call: use
// [hostmap.Limiter.Pause].
//
// It waits for one round trip, unless the server is known to be unreachable. A
// pause that the server misses is sent again for up to LeaseTTL.
func (c *Coordinator) Pause(key string, d time.Duration) {
	if d > 0 {
		c.send(key, order{pause: d})
	}
}

// Resume ends key's pause in every process, within about a second. It is for the
// limiter to call: use [hostmap.Limiter.Resume]. It waits for the server as Pause
// does.
func (c *Coordinator) Resume(key string) {
	c.send(key, order{resume: true})
	c.tellResumed([]string{key}) // other limiters may share this coordinator
}

func (c *Coordinator) send(key string, o order) {
	// While the server is unreachable, an order for a long key cannot be kept.
	if c.checkKey(key) != (answer{}) {
		return
	}
	c.mu.Lock()
	if o.resume {
		c.resumes.forget(key)
	}
	c.resumes.watch(key, o.pause)
	o.at = time.Now()
	c.notedAt = o.at
	c.orders[key] = c.orders[key].then(o)
	c.mu.Unlock()
	c.await(new(job))
}

// resumes is how limiters hear that another process has ended a pause. Their own
// copy of it, or their wait before they ask again, could last for hours.
type resumes struct {
	// A limiter has no Close, so it must not be kept alive from here.
	listeners []weak.Pointer[func(key string)]
	pauses    map[string]time.Time // the ends of those that this process knows of
	seen      string               // the server's time at the last reply
}

// watch takes the length of a pause. A short one ends before a check would come.
func (r *resumes) watch(key string, d time.Duration) {
	if d <= checkEvery || len(r.listeners) == 0 {
		return
	}
	if r.pauses == nil {
		r.pauses = map[string]time.Time{}
	}
	until := time.Now().Add(min(d, longest))
	if until.After(r.pauses[key]) {
		r.pauses[key] = until
	}
}

func (r *resumes) watching() bool { return len(r.pauses) > 0 }

func (r *resumes) forget(keys ...string) {
	for _, key := range keys {
		delete(r.pauses, key)
	}
}

// expire drops the pauses that have ended, and the limiters that have gone.
func (r *resumes) expire(now time.Time) {
	r.listeners = slices.DeleteFunc(r.listeners, func(p weak.Pointer[func(string)]) bool { return p.Value() == nil })
	maps.DeleteFunc(r.pauses, func(_ string, until time.Time) bool { return until.Before(now) })
	if len(r.listeners) == 0 || len(r.pauses) == 0 {
		r.pauses = nil
	}
}

func (c *Coordinator) tellResumed(keys []string) {
	c.mu.Lock()
	listeners := slices.Clone(c.resumes.listeners)
	c.mu.Unlock()
	for _, p := range listeners {
		resumed := p.Value()
		if resumed == nil {
			continue
		}
		for _, key := range keys {
			(*resumed)(key)
		}
	}
}
