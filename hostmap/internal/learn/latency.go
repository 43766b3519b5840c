package learn

import (
	"math"
	"time"
)

// A latencyController learns a cap from a host's latency. A host that queues what it
// cannot serve at once rejects nothing, but above some load, the knee, its latency rises
// in proportion to the load.
//
// It is in the family of TCP Vegas and of gradient concurrency limiters, which also read
// a rise in latency as a queue. Those compare with a baseline, and this does not: the
// least latency seen is luck, and a long-run mean drifts. Instead it moves the cap by
// about a third, and compares the trials before and after. If latency followed the load,
// it goes down, and otherwise up. When it cannot go up, it now and then tries one step down.
type latencyController struct {
	limit             int // zero until the first trial has ended
	previous, current trial
	skip              int // how many samples to ignore before the current trial begins

	undoDown int // after a step down, the cap to take if it gains nothing; otherwise zero
	undoUp   int // after a step up, the cap before it; otherwise zero

	cooldown       int // in trials: the length of the last one, or zero if a queue was seen since
	lastTrialLimit int // the cap that was in force when the last trial ended

	evidence      int  // of a queue, up to confirmed: rises when one is seen, and falls with each step up
	everConfirmed bool // evidence has reached confirmed at some time
}

// A trial sums the samples that were taken under one cap. It sums logarithms, so that a
// heavy tail of latencies cannot decide the result.
type trial struct{ n, logLatency, logLatencySquared, logLoad float64 }

func (t *trial) add(latency time.Duration, load int) {
	x := math.Log(float64(latency))
	t.n++
	t.logLatency += x
	t.logLatencySquared += x * x
	t.logLoad += math.Log(float64(load))
}

// variance returns the variance of the logarithm of latency.
func (t *trial) variance() float64 {
	mean := t.logLatency / t.n
	return max(t.logLatencySquared/t.n-mean*mean, 0)
}

// A capState is how the host's cap stands when a sample is taken.
type capState struct {
	limit       int  // the cap in force
	searchLimit int  // the most that the host's rejections allow
	ceiling     int  // the most that the user allows
	saturated   bool // the cap or the gap is delaying work
}

// The gradient is the change in the logarithm of latency, divided by the change in the
// logarithm of load. It is 1 for a host that queues, and 0 for one with capacity to spare.
const (
	// stepRatio is the ratio between the caps of two trials. A larger step stands out from
	// chance sooner, but strays further from the knee.
	stepRatio = 4.0 / 3

	// There is a queue if the gradient is above queueGradient, and latency changed by more
	// than minStandardErrors. Lower values would find a queue sooner, but more often lower
	// the cap of a host that has none.
	queueGradient, minStandardErrors = 0.7, 2

	// On the way down from a confirmed queue a lower gradient will do, or chance would end
	// a long descent halfway. Lower still, the descent would more often pass the knee.
	descentGradient = 0.5

	// Above thrashGradient, more load makes the host get much less done in all, so that cap
	// is tried again only after thrashCooldown trials. A longer cooldown loses less
	// throughput to such tries, but notices later that the host has grown.
	thrashGradient, thrashCooldown = 2.5, 24

	// A change in the logarithm of load must exceed this to count. With less, chance would
	// dominate the gradient, and with more, steps that traffic only half fills would be wasted.
	minLoadChange = 0.1

	// A full trial is long enough that the mean logarithms of two differ by chance by about
	// this, which is a quarter of a step. Less would be surer, but make trials longer.
	targetError = 0.07

	// These bound a trial's length: the first two in samples for each slot of the cap, and
	// the third in samples. Longer trials are surer, and shorter ones move the cap sooner.
	minRounds, maxRounds = 2, 25
	minFullTrial         = 30

	// After a step down that gained nothing, the cap stays put for a cooldown, counted in
	// trials. A longer one loses less throughput to such steps, but finds a new queue later.
	minCooldownTrials, maxCooldownTrials = 4, 64

	// This much evidence confirms a queue. With less, a host whose latency had changed by
	// itself would be slowed for a whole cooldown. More would take longer to settle.
	confirmed = 2
)

