package policy

import (
	"math"
	"slices"
)

// A pace gives each level of a host a token bucket, which begins full.
type pace struct {
	noopPolicy
	buckets []bucket // of the levels that have spent something
}

// A bucket was short of owed tokens at from, and earns one in each interval
// since. Whole numbers keep it exact.
type bucket struct {
	level int
	from  Time
	owed  int64
}

// owesAtMost returns when the bucket will be short of only so many tokens.
func (b bucket) owesAtMost(h *Host, tokens int64) Time {
	return After(b.from, times(max(b.owed-tokens, 0), h.Interval()))
}

// at returns the same bucket, with what it has earned by now paid in.
func (b bucket) at(h *Host, now Time) bucket {
	if b.owesAtMost(h, 0) <= now {
		return bucket{level: b.level, from: now}
	}
	earned := (now - b.from) / h.Interval()
	return bucket{b.level, b.from + earned*h.Interval(), b.owed - int64(earned)}
}

func (p *pace) bucket(level int) bucket {
	for _, b := range p.buckets {
		if b.level == level {
			return b
		}
	}
	return bucket{level: level}
}

// restrict has a cost above the burst wait for a full bucket.
func (p *pace) restrict(h *Host, now Time, d LaneState, v Verdict) Verdict {
	if h.Interval() == 0 {
		return v
	}
	b, burst := p.bucket(d.Level), int64(h.Burst())
	needed := min(int64(max(d.Cost, 1)), burst)
	v.waitUntil(now, Paced, b.owesAtMost(h, burst-needed))
	v.DependsOnCost = true
	v.Starts = min(v.Starts, int(max((burst-b.at(h, now).owed)/needed, 1)))
	return v
}

func (p *pace) started(h *Host, now Time, d LaneState, _ *SlotRecord) {
	b := p.bucket(d.Level).at(h, now)
	b.owed += min(int64(max(d.Cost, 1)), math.MaxInt64-b.owed)
	// Nested levels come and go, and must not slow the host down for good.
	p.buckets = slices.DeleteFunc(p.buckets, func(old bucket) bool {
		return old.level == d.Level || old.level > MaxCommonLevel && old.owesAtMost(h, 0) <= now
	})
	if h.Interval() > 0 {
		p.buckets = append(p.buckets, b)
	}
}

// Refund gives n tokens back to each level's bucket, or takes -n more.
func (h *Host) Refund(now Time, n int) {
	if h.Interval() == 0 {
		return
	}
	p := attach[pace](h)
	for level := 0; n < 0 && level <= MaxCommonLevel; level++ { // a full bucket is not stored
		if !slices.ContainsFunc(p.buckets, func(b bucket) bool { return b.level == level }) {
			p.buckets = append(p.buckets, bucket{level: level})
		}
	}
	for i, b := range p.buckets {
		b = b.at(h, now)
		b.owed = max(b.owed-max(int64(n), b.owed-math.MaxInt64), 0)
		p.buckets[i] = b
	}
}

// ruleChanged lets each bucket keep the tokens that it has earned. The token that
// it is earning, or earned last, is timed afresh, so that a new interval counts
// from the last paced start.
func (p *pace) ruleChanged(h, old *Host, now Time) {
	for i, b := range p.buckets {
		if b.owesAtMost(old, 0) <= now {
			b.from, b.owed = b.owesAtMost(old, 1), min(b.owed, 1)
		} else {
			b = b.at(old, now)
			tokens := int64(old.Burst()) - b.owed
			b.owed = max(int64(h.Burst())-max(tokens, int64(h.Burst())-math.MaxInt64), 0)
		}
		p.buckets[i] = b
	}
}

func (p *pace) nextCheck(h *Host, _ Time) (allFull Time) {
	for _, b := range p.buckets {
		allFull = max(allFull, b.owesAtMost(h, 0))
	}
	return allFull
}
