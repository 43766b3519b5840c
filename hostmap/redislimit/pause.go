package redislimit

import (
	"maps"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// An order is what is still to be sent of a target's Resume and Pause calls.
type order struct {
	resume bool // comes first
	pause  time.Duration
	at     time.Time // which pause counts from
}

func (o order) left(now time.Time) time.Duration { return max(o.pause-now.Sub(o.at), 0) }

func (o order) lastsUntil(t time.Time) bool { return o.pause > 0 && o.pause >= t.Sub(o.at) }

// then returns the effect of o followed by later.
func (o order) then(later order) order {
	if !later.resume && o.pause > 0 {
		later.pause = max(later.pause, o.left(later.at))
	}
	later.resume = later.resume || o.resume
	return later
}

// Pause pauses a key or a group in every process. It is for the limiter to call: use
// [hostmap.Limiter.Pause] or [hostmap.Limiter.PauseGroup].
//
// It waits for one round trip, unless the server is known to be unreachable. A
// pause that the server misses is sent again for up to MaxOutage, or LeaseTTL if that
// is longer.
func (c *Coordinator) Pause(t hostmap.Target, d time.Duration) {
	if d > 0 {
		c.send(t, order{pause: d})
	}
}

// Resume ends a pause in every process, within about a second. It is for the limiter to
// call: use [hostmap.Limiter.Resume] or [hostmap.Limiter.ResumeGroup]. It waits for the
// server as Pause does.
func (c *Coordinator) Resume(t hostmap.Target) {
	c.send(t, order{resume: true})
	c.tellResumed([]hostmap.Target{t}) // other limiters may share this coordinator
}

func (c *Coordinator) send(t hostmap.Target, o order) {
	if len(t.Name) > maxNameLength { // no process can get a lease for it
		return
	}
	c.mu.Lock()
	if o.resume {
		delete(c.resumes.pauses, resumedName(t))
	}
	o.at = time.Now()
	c.resumes.watch(t, o.at, o.pause, true)
	c.notedAt = o.at
	c.orders[t] = c.orders[t].then(o)
	c.mu.Unlock()
	c.await(new(job))
}

// resumes is how limiters hear that another process has ended a pause. Their own
// copy of it, or their wait before they ask again, could last for hours.
type resumes struct {
	pauses map[string]watched // those that this process knows of, by resumedName
	seen   string             // the server's time at the last reply
}

type watched struct {
	target hostmap.Target
	until  time.Time
	own    bool // this process has set it, and not just heard of it
}

// watch takes a pause that lasts for d from now. A short one ends before a check would come.
func (r *resumes) watch(t hostmap.Target, now time.Time, d time.Duration, own bool) {
	if d <= checkEvery {
		return
	}
	if r.pauses == nil {
		r.pauses = map[string]watched{}
	}
	until := now.Add(min(d, longest))
	known := r.pauses[resumedName(t)]
	if known.until.After(until) {
		until = known.until
	}
	r.pauses[resumedName(t)] = watched{t, until, own || known.own}
}

// forgetOthers returns the pauses that this process has only heard of, and stops watching
// them. It is for the end of an outage, which may have hidden a Resume. A limiter that asks
// again hears of those that still hold.
func (r *resumes) forgetOthers() (forgotten []hostmap.Target) {
	for name, w := range r.pauses {
		if !w.own {
			delete(r.pauses, name)
			forgotten = append(forgotten, w.target)
		}
	}
	return forgotten
}

func (r *resumes) watching() bool { return len(r.pauses) > 0 }

// hear takes what a call found resumed, and returns those whose pauses this process must
// forget. The orders that the call sent, and those still unsent, come after every such
// Resume. So a pause stays if one of them lasts as long. The server holds to a shorter one.
func (r *resumes) hear(resumed []string, sent, unsent map[hostmap.Target]order) (ended []hostmap.Target) {
	for _, name := range resumed {
		w, known := r.pauses[name]
		if known && !sent[w.target].lastsUntil(w.until) && !unsent[w.target].lastsUntil(w.until) {
			delete(r.pauses, name)
			ended = append(ended, w.target)
		}
	}
	return ended
}

// expire drops the pauses that have ended, and all of them if no limiter is left to tell.
func (r *resumes) expire(now time.Time, inUse bool) {
	maps.DeleteFunc(r.pauses, func(_ string, w watched) bool { return w.until.Before(now) })
	if !inUse || len(r.pauses) == 0 {
		r.pauses = nil
	}
}

func (c *Coordinator) tellResumed(targets []hostmap.Target) {
	c.mu.Lock()
	members := c.liveMembersLocked()
	c.mu.Unlock()
	for _, m := range members {
		for _, t := range targets {
			m.Resumed(t)
		}
	}
}
