package policy

import (
	"time"
)

// A ladder learns from a host's rejections and failures how hard to drive it.
//
// Each rejection is a step down. But rejections come in runs, which go far below
// what the host can take, so only a run's first counts against the rung that
// is trusted. Getting back to that one is quick. Going above it is slow, since
// each such step risks a rejection. After a step up has failed, the next is taken
// on a rung of the other kind, so the kind that suits the host wins.
type ladder struct {
	used    bool // the host has rejected something
	rung         // the one in force
	trusted int
	dip     int           // how far below that a run's first rejection stepped
	unit    time.Duration // what the gaps are made from
	longest time.Duration // of the gaps

	passed  float64 // the load from which it last stepped up
	crossed bool    // the last step up changed the kind, from this rung:
	before  rung
	cross   bool // the next should

	falling              bool // there has been no step up since the last rejection
	run                  int  // its further rejections so far
	runBegan, rejectedAt Time
	streak               int     // successes on the trusted rung or above, since then
	credit               float64 // towards the next rung above that
}

const (
	// Within a run, each rejection makes the gap half as long again, and the trusted
	// gap a third longer.
	runRungs, runTrustedRungs = 3, 2

	// A run may be a stretch of bad URLs. So it takes the gap past shortGap only as
	// far as this part of its own length. Mere failures never do.
	shortGap, runPart = time.Second, 16

	// A rung above the trusted one takes this many successes, which bounds the
	// share of requests that are rejected. A gap has finer rungs, and fewer requests.
	successesPerSlot = 80
	successesPerGap  = 40

	// After this many rungs' worth of successes, they count double, and then ever
	// more: the host's capacity has probably grown.
	patience = 2

	// A run's first rejection also gives up one in so many slots, which come back at a
	// lower price. Without that, a client that had filled the host would never leave
	// room for another.
	yieldOneIn, mostYielded = 6, 3

	// A longer run means that the host is failing, and says no more about the right gap.
	longestTellingRun = 4
)

// limit returns the cap, which is at most ceiling.
func (d *ladder) limit(ceiling int) int {
	if !d.used {
		return ceiling
	}
	return min(d.rung.limit(), ceiling)
}

// gap returns the least time between two starts.
func (d *ladder) gap() time.Duration { return min(d.rung.gap(d.unit), d.longest) }

func (d *ladder) trustedRung() rung { return rung{d.trusted, d.paced} }

// moveTo trusts r, and makes it the rung in force.
func (d *ladder) moveTo(r rung) { d.rung, d.trusted, d.dip, d.crossed = r, r.n, 0, false }

// measure takes the cap in force and a request's time, unless a gap rests on older ones.
func (d *ladder) measure(limit int, latency time.Duration) {
	if !d.used || !d.hasGap() && !d.crossed {
		d.used, d.n, d.unit = true, limit, min(max(latency, time.Millisecond), maxGap)
	}
}

// rejected takes a rejection, or a mere failure. It reports false if there is no
// lower rung to go to.
func (d *ladder) rejected(now Time, mere bool) (stepped bool) {
	most := shortGap
	if mere {
		d.longest = max(min(d.trustedRung().gap(d.unit), d.longest), shortGap)
	} else {
		d.longest = maxGap
		most = min(max(most, 2*d.trustedRung().gap(d.unit), (now-d.runBegan)/runPart), maxGap)
	}
	stepped = d.n > 1 || d.gap() < most
	switch {
	case !stepped:
	case d.falling:
		d.fallOn()
	default:
		d.beginFall()
		d.runBegan = now
	}
	d.falling, d.rejectedAt, d.streak = true, now, 0
	return stepped
}

// beginFall takes the first rejection of a run.
func (d *ladder) beginFall() {
	d.credit, d.run, d.cross = 0, 0, !d.crossed
	if d.crossed {
		d.moveTo(d.before)
	} else {
		d.moveTo(rung{d.n - 1, d.paced})
	}
	if !d.hasGap() {
		d.dip = min(d.n/yieldOneIn, mostYielded)
		d.n -= d.dip
	}
}

// fallOn takes each further rejection of a run.
func (d *ladder) fallOn() {
	d.run++
	if d.n > 0 {
		d.n--
		return
	}
	d.n -= runRungs
	if d.trusted < 1 && d.run <= longestTellingRun {
		d.trusted -= runTrustedRungs
	}
}

// served takes the success of a request that began at started, while the ladder
// was holding work back.
func (d *ladder) served(started Time, ceiling int, latency time.Duration) {
	if !d.used || !d.paced && d.n >= ceiling {
		return
	}
	switch {
	case started < d.rejectedAt: // the fall may not be over
		d.earn()
		return
	case d.n < 1 && d.trusted >= 1:
		d.n, d.dip = 1, 0
	case d.n < 1 && d.n < d.trusted: // successes are too rare to climb a rung at a time
		d.n += (d.trusted - d.n + 1) / 2
	case d.n < d.trusted-d.dip:
		d.n++
	case d.earn():
		d.climb(ceiling, latency)
	default:
		return
	}
	d.falling = false
}

// climb takes a step that has been paid for.
func (d *ladder) climb(ceiling int, latency time.Duration) {
	from := d.rung
	d.credit = 0
	if from.n < d.trusted {
		d.n++
		return
	}
	crossing := from.n >= 0 && d.cross || from.load() >= float64(ceiling)
	next := from
	if crossing {
		d.measure(d.n, latency)
		next = from.twin()
	}
	next.n++
	d.moveTo(next)
	d.passed, d.crossed, d.before, d.cross = from.load(), crossing, from, false
}

// earn counts a success towards the next rung, and reports whether that is paid for.
func (d *ladder) earn() bool {
	d.streak++
	price := float64(successesPerSlot)
	if d.hasGap() {
		price = successesPerGap * min(max(d.load(), 1), 2) // or the faster of two clients would gain faster
	}
	calm := float64(d.streak) / (patience * min(price, successesPerSlot))
	if !d.hasGap() && d.n < d.trusted { // a slot that was given up to leave room
		price /= float64(max(d.dip, 1) + 1)
	}
	d.credit += (1 + calm*calm) / price
	return d.credit >= 1
}
