package learn

import "time"

// A search finds the highest setting at which a host does not reject requests. A failure
// that passes the noise filter is treated much like a rejection.
//
// It is a form of AIMD (additive increase, multiplicative decrease): it goes up one step
// after many successes, and down at each rejection. Unlike in TCP, the cap is not halved.
// Each rejection takes off one slot, so the fall is in proportion to the share of
// requests that are rejected, and the steps of a gap are ratios in both directions.
//
// Rejections come in runs, which push the setting far below what the host can take. So
// the search also keeps a trusted setting, much like TCP's slow-start threshold, and as a
// rule only the first rejection of a run lowers that. Getting back to it is quick. Going
// above it is slow, since each such step risks a rejection. After a step up has failed,
// the next one tries the other kind of setting, so the kind that suits the host wins.
type search struct {
	active  bool // false until the first rejection; until then the search limits nothing
	setting      // the one in force
	trusted int  // n of the trusted setting, which is of the same kind
	yielded int  // how many slots below the trusted cap the last run's first rejection went

	baseLatency time.Duration // the latency from which gaps are computed
	gapLimit    time.Duration // no gap is longer than this

	provenLoad   float64 // the load of the setting from which it last went above the trusted one
	switched     bool    // that step changed the kind of setting
	beforeSwitch setting // where to go back to if the switch draws a rejection
	switchNext   bool    // the next such step should change the kind

	falling       bool          // there has been no step up since the last rejection
	runLength     int           // the rejections in this run, not counting its first
	runBegan      time.Duration // the time of its first
	lastRejection time.Duration
	successes     int     // those that have earned credit since the last rejection
	credit        float64 // progress towards the next slow step up, which is taken at 1
}

const (
	// Once the setting is below a cap of one, each further rejection of a run takes
	// runSteps off it, which makes the gap half as long again. It takes runTrustedSteps
	// off the trusted setting, which makes that gap a third longer. Larger steps would
	// end a run sooner, but overshoot further.
	runSteps, runTrustedSteps = 3, 2

	// Only so many further rejections of a run lower the trusted gap. A longer run means
	// that the host is failing. More would find a long gap sooner, but make the recovery
	// from an outage slower.
	maxInformativeRun = 4

	// Each further rejection of a run also puts off the next step up by this part of a step,
	// and by at most maxRunPenalty steps. A host with fixed windows rejects in long runs, and
	// would otherwise be pushed into each of them. More would find spare capacity later.
	runPenalty, maxRunPenalty = 0.25, 8

	// A run may be no more than a stretch of bad URLs. So rejections take the gap past
	// shortGap only as far as the run's duration divided by runDurationDivisor, or twice
	// the trusted gap, and failures do not widen it past shortGap at all. Longer gaps
	// would draw fewer rejections from a strict host, but waste more time on bad URLs.
	shortGap, runDurationDivisor = time.Second, 16

	// A step above the trusted setting takes this many successes. More would lower the
	// share of requests that are rejected, but find spare capacity later. A gap takes
	// fewer, since its steps are finer and its requests rarer.
	successesPerSlot = 80
	successesPerGap  = 40

	// After this many steps' worth of successes with no rejection, each counts double,
	// and then ever more, because the host's capacity has probably grown. A smaller
	// number would use that growth sooner, but draw more rejections where there is none.
	accelerateAfter = 2

	// A run's first rejection also yields one slot in yieldOneIn, up to maxYielded, and
	// these come back at a lower price. Without that, a client that had filled the host
	// would never leave room for another. To yield more would cost a lone client throughput.
	yieldOneIn, maxYielded = 6, 3
)

// limit returns the search's cap, which is at most ceiling.
func (s *search) limit(ceiling int) int {
	if !s.active {
		return ceiling
	}
	return min(s.setting.limit(), ceiling)
}

// gap returns the least time between two starts.
func (s *search) gap() time.Duration { return min(s.setting.gap(s.baseLatency), s.gapLimit) }

func (s *search) trustedSetting() setting { return setting{s.trusted, s.paced} }

// moveTo puts a setting in force, and trusts it.
func (s *search) moveTo(to setting) {
	s.setting, s.trusted = to, to.n
	s.yielded, s.switched = 0, false
}

