package learn

// A noiseFilter tells the errors that a host has at any load from those that our load
// causes, and keeps the first kind from the search. It treats rejections and failures
// alike. Each error begins a run, unless it directly follows one that was let through.
//
// It finds the noise by experiment. If load were the cause, errors would end once the
// search had come down to what the host was serving. So when the search has fallen well
// below that, the filter switches it from a cap to a gap between starts (a paced setting),
// in case bunched starts are the cause. When it has fallen as far again, the errors are
// noise. The search then goes back to where it began, and the rate of errors in that last
// phase is the estimate of the noise.
//
// From then on the filter works like a leaky bucket. Each run adds one to it, each success
// drains a little, and only the runs that overflow it reach the search.
type noiseFilter struct {
	odds    float64 // the estimate, in runs for each success; zero if no noise is known
	maxOdds float64 // the estimate may drift up to this, but no further
	excess  float64 // the runs that successes have not yet drained
	inRun   bool    // the last answer was an error that the filter let through

	fallBegan setting // where the search was before the experiment
	phase     int     // how far the experiment has come
	tally     tally   // of the present phase
}

// The phases of the experiment.
const (
	notFalling = iota
	firstFall
	pacedFall
)

// A tally counts the answers in one phase of the experiment.
type tally struct {
	successes, errors, runs float64
	load                    float64 // the sum of the search's load at each success
}

const (
	// A phase ends when the trusted load is down to wellBelow of the load that the host
	// was serving, and there have been minRuns runs. To ask for more would mistake
	// overload for noise less often, but slow a noisy host for longer.
	wellBelow, minRuns = 0.75, 3

	// Errors are rare if there are more than this many successes for each run. Rare errors
	// lower the search by an extra step, which ends the experiment sooner, but costs
	// throughput if load was their cause after all.
	rareRunSuccesses = 20

	// Each success drains drainFactor times the estimated odds, and the bucket overflows
	// above about maxExcess runs. Larger values would ride out more chance clusters of
	// errors, but react later to true overload.
	drainFactor, maxExcess = 2.5, 4

	// Each overflow multiplies the estimate by noiseDecay. A smaller factor would share a
	// host with other clients sooner, but lose a true estimate to chance more often.
	noiseDecay = 0.8

	// The estimate is a moving average over successSpan successes, or over errorSpan runs
	// if that is shorter. Longer spans are steadier, but notice later that noise has ended.
	successSpan, errorSpan = 500, 10

	// The estimate may grow to maxOddsGrowth times what was measured. More would forgive
	// a measurement that was low by chance, but let overload creep in as noise.
	maxOddsGrowth = 1.5

	// An estimate below minOdds counts as no noise, and more than outageOdds errors for
	// each success count as an outage. A wider range would filter for more hosts, but
	// ignore more errors that matter.
	minOdds, outageOdds = 0.002, 3
)

// noteSuccess records a success under the search's present setting.
func (f *noiseFilter) noteSuccess(s *search) {
	drained := min(f.excess, drainFactor*f.odds)
	f.excess -= drained
	f.inRun = false
	weight := max(1.0/successSpan, f.odds/errorSpan)
	f.odds = min(f.odds+(drained-f.odds)*weight, f.maxOdds)

	f.tally.successes++
	f.tally.load += s.load()
	if s.trustedSetting().load() > f.fallBegan.load() {
		f.phase = notFalling
	}
}

// absorb records an error, and reports whether it is within the noise.
func (f *noiseFilter) absorb() bool {
	f.tally.errors++
	if f.inRun {
		return false
	}
	f.tally.runs++
	f.excess++
	capacity := maxExcess * (1 + 3*f.odds) // A noisier host has larger chance clusters.
	if f.odds >= minOdds && f.excess <= capacity {
		return true
	}
	f.excess, f.inRun = 0, true
	// Another client's load looks like noise too. Unless the estimate shrinks here, two
	// clients push each other ever harder.
	f.odds *= noiseDecay
	return false
}

// noteFall advances the experiment after an error has reached the search, and may move
// the search. from is the setting before that error, and atBottom says that the search
// could go no lower.
func (f *noiseFilter) noteFall(s *search, from setting, atBottom bool) {
	t := &f.tally
	// Rare errors would take the search up and down for ever. So one that comes at a load
	// which has already proved good counts double, to bring on a clear fall.
	rare := t.runs*rareRunSuccesses < t.successes
	atTrustedGap := s.paced && s.n == s.trusted
	if f.phase != notFalling && atTrustedGap && from.load() <= s.provenLoad && rare {
		s.moveTo(setting{s.n - 1, true})
	}
	switch {
	case f.phase == notFalling:
		f.fallBegan = from
	case t.runs < minRuns || t.errors > outageOdds*t.successes:
		return
	case !atBottom && s.trustedSetting().load() > wellBelow*t.load/(t.successes+t.errors):
		return
	case f.phase == firstFall && !s.paced:
		s.moveTo(s.trustedSetting().otherKind())
	case f.phase == pacedFall:
		s.moveTo(f.fallBegan)
		odds := t.runs / t.successes
		*f = noiseFilter{odds: odds, maxOdds: maxOddsGrowth * odds}
		return
	}
	f.phase++
	f.tally = tally{}
}
