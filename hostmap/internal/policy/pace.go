package policy

import (
	"math"
	"slices"
)

// A pace is a token bucket for each level of a host. A bucket begins full, with Burst tokens,
// and earns one in each Interval. A start takes as many tokens as its cost, and at least one.
// A cost above Burst waits for a full bucket, and then leaves it in debt.
type pace struct {
	noopPolicy
	buckets []bucket // a level that has none here has a full bucket
}

// A bucket is stored as its deficit, which is how many tokens it was short of being full at
// the time asOf. Whole numbers keep it exact, so no error builds up over many starts.
type bucket struct {
	level   int
	asOf    Time
	deficit int64
}

// deficitFallsTo returns when the bucket will be short of at most so many tokens.
func (b bucket) deficitFallsTo(h *Host, tokens int64) Time {
	return After(b.asOf, times(max(b.deficit-tokens, 0), h.Interval()))
}

// advance returns the bucket with the whole tokens added that it has earned by now.
func (b bucket) advance(h *Host, now Time) bucket {
	if b.deficitFallsTo(h, 0) <= now {
		return bucket{level: b.level, asOf: now}
	}
	earned := (now - b.asOf) / h.Interval()
	return bucket{b.level, b.asOf + earned*h.Interval(), b.deficit - int64(earned)}
}

// bucket returns a copy of a level's bucket.
func (p *pace) bucket(level int) bucket {
	for _, b := range p.buckets {
		if b.level == level {
			return b
		}
	}
	return bucket{level: level}
}

func (p *pace) restrict(h *Host, now Time, lane LaneState, v Verdict) Verdict {
	if h.Interval() == 0 {
		return v
	}
	b, burst := p.bucket(lane.Level), int64(h.Burst())
	needed := min(int64(max(lane.Cost, 1)), burst)
	v.waitUntil(now, Paced, b.deficitFallsTo(h, burst-needed))
	v.DependsOnCost = true
	v.Starts = min(v.Starts, int(max((burst-b.advance(h, now).deficit)/needed, 1)))
	return v
}

func (p *pace) started(h *Host, now Time, lane LaneState, _ *SlotRecord) {
	b := p.bucket(lane.Level).advance(h, now)
	b.deficit += min(int64(max(lane.Cost, 1)), math.MaxInt64-b.deficit)
	// Deeply nested levels come and go, so their full buckets are dropped to keep the list short.
	p.buckets = slices.DeleteFunc(p.buckets, func(old bucket) bool {
		return old.level == lane.Level || old.level > MaxCommonLevel && old.deficitFallsTo(h, 0) <= now
	})
	if h.Interval() > 0 {
		p.buckets = append(p.buckets, b)
	}
}

// Refund gives n tokens back to each level's bucket. A negative n takes tokens away.
func (h *Host) Refund(now Time, n int) {
	if h.Interval() == 0 {
		return
	}
	p := attach[pace](h)
	// A full bucket may not be stored, and has to be before tokens can be taken from it.
	for level := 0; n < 0 && level <= MaxCommonLevel; level++ {
		if !slices.ContainsFunc(p.buckets, func(b bucket) bool { return b.level == level }) {
			p.buckets = append(p.buckets, bucket{level: level})
		}
	}
	for i, b := range p.buckets {
		b = b.advance(h, now)
		b.deficit = subtractClamped(b.deficit, int64(n))
		p.buckets[i] = b
	}
}

// subtractClamped returns a-b, kept between zero and the largest int64. a must not be negative.
func subtractClamped(a, b int64) int64 { return max(a-max(b, a-math.MaxInt64), 0) }

// ruleChanged lets each bucket keep the tokens that it has earned. The token that
// it is earning, or earned last, is timed afresh, so that a new interval counts
// from the last paced start.
func (p *pace) ruleChanged(h, old *Host, now Time) {
	for i, b := range p.buckets {
		if b.deficitFallsTo(old, 0) <= now {
			b.asOf, b.deficit = b.deficitFallsTo(old, 1), min(b.deficit, 1)
		} else {
			b = b.advance(old, now)
			tokens := int64(old.Burst()) - b.deficit
			b.deficit = subtractClamped(int64(h.Burst()), tokens)
		}
		p.buckets[i] = b
	}
}

// nextCheck keeps the host until all its buckets are full, as those of a new host are.
func (p *pace) nextCheck(h *Host, _ Time) (allFull Time) {
	for _, b := range p.buckets {
		allFull = max(allFull, b.deficitFallsTo(h, 0))
	}
	return allFull
}