// calibrate activates the search, and has it go on from the given cap and latency. It
// does nothing while a gap is in force or a switch may be undone, since those settings
// are relative to the earlier latency.
func (s *search) calibrate(limit int, latency time.Duration) {
	if s.active && (s.hasGap() || s.switched) {
		return
	}
	s.active, s.n = true, limit
	s.baseLatency = min(max(latency, time.Millisecond), maxGap)
}

// decrease steps down after a rejection or a failure. weak says that this is poor
// evidence of overload, which does not justify a long gap. It reports false if no lower
// setting is allowed.
func (s *search) decrease(now time.Duration, weak bool) (stepped bool) {
	trustedGap := s.trustedSetting().gap(s.baseLatency)
	allowedGap := shortGap
	if weak {
		s.gapLimit = max(min(trustedGap, s.gapLimit), shortGap)
	} else {
		s.gapLimit = maxGap
		allowedGap = min(max(shortGap, 2*trustedGap, (now-s.runBegan)/runDurationDivisor), maxGap)
	}
	stepped = s.n > 1 || s.gap() < allowedGap
	switch {
	case !stepped:
	case s.falling:
		s.continueRun()
	default:
		s.beginRun(now)
	}
	s.falling, s.lastRejection, s.successes = true, now, 0
	return stepped
}

// beginRun handles the first rejection of a run, which undoes a switch of kind, or else
// takes one step down.
func (s *search) beginRun(now time.Duration) {
	s.runBegan, s.runLength, s.credit = now, 0, 0
	s.switchNext = !s.switched
	if s.switched {
		s.moveTo(s.beforeSwitch)
	} else {
		s.moveTo(setting{s.n - 1, s.paced})
	}
	if !s.hasGap() {
		s.yielded = min(s.n/yieldOneIn, maxYielded)
		s.n -= s.yielded
	}
}

// continueRun handles each further rejection of a run.
func (s *search) continueRun() {
	s.runLength++
	s.credit = max(s.credit-runPenalty, -maxRunPenalty)
	if s.n > 0 {
		s.n--
		return
	}
	s.n -= runSteps
	if s.trusted < 1 && s.runLength <= maxInformativeRun {
		s.trusted -= runTrustedSteps
	}
}

// succeeded may step up after the success of a request that began at start. Call it only
// while the search's own setting delays work, or the success proves nothing about it.
func (s *search) succeeded(start time.Duration, ceiling int, latency time.Duration) {
	if !s.active || !s.paced && s.n >= ceiling {
		return
	}
	switch {
	case start < s.lastRejection: // The request is too old to show that the run has ended.
		s.earnCredit()
		return
	case s.n < 1 && s.trusted >= 1:
		s.n, s.yielded = 1, 0
	case s.n < 1 && s.n < s.trusted: // Under a long gap, successes are too rare for single steps.
		s.n += (s.trusted - s.n + 1) / 2
	case s.n < s.trusted-s.yielded:
		s.n++
	default:
		s.earnCredit()
		if s.credit < 1 {
			return
		}
		s.increase(ceiling, latency)
	}
	s.falling = false
}

// increase spends the credit on one step up. That takes back a yielded slot, if there is
// one, and otherwise tries a new setting.
func (s *search) increase(ceiling int, latency time.Duration) {
	from := s.setting
	s.credit = 0
	if from.n < s.trusted {
		s.n++
		return
	}
	switching := from.n >= 0 && s.switchNext || from.load() >= float64(ceiling)
	next := from
	if switching {
		s.calibrate(s.n, latency)
		next = from.otherKind()
	}
	next.n++
	s.moveTo(next)
	s.provenLoad = from.load()
	s.switched, s.beforeSwitch, s.switchNext = switching, from, false
}

// earnCredit counts one success towards the next slow step up.
func (s *search) earnCredit() {
	s.successes++
	price := float64(successesPerSlot)
	if s.hasGap() {
		// The price grows with the load, or the faster of two clients would also gain faster.
		price = successesPerGap * min(max(s.load(), 1), 2)
	}
	acceleration := float64(s.successes) / (accelerateAfter * min(price, successesPerSlot))
	if !s.hasGap() && s.n < s.trusted { // A yielded slot is cheaper than a new one.
		price /= float64(max(s.yielded, 1) + 1)
	}
	s.credit += (1 + acceleration*acceleration) / price
}
