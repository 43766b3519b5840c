package policy

import (
	"cmp"
	"time"
)

// A learner finds a host's cap. Two controllers each name one, and the lower
// holds: a ladder goes by the host's rejections and failures, and a probe by its latency.
// A scout takes back a rise whose requests are long overdue.
type learner struct {
	noopPolicy
	memory
	lastStart byLevel[Time]
	lessons
}

type lessons struct {
	ladder   ladder
	noise    noise
	probe    probe
	scout    scout
	latency  mean // of the requests that were served
	peak     int  // the most that have run on one level
	excused  int  // further timeouts in a row that are not to lower the cap
	servedAt Time // the last success
}

// hangsExcused is how many rounds of timeouts pass before a lower cap is tried again.
const hangsExcused = 8

// ceiling returns the most that a learned cap may be.
func (h *Host) ceiling() int {
	return min(cmp.Or(h.rule.Limit, h.settings.MaxPerHost), h.settings.Global)
}

// caps returns the cap of a new host, the highest that the ladder allows, and
// the one in force.
func (c *learner) caps(h *Host) (first, top, limit int) {
	first = min(cmp.Or(h.rule.Limit, h.settings.PerHost), h.ceiling())
	top = c.ladder.limit(h.ceiling())
	limit = min(cmp.Or(c.probe.limit, first), top)
	if c.scout.left > 0 {
		limit = min(limit, max(c.scout.back, first))
	}
	return first, top, limit
}

func (c *learner) restrict(h *Host, now Time, d LaneState, v Verdict) Verdict {
	if c.lapsed(now) {
		c = &learner{}
	}
	_, _, limit := c.caps(h)
	v.Limit = min(v.Limit, limit)
	gap := c.ladder.gap()
	if gap > 0 {
		v.Interval = max(v.Interval, gap)
		v.waitUntil(now, Paced, After(*c.lastStart.at(d.Level), gap))
	}
	return v
}

func (c *learner) started(h *Host, now Time, d LaneState, m *SlotRecord) {
	if c.lapsed(now) {
		c.lessons = lessons{}
	}
	c.start(now)
	if d.Level == 0 {
		_, _, limit := c.caps(h)
		// A host with unequal times or stray failures has overdue requests under any cap.
		steady := c.noise.odds < leastOdds && (c.probe.before.n == 0 || c.probe.before.variance() < unequal)
		c.scout.started(m, limit, c.latency.value, steady)
	}
	c.peak = max(c.peak, d.Running)
	*c.lastStart.at(d.Level) = now
}

func (c *learner) reported(h *Host, now Time, r Report, m *SlotRecord) {
	c.scout.ended(m)
	m.served, m.crowd = r.Outcome == Served && !r.Failed, r.LoadWithQueue
	if r.Outcome == Overloaded || r.Outcome == Unreachable || r.Outcome == Served && r.Failed {
		c.failed(h, now, r.Outcome, m)
	}
}

// finished is where a success counts: until then, its body may stall or fail.
func (c *learner) finished(h *Host, now Time, _ LaneState, m *SlotRecord) {
	c.finish(now)
	c.scout.ended(m)
	switch {
	case !m.served:
	case m.Failed:
		c.failed(h, now, Served, m)
	default:
		c.served(h, now, m)
	}
}

// failed takes a rejection, or a mere failure, which may have nothing to do with load.
func (c *learner) failed(h *Host, now Time, outcome Outcome, m *SlotRecord) {
	mere := outcome != Overloaded
	if mere && now-m.at > c.latency.value && c.latency.n > 0 { // a timeout is a latency too
		c.measure(h, now, m)
	}
	alone := m.load <= 1 && m.crowd == 0 && c.ladder.gap() == 0
	// A host that serves nothing is for GiveUpAfter to deal with, and its tries need room.
	dead := outcome == Unreachable && h.settings.GiveUpAfter > 0 && c.noise.inRun
	if mere && alone || dead || c.noise.excuses() {
		return
	}
	first, _, limit := c.caps(h)
	timedOut := mere && now-m.at > shortGap
	switch {
	case timedOut && c.excused > 0:
		c.excused--
		return
	case timedOut && m.load == 1 && limit == 1 && c.ladder.falling:
		// It ran alone, so these are URLs that hang, and one at a time would take long.
		// Or the host is still busy with the others, so the cap falls again later.
		c.excused = hangsExcused * first
		c.ladder.moveTo(rung{n: first})
		return
	}
	// A cap far above any load would take as many rejections to have an effect.
	c.ladder.measure(min(limit, 2*c.peak+4), cmp.Or(c.latency.value, now-m.at))
	from := c.ladder.rung
	// The rejections of a host that serves nothing say no more of its capacity than failures.
	stepped := c.ladder.rejected(now, mere || c.latency.n == 0 || now-c.servedAt > 2*maxGap)
	c.noise.noteFall(&c.ladder, from, !stepped)
}

func (c *learner) served(h *Host, now Time, m *SlotRecord) {
	first, top, limit := c.caps(h)
	c.excused, c.servedAt = 0, now
	c.latency.add(now - m.at)
	c.noise.noteSuccess(&c.ladder)
	if c.scout.served(now, c.latency.value) && c.ladder.used && top > max(c.scout.back, first) {
		c.ladder.moveTo(rung{n: max(c.scout.back, first)}) // or it would return to the same cap at once
	}
	if c.scout.holds(limit) {
		return
	}
	c.measure(h, now, m)
	if c.heldBack(limit, m) && limit == top {
		c.ladder.served(m.at, h.ceiling(), c.latency.value)
	}
}

// heldBack counts a gap, which also holds back a lone caller, who is never waiting
// when it reports.
func (c *learner) heldBack(limit int, m *SlotRecord) bool {
	return m.crowd >= limit || c.ladder.gap() > 0
}

// measure gives the probe a latency, unless traffic is too light for it to say
// anything about the cap.
func (c *learner) measure(h *Host, now Time, m *SlotRecord) {
	first, top, limit := c.caps(h)
	b := bounds{limit: limit, top: top, ceiling: h.ceiling(), heldBack: c.heldBack(limit, m)}
	if b.heldBack || limit > first && 2*m.load > limit {
		c.probe.served(max(now-m.at, time.Microsecond), m.load, b)
	}
}

// ruleChanged starts afresh under a new Limit, which has to act at once.
func (c *learner) ruleChanged(h, old *Host, _ Time) {
	if h.rule.Limit != old.rule.Limit {
		c.lessons = lessons{}
	}
}

// nextCheck does not keep a host about which nothing was learned.
func (c *learner) nextCheck(*Host, Time) Time {
	if !c.ladder.used && c.probe.limit == 0 {
		return 0
	}
	return c.ends()
}
