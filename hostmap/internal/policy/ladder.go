package policy

import (
	"math"
	"time"
)

// A ladder learns a cap from a host's refusals. Its rungs are the caps from one
// up. Those below one are gaps between starts, each a little longer than the last.
//
// Each refusal is a step down. But refusals come in runs, which go far below
// what the host can take, so only a run's first counts against the rung that
// is trusted. Getting back to that one is quick. Going above it is slow, since
// each such step risks a refusal.
type ladder struct {
	used          bool // the host has refused something
	rung, trusted int
	unit          time.Duration // what the gaps are multiples of

	falling   bool // there has been no step up since the last refusal
	refusedAt Time
	streak    int     // successes on the trusted rung or above, since then
	credit    float64 // towards the next rung above that
}

const (
	gapRatio     = 1.15 // from one rung below one to the next
	rungsToHalve = 5    // gapRatio to this power is about 2

	// A rung above the trusted one takes this many successes, which bounds the
	// share of requests that are refused. A gap has finer rungs, and fewer requests.
	successesPerSlot = 80
	successesPerGap  = 30

	// After this many rungs' worth of successes, they count double, and then ever
	// more: the host's capacity has probably grown.
	patience = 2

	// Each further refusal of a run puts off the next try by this part of a rung.
	runPenalty = 0.25
)

// limit returns the cap, which is at most ceiling.
func (d *ladder) limit(ceiling int) int {
	if !d.used {
		return ceiling
	}
	return min(max(d.rung, 1), ceiling)
}

// gap returns the least time between two starts.
func (d *ladder) gap() time.Duration {
	if !d.used || d.rung > 0 {
		return 0
	}
	return time.Duration(min(float64(d.unit)*math.Pow(gapRatio, float64(1-d.rung)), float64(maxGap)))
}

// refused takes a refusal under the cap limit, from a host whose requests take
// about latency.
func (d *ladder) refused(now Time, limit int, latency time.Duration) {
	if d.gap() == 0 {
		d.used, d.rung = true, limit
		d.unit = min(max(latency, time.Millisecond), maxGap)
	}
	switch {
	case d.gap() == maxGap:
	case d.falling && d.rung < 1:
		d.rung -= rungsToHalve
	default:
		d.rung--
	}
	if d.falling {
		d.credit -= runPenalty
	} else {
		d.trusted, d.credit = d.rung, min(d.credit, 0)
	}
	d.falling, d.refusedAt, d.streak = true, now, 0
}

// served takes the success of a request that began at started, while the ladder
// was holding work back.
func (d *ladder) served(started Time, ceiling int) {
	if !d.used || d.rung >= ceiling || started < d.refusedAt {
		return
	}
	if d.rung < d.trusted {
		// Below one, successes are too rare to climb a rung at a time.
		d.rung += max(min((d.trusted-d.rung)/2, 1-d.rung), 1)
		d.falling = false
		return
	}
	price := float64(successesPerSlot)
	if d.rung < 1 {
		price = successesPerGap
	}
	d.streak++
	calm := float64(d.streak) / (patience * price)
	d.credit += (1 + calm*calm) / price
	if d.credit >= 1 {
		d.rung++
		d.trusted, d.credit, d.falling = d.rung, 0, false
	}
}
