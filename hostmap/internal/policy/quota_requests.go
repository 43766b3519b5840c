package policy

import "time"

// A requestQuota is a quota in which each request costs one token.
//
// What looks like a fixed window may be a bucket whose reset says when it will be full, and
// a reset of one second may be a millisecond rounded up. To spend such a quota and wait
// would waste time, and to ignore it would draw rejections. So its last few requests are
// spread out at growing gaps, as probes. The quota allows them, and their answers show
// whether tokens have come back. A quota that the very first requests empty is waited out
// as a window, since a probe would then draw a rejection.
type requestQuota struct {
	quota
	probeSpan time.Duration // about three times the sum of the gaps: longProbeSpan, a second, or zero for no probes
	roundTrip time.Duration // how long the request of the report in force took
	lastStart Time          // of a request

	steadyReports int  // how many in a row have shown no fall in a long window; each halves the gaps
	seenRefill    bool // tokens have come back before the reset, so the window is really a bucket
}

const (
	// At most maxProbes requests of a quota are probes. More would find a faster bucket without
	// a stall, but slow more of the requests of a true window.
	maxProbes = 8

	// longProbeSpan trades how slow a bucket can be found against how long work that needs the
	// last of a true window is delayed. That is worth it only if the reset is longReset away.
	longProbeSpan, longReset = 45 * time.Second, 2 * time.Minute

	// recheckAfter is how long a window that is really a bucket is believed to be empty. A
	// shorter time would draw more rejections, and a longer one leave tokens unused.
	recheckAfter = longProbeSpan / 4
)

func (q *requestQuota) unpaid() float64 { return float64(q.running - q.answered) }

func (q *requestQuota) restrict(_ *Host, now Time, lane LaneState, v Verdict) Verdict {
	if q.probeSpan > 0 && now < min(q.resetAt, q.expires) {
		probes := float64(maxProbes)
		if q.probeSpan == longProbeSpan { // Long gaps must not slow a quota that has an ample share left.
			probes = min(max(ampleShare*q.size-1, 1), maxProbes)
		}
		left := q.tokens - q.unpaid()
		v.Starts = min(v.Starts, int(min(max(left-probes, 1), 1<<30)))
		if 0 < left && left <= probes {
			// The gap doubles when a request starts, and again when its answer shows no refill.
			// It is also long enough for an answer to come before the quota is gone.
			halvings := int(min(left+q.stated+float64(q.steadyReports), 63))
			gap := max(q.probeSpan>>halvings, time.Duration(float64(q.roundTrip)/q.stated))
			v.waitUntil(now, OutOfQuota, min(After(q.lastStart, gap), q.resetAt))
		}
	}
	return q.restrictCost(now, lane, v, 1, q.unpaid())
}

func (q *requestQuota) started(_ *Host, now Time, lane LaneState, _ *SlotRecord) {
	q.noteStart(now, lane, 1)
	if lane.Level == 0 {
		q.lastStart = now
	}
}

func (q *requestQuota) reported(h *Host, now Time, answer Report, slot *SlotRecord) {
	r := answer.requests()
	if !r.given() {
		return
	}
	before := *q
	slot.reportedRequests = true
	q.noteAnswer(answer)
	adopted := q.noteReport(h, now, answer, slot, r, 1, q.unpaid())
	if r.refill <= 0 { // A window of requests says exactly what fits, so it needs no reserve.
		q.reserve, q.lastRejected = 0, false
	}
	if !adopted {
		return
	}
	q.probeSpan, q.steadyReports = 0, 0
	q.lastStart = max(q.lastStart, slot.start)
	if slot.seq != 0 { // Otherwise it started while the host was plain, and was not timed.
		q.roundTrip = now - slot.start
	}
	switch {
	case r.refill > 0: // A stated bucket needs no probes.
	case r.reset >= longReset:
		q.probeSpan = longProbeSpan
		q.detectRefill(now, &before, answer.Outcome)
	case r.reset == time.Second:
		// While such a quota only falls, its second is timed from its first report.
		if before.probeSpan == time.Second && now < before.resetAt && q.stated < before.stated {
			q.resetAt = before.resetAt
		}
		q.probeSpan = time.Second
		// How much comes back is not known, so the reset is taken to bring only one more token.
		q.size, q.expires = q.tokens+1, After(q.resetAt, time.Second)
	}
}

// detectRefill compares a report that has a long reset with the one before it. Once a window
// has shown itself to be a bucket, it is not believed when it is empty: one probe soon checks it.
func (q *requestQuota) detectRefill(now Time, before *requestQuota, outcome Outcome) {
	switch {
	case outcome == Overloaded || now >= before.expires:
		q.seenRefill = false
	case now < before.resetAt && q.stated >= before.stated && q.stated > 0:
		q.steadyReports, q.seenRefill = before.steadyReports+1, true
	case q.seenRefill && q.stated == 0:
		q.size, q.resetAt = 1, After(now, recheckAfter)
	}
}

func (q *requestQuota) finished(_ *Host, now Time, lane LaneState, slot *SlotRecord) {
	if lane.Level == 0 {
		q.noteEnd(now, lane, slot, slot.reportedRequests, 1)
	}
}

// FleetPause returns how long a fleet must leave a host alone after this feedback, if it may
// have so many other requests open there. Each process takes what remains of a window to be
// its own, so all must stop while there is still enough for those requests.
func (f Feedback) FleetPause(others int) time.Duration {
	r := f.requests()
	switch {
	case !r.given() || r.refill > 0:
		return 0
	case r.remaining <= others:
		return r.reset
	case others > 0 && r.reset >= longReset && r.remaining <= 2*others+1:
		// One more round of requests fits. After this wait, it shows whether the window is a bucket.
		return longProbeSpan
	}
	return 0
}

// QuotaTrustedFor returns the longest that work should wait for the host's quota of requests
// before a probe checks it, or Never if the stated reset can be believed.
func (h *Host) QuotaTrustedFor() time.Duration {
	if attach[requestQuota](h).seenRefill {
		return recheckAfter
	}
	return Never
}
