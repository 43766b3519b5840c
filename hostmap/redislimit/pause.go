package redislimit

import (
	"maps"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A pauseUpdate is the combined effect of the Pause and Resume calls for one target that are
// still to be sent.
type pauseUpdate struct {
	resume bool // The server ends the current pause before it applies the new one.
	pause  time.Duration
	at     time.Time // when the last of the calls was made; pause counts from then
}

func (u pauseUpdate) remaining(now time.Time) time.Duration { return max(u.pause-now.Sub(u.at), 0) }

// lastsUntil reports whether u has a pause that ends no sooner than t.
func (u pauseUpdate) lastsUntil(t time.Time) bool { return u.pause > 0 && u.pause >= t.Sub(u.at) }

// followedBy returns one update with the effect of u and then later.
func (u pauseUpdate) followedBy(later pauseUpdate) pauseUpdate {
	if !later.resume && u.pause > 0 {
		later.pause = max(later.pause, u.remaining(later.at))
	}
	later.resume = later.resume || u.resume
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
		c.sendPauseUpdate(t, pauseUpdate{pause: d})
	}
}

// Resume ends a pause in every process, within about a second. It is for the limiter to
// call: use [hostmap.Limiter.Resume] or [hostmap.Limiter.ResumeGroup]. It waits for the
// server as Pause does.
func (c *Coordinator) Resume(t hostmap.Target) {
	c.sendPauseUpdate(t, pauseUpdate{resume: true})
	c.notifyResumed([]hostmap.Target{t}) // Other limiters may share this coordinator.
}

// sendPauseUpdate queues an update, and waits until it has been sent or an outage prevents that.
func (c *Coordinator) sendPauseUpdate(t hostmap.Target, update pauseUpdate) {
	if len(t.Name) > maxNameLength { // No process can get a lease for it anyway.
		return
	}
	c.mu.Lock()
	if update.resume {
		delete(c.watcher.pauses, resumedName(t))
	}
	update.at = time.Now()
	c.watcher.watch(t, update.at, update.pause, true)
	c.changedAt = update.at
	c.pauseUpdates[t] = c.pauseUpdates[t].followedBy(update)
	c.mu.Unlock()
	c.submit(new(operation))
}

// notifyResumed tells every limiter that the targets' pauses have ended. It calls them without
// the lock.
func (c *Coordinator) notifyResumed(targets []hostmap.Target) {
	c.mu.Lock()
	members := c.liveMembersLocked()
	c.mu.Unlock()
	for _, m := range members {
		for _, t := range targets {
			m.Resumed(t)
		}
	}
}

// A resumeWatcher finds out when another process has ended a pause. A limiter keeps its own copy
// of each pause that it knows of, and could otherwise wait for hours before it asked again. So
// while any pause is watched, the coordinator polls the server's set of recent resumes.
type resumeWatcher struct {
	pauses     map[string]watchedPause // by resumedName
	serverTime string                  // the server's time in the last reply, where the next poll starts
}

type watchedPause struct {
	target hostmap.Target
	until  time.Time
	own    bool // This process set the pause, and did not only learn of it from a denial.
}

func (w *resumeWatcher) active() bool { return len(w.pauses) > 0 }

// watch records a pause that lasts for d from now. It ignores one so short that it would end
// before the next check.
func (w *resumeWatcher) watch(t hostmap.Target, now time.Time, d time.Duration, own bool) {
	if d <= checkInterval {
		return
	}
	if w.pauses == nil {
		w.pauses = map[string]watchedPause{}
	}
	until := now.Add(min(d, maxDuration))
	known := w.pauses[resumedName(t)]
	if known.until.After(until) {
		until = known.until
	}
	w.pauses[resumedName(t)] = watchedPause{t, until, own || known.own}
}

// applyResumes stops watching the pauses that a call found resumed, and returns their targets.
//
// A resume can race with a pause of this process's own. The updates that the call sent, and those
// still unsent, reach the server after every resume that the call found. So a watched pause stays
// if one of those updates lasts as long. If the update is shorter, the watched pause is dropped,
// and the server still enforces the shorter one.
func (w *resumeWatcher) applyResumes(names []string, sent, unsent map[hostmap.Target]pauseUpdate) (ended []hostmap.Target) {
	for _, name := range names {
		p, known := w.pauses[name]
		if known && !sent[p.target].lastsUntil(p.until) && !unsent[p.target].lastsUntil(p.until) {
			delete(w.pauses, name)
			ended = append(ended, p.target)
		}
	}
	return ended
}

// dropForeign stops watching the pauses that only other processes set, and returns their targets.
// It is for the end of an outage, during which a resume may have been missed. A limiter that asks
// again learns of the pauses that are still in force.
func (w *resumeWatcher) dropForeign() (dropped []hostmap.Target) {
	for name, p := range w.pauses {
		if !p.own {
			delete(w.pauses, name)
			dropped = append(dropped, p.target)
		}
	}
	return dropped
}

// expire drops the pauses that have ended, and all of them if no limiter is left to notify.
func (w *resumeWatcher) expire(now time.Time, hasMembers bool) {
	maps.DeleteFunc(w.pauses, func(_ string, p watchedPause) bool { return p.until.Before(now) })
	if !hasMembers || len(w.pauses) == 0 {
		w.pauses = nil
	}
}
