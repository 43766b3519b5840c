package learn

import "time"

// An overdueCheck watches the requests that start when the load rises. Some hosts leave
// the added requests unanswered in an accept queue, and serve the rest as fast as ever,
// so neither rejections nor latency show the overload until those requests time out.
//
// So the cap stays as it is until enough of the watched requests are answered. If they
// become overdue, the cap goes back to the earlier load for a cooldown, which grows by
// exponential backoff.
type overdueCheck struct {
	watchFrom, watchUntil time.Duration // the watched requests started between these times
	unanswered            int           // how many of them are still open
	loadBefore, loadAfter int           // the load on each side of the rise

	safeLoad               int // the load before the last rise that became overdue
	cooldown, cooldownLeft int // counted in successes
}

const (
	// A request is overdue after this many times the usual latency. Fewer would take chance
	// for a queue more often, and more would come later than a short timeout.
	overdueFactor = 4

	// From this variance in the logarithm of latency, overdue requests are usual, so no watch
	// begins. More would slow hosts with erratic latency, and less would miss more queues.
	erraticVariance = 1

	// Which request gets a new connection is chance, so a watch covers all that start within
	// the usual latency divided by this. A shorter watch could miss the request that is
	// queued, and a longer one takes in more that are slow anyway.
	watchDivisor = 8

	// The cooldown doubles while rises from about the same load become overdue. A longer one
	// loses fewer requests to timeouts, and a shorter one ends sooner if the host has grown.
	minCooldown, maxCooldown = successesPerSlot, 32 * successesPerSlot
)

// awaitsAnswers reports whether more watched requests are open than half of the slots that
// the rise added.
func (c *overdueCheck) awaitsAnswers() bool {
	return c.unanswered > 0 && 2*c.unanswered > c.loadAfter-c.loadBefore
}

// freezes reports whether a cap of limit must stay as it is for now.
func (c *overdueCheck) freezes(limit int) bool {
	return c.awaitsAnswers() || c.cooldownLeft > 0 && limit >= c.safeLoad
}

// started records a start under a cap of limit, and reports whether the request is
// watched. A new watch begins only if the host's latency is predictable.
func (c *overdueCheck) started(r Request, limit int, usualLatency time.Duration, predictable bool) (watched bool) {
	c.loadAfter = min(c.loadAfter, limit)
	lastWatchOver := r.Start > c.watchUntil && !c.awaitsAnswers()
	if predictable && r.Load > c.loadAfter && lastWatchOver {
		c.watchFrom, c.watchUntil = r.Start, r.Start+usualLatency/watchDivisor
		c.unanswered, c.loadBefore = 0, c.loadAfter
	}
	c.loadAfter = max(c.loadAfter, r.Load)
	watched = c.watchUntil > 0 && r.Start <= c.watchUntil
	if watched {
		c.unanswered++
	}
	return watched
}

// ended records that a watched request is no longer open. One from an earlier watch
// does not count.
func (c *overdueCheck) ended(r Request) {
	if r.Start >= c.watchFrom && c.unanswered > 0 {
		c.unanswered--
	}
}

// succeeded records the success of any request, and reports whether the watched rise has
// just become overdue.
func (c *overdueCheck) succeeded(now, usualLatency time.Duration) bool {
	c.cooldownLeft = max(c.cooldownLeft-1, 0)
	if !c.awaitsAnswers() || now-c.watchFrom <= overdueFactor*usualLatency {
		return false
	}
	if float64(c.loadBefore) > stepRatio*float64(c.safeLoad) {
		c.cooldown = 0 // The host takes clearly more than last time, so the backoff starts over.
	}
	c.cooldown = min(max(2*c.cooldown, minCooldown), maxCooldown)
	c.cooldownLeft = c.cooldown
	c.unanswered, c.safeLoad = 0, c.loadBefore
	return true
}