// sample records the latency of a request that started at this load, and moves the cap
// if that ends a trial.
func (c *latencyController) sample(latency time.Duration, load int, s capState) {
	// The search may raise the cap past the knee during a cooldown. So a cooldown ends
	// early if the load grows by more than about a half.
	loadGrew := c.cooldown > 0 && 2*load > 3*c.lastTrialLimit+4
	if c.skip > 0 && !loadGrew {
		c.skip--
		return
	}
	c.skip = 0
	t := &c.current
	t.add(latency, load)
	if t.n < minRounds*float64(s.limit+4) {
		return
	}
	// Going up is safe to do on little evidence, since the next trial can undo it.
	// Going down costs throughput, and makes the next trial slower as well.
	suspected, queueing, gradient := c.compareTrials()
	climbing := c.evidence == 0 && c.undoDown == 0 && s.saturated && s.limit < s.searchLimit
	samplesNeeded := min(2*t.variance()/(targetError*targetError), maxRounds*float64(s.limit))
	full := t.n >= max(samplesNeeded, minFullTrial)
	if full || climbing && !suspected {
		c.endTrial(s, queueing, gradient)
	}
}

// compareTrials reports whether latency followed the load from the previous trial to the
// current one. A queue is suspected if a long enough current trial could prove it, and
// queueing is true if the samples so far do.
func (c *latencyController) compareTrials() (suspected, queueing bool, gradient float64) {
	a, b := &c.previous, &c.current
	if a.n == 0 {
		return false, false, 0
	}
	loadChange := b.logLoad/b.n - a.logLoad/a.n
	latencyChange := b.logLatency/b.n - a.logLatency/a.n
	if loadChange < 0 {
		loadChange, latencyChange = -loadChange, -latencyChange
	}
	threshold := queueGradient
	if c.evidence == confirmed && c.undoDown > 0 {
		threshold = descentGradient
	}
	followed := loadChange > minLoadChange && latencyChange > threshold*loadChange
	// However long the current trial gets, the standard error of the previous one remains.
	suspected = followed && latencyChange > minStandardErrors*math.Sqrt(a.variance()/a.n)
	queueing = suspected && latencyChange > minStandardErrors*math.Sqrt(a.variance()/a.n+b.variance()/b.n)
	return suspected, queueing, latencyChange / loadChange
}

// endTrial sets the cap for the next trial.
func (c *latencyController) endTrial(s capState, queueing bool, gradient float64) {
	firstTrial := c.limit == 0
	undoDown, undoUp := c.undoDown, c.undoUp
	c.undoDown, c.undoUp = 0, 0
	c.lastTrialLimit = s.limit
	c.skip = s.limit // The requests that are in flight were sent under the old cap.
	if queueing {
		c.evidence = min(c.evidence+1, confirmed)
		c.cooldown = 0
	}
	c.everConfirmed = c.everConfirmed || c.evidence == confirmed
	switch {
	case queueing && s.limit == 1:
		c.coolDownAt(1, minCooldownTrials)
	case queueing && gradient > thrashGradient && undoUp > 0 && c.everConfirmed:
		c.coolDownAt(undoUp, thrashCooldown)
	case queueing: // The knee may lie between this cap and the last.
		c.stepDown(s.limit, s.limit+max(undoDown-s.limit, 0)/3)
	case undoDown > 0 && c.evidence == confirmed: // The descent has passed the knee.
		c.coolDownAt(undoDown, minCooldownTrials)
	case undoDown > 0 && c.evidence > 0: // The queue that was seen once was not real.
		c.limit, c.evidence = undoDown, 0
	case undoDown > 0: // A routine step down found no queue.
		c.coolDownAt(undoDown, min(max(2*c.cooldown, minCooldownTrials), maxCooldownTrials))
	case !s.saturated: // No work waits for a higher cap, so only a lower one can be tested.
		c.evidence = 0
		c.stepDown(s.limit, s.limit)
	case s.limit >= s.searchLimit: // If this finds no queue, the cap is left to the search.
		c.evidence = 0
		c.stepDown(s.limit, s.ceiling)
	default:
		c.evidence = max(c.evidence-1, 0)
		c.undoUp = s.limit
		c.limit = s.limit + max(int(math.Round(float64(s.limit)*(stepRatio-1))), 1)
	}
	c.previous, c.current = c.current, trial{}
	if firstTrial { // A host's quick answers come first, so this trial is biased.
		c.previous = trial{}
	}
}

// coolDownAt keeps the cap at limit for the length of so many trials.
func (c *latencyController) coolDownAt(limit, trials int) {
	c.limit, c.cooldown = limit, trials
	c.skip = trials * int(c.current.n)
}

// stepDown tries a cap below limit. If that gains nothing, or there is no lower cap, the
// cap becomes undo.
func (c *latencyController) stepDown(limit, undo int) {
	c.limit = undo
	if limit > 1 {
		c.limit = min(int(math.Round(float64(limit)/stepRatio)), limit-1)
		c.undoDown = undo
	}
}
