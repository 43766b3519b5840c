package policy

import "math"

// A costQuota is a quota that counts the units of WithCost. It is attached by the first
// request that has a cost, so it knows all that are in flight.
//
// Work with no cost is taken to cost what recent requests did, going by how the quota fell.
type costQuota struct {
	quota
	given    int     // unanswered requests that were given a cost
	givenSum float64 // of those costs

	usual    float64 // how far the quota has fallen for each recent request
	lastFall float64 // negative for a rise
	samples  int
}

// of returns what work is taken to cost. A guess never needs more than a fair part of the quota.
func (p *costQuota) of(given int) float64 {
	if given > 0 {
		return float64(given)
	}
	return max(min(p.usual, fairPart*p.size), 1)
}

func (p *costQuota) unpaid() float64 {
	return p.givenSum + max(p.usual, 1)*float64(p.running-p.answered-p.given)
}

func (p *costQuota) restrict(_ *Host, now Time, d LaneState, v Verdict) Verdict {
	v.DependsOnCost = v.DependsOnCost || now < p.ends
	return p.admit(now, d, v, p.of(d.Cost), p.unpaid())
}

func (p *costQuota) started(_ *Host, now Time, d LaneState, m *SlotRecord) {
	p.noteStart(now, d, p.of(d.Cost))
	if d.Level == 0 && d.Cost > 0 {
		m.cost = d.Cost
		p.given, p.givenSum = p.given+1, p.givenSum+float64(d.Cost)
	}
}

// settle takes a request out of the unanswered ones.
func (p *costQuota) settle(m *SlotRecord) {
	if m.cost > 0 {
		p.given, p.givenSum = p.given-1, max(p.givenSum-float64(m.cost), 0)
	}
	if p.given == 0 { // rounding must not leave a debt that nothing will pay
		p.givenSum = 0
	}
}

func (p *costQuota) reported(h *Host, now Time, answer Report, m *SlotRecord) {
	r := answer.costs()
	if !r.given() {
		return
	}
	// A window that has been reset does not show what was taken from it.
	if answer.Outcome != Overloaded && now < p.ends && (now < p.reset || p.rate > 0) {
		fall := 0.0
		if p.supersedes(now, m, r) {
			fall = p.levelAt(now) - float64(r.remaining)
		}
		p.guessFrom(fall)
	}
	m.reportedCosts = true
	p.settle(m)
	p.noteAnswer(answer)
	p.noteReport(h, now, answer, m, r, p.of(m.cost), p.unpaid())
}

// guessFrom takes how far the quota fell at one answer. A fall that is far larger than both
// the usual one and the last is cut short, since it is more likely another job's, or a report
// from another backend. So is such a rise.
func (p *costQuota) guessFrom(fall float64) {
	const span, mostTimes = 32, 4 // how many answers the mean follows, and how far one may stand out
	most := mostTimes * max(p.usual, p.lastFall*math.Copysign(1, fall), 1)
	p.samples = min(p.samples+1, span)
	p.usual = max(p.usual+(min(max(fall, -most), most)-p.usual)/float64(p.samples), 0)
	if fall != 0 {
		p.lastFall = fall
	}
}

func (p *costQuota) finished(_ *Host, now Time, d LaneState, m *SlotRecord) {
	if d.Level > 0 {
		return
	}
	if !m.reportedCosts {
		p.settle(m)
	}
	p.noteEnd(now, d, m, m.reportedCosts, p.of(m.cost))
}
