package policy

import "math"

// A costQuota is a quota that counts the units of WithCost. It is attached no later than the
// first request that has a cost, so it knows all such costs that are in flight.
//
// Work that was given no cost is taken to cost what recent requests did. That estimate is a
// moving average (EWMA) of how far the quota fell at each answer, with outliers clipped.
type costQuota struct {
	quota
	priced    int     // unanswered requests that were given a cost
	pricedSum float64 // the sum of those costs

	usualCost float64 // the estimate
	samples   int     // how many falls it rests on, up to costSpan
	lastFall  float64 // the last that was not zero; negative for a rise
}

const (
	// costSpan is how many answers the estimate follows. A longer span is steadier, and a
	// shorter one follows a change sooner.
	costSpan = 32

	// A fall is clipped to outlierFactor times the usual one. A larger factor would follow a
	// jump in costs sooner, but let one stray report distort the estimate more.
	outlierFactor = 4
)

// costOf returns the given cost, or an estimate if there is none. The estimate is limited
// so that it cannot block a quota which has an ample share left.
func (q *costQuota) costOf(given int) float64 {
	if given > 0 {
		return float64(given)
	}
	return max(min(q.usualCost, ampleShare*q.size), 1)
}

// unpaid returns what the unanswered requests are taken to cost together.
func (q *costQuota) unpaid() float64 {
	unpriced := q.running - q.answered - q.priced
	return q.pricedSum + max(q.usualCost, 1)*float64(unpriced)
}

func (q *costQuota) restrict(_ *Host, now Time, lane LaneState, v Verdict) Verdict {
	v.DependsOnCost = v.DependsOnCost || now < q.expires
	return q.restrictCost(now, lane, v, q.costOf(lane.Cost), q.unpaid())
}

func (q *costQuota) started(_ *Host, now Time, lane LaneState, slot *SlotRecord) {
	q.noteStart(now, lane, q.costOf(lane.Cost))
	if lane.Level == 0 && lane.Cost > 0 {
		slot.cost = lane.Cost
		q.priced++
		q.pricedSum += float64(lane.Cost)
	}
}

// settle takes a request's given cost out of what is unpaid.
func (q *costQuota) settle(slot *SlotRecord) {
	if slot.cost > 0 {
		q.priced--
		q.pricedSum = max(q.pricedSum-float64(slot.cost), 0)
	}
	if q.priced == 0 { // Rounding must not leave a debt that nothing will pay.
		q.pricedSum = 0
	}
}

func (q *costQuota) reported(h *Host, now Time, answer Report, slot *SlotRecord) {
	r := answer.costs()
	if !r.given() {
		return
	}
	// A window that has been reset since the last report does not show what was taken from it.
	showsFall := now < q.expires && (now < q.resetAt || q.rate > 0)
	if showsFall && answer.Outcome != Overloaded {
		fall := 0.0 // The cost of an overtaken answer was part of an earlier fall.
		if q.isNewer(now, slot, r) {
			fall = q.tokensAt(now) - float64(r.remaining)
		}
		q.updateEstimate(fall)
	}
	slot.reportedCosts = true
	q.settle(slot)
	q.noteAnswer(answer)
	q.noteReport(h, now, answer, slot, r, q.costOf(slot.cost), q.unpaid())
}

// updateEstimate averages in how far the quota fell at one answer. A fall that is far larger
// than both the usual one and the last is clipped, since it more likely comes from another
// client, or from a report by another backend. So is such a rise.
func (q *costQuota) updateEstimate(fall float64) {
	lastInSameDirection := q.lastFall * math.Copysign(1, fall)
	bound := outlierFactor * max(q.usualCost, lastInSameDirection, 1)
	clipped := min(max(fall, -bound), bound)
	q.samples = min(q.samples+1, costSpan)
	q.usualCost = max(q.usualCost+(clipped-q.usualCost)/float64(q.samples), 0)
	if fall != 0 {
		q.lastFall = fall
	}
}

func (q *costQuota) finished(_ *Host, now Time, lane LaneState, slot *SlotRecord) {
	if lane.Level > 0 {
		return
	}
	if !slot.reportedCosts {
		q.settle(slot)
	}
	q.noteEnd(now, lane, slot, slot.reportedCosts, q.costOf(slot.cost))
}
