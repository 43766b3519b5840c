package policy

import (
	"math"
	"time"
)

// A quotaReport is what one response says about a quota.
type quotaReport struct {
	remaining int
	refill    int           // how much is earned back steadily before the reset; zero for a window
	reset     time.Duration // how long until the quota is full again
}

// given reports whether the response stated this quota at all.
func (r quotaReport) given() bool { return r.reset > 0 && r.remaining >= 0 }

// A quota is our copy of a server's rate limit, which is a token bucket or a fixed window.
// A window is treated as a bucket that earns nothing until its reset, and then everything.
// Each report corrects the copy. requestQuota and costQuota build on this type, and differ
// mainly in what a request costs.
//
// The copy errs on the safe side. A report is timed from when it arrives, although the
// server wrote it earlier, and each unanswered request is taken to be unpaid, that is, not
// yet charged by the server. So a bucket is never quite emptied, which delays a burst
// once and costs no rate.
type quota struct {
	noopPolicy
	tokens  float64 // what was left at asOf
	asOf    Time
	size    float64 // the tokens in a full quota
	rate    float64 // tokens earned in a nanosecond; zero for a window
	resetAt Time    // when the quota will be full
	expires Time    // when the quota is forgotten

	stated    float64 // the tokens that were left according to the report in force
	reportSeq uint32  // the host's count of starts when that report came

	// fullAt is when a bucket will have earned back every start so far, like the theoretical
	// arrival time of GCRA. A bucket that refills within a round trip would overflow while we
	// waited for answers, so work may start by this account too. It goes by slowestRate, the
	// lowest that was stated, since rounding overstates a rate.
	fullAt      Time
	slowestRate float64

	// reserve is left unspent. It grows when the host rejects a request that seemed
	// to fit, as it does if others use the quota too, or if costs are guessed.
	reserve      float64
	lastRejected bool // the last report came with such a rejection
	ignoreRefill bool // a promised refill did not come, so the quota is really a window

	running  int // the host's running requests
	answered int // those of them that have brought a report

	// unreported is the requests that were unanswered at the last report, plus the tasks that
	// have started since. Tasks report nothing, so this stands in for their requests.
	unreported int
}

const (
	// keepAfterReset is how long a quota is remembered once it is full again. Until a report
	// says more, the new quota is taken to be as large as the last. A longer time would guard
	// more bursts after a lull, but keep hosts in memory and trust a size that may be stale.
	keepAfterReset = 30 * time.Second

	// While a report shows ampleShare of a quota left, no guess of ours may block the host.
	// A smaller share would draw more rejections, and a larger one leave more quota unused.
	ampleShare = 1.0 / 12

	// Each report multiplies the reserve by reserveDecay, which halves it in about 140. A
	// rejection doubles it, so about one request in 140 is rejected. A slower decay would
	// draw fewer rejections, but leave quota unused for longer.
	reserveDecay = 0.995

	// The reserve is at most maxReserveShare of the quota. More would leave more room for
	// the quota's other users, at the cost of our own bursts.
	maxReserveShare = 0.25
)

// tokensAt returns how many tokens are left at now, before what is unpaid is deducted.
func (q *quota) tokensAt(now Time) float64 {
	if q.rate == 0 && now >= q.resetAt {
		return q.size
	}
	return min(q.tokens+q.rate*float64(now-q.asOf), q.size)
}

// availableAt returns when there will be at least n tokens. n must be at most the size.
func (q *quota) availableAt(n float64) Time {
	switch {
	case n <= q.tokens:
		return 0
	case q.rate == 0:
		return q.resetAt
	}
	return After(q.asOf, timeToEarn(n-q.tokens, q.rate))
}

// timeToEarn returns how long n tokens take to earn, limited so that it cannot overflow.
func timeToEarn(n, rate float64) time.Duration {
	return time.Duration(min(math.Ceil(n/rate), float64(Never/2)))
}

// restrictCost delays work of this cost until it fits beside what is unpaid. A cost
// that could never fit waits for a full quota.
func (q *quota) restrictCost(now Time, lane LaneState, v Verdict, cost, unpaid float64) Verdict {
	if now >= q.expires {
		return v
	}
	needed := min(cost+q.reserve, q.size)
	if lane.Level > 0 { // A task pays nothing itself, but is likely to send a request.
		unpaid = min(cost*float64(min(lane.Running, q.unreported)), q.size-needed)
	}
	fitsAt := Never // If too much is unpaid, only an answer can make room.
	if needed+unpaid <= q.size {
		fitsAt = q.availableAt(needed + unpaid)
	}
	if q.rate > 0 {
		// fullAt may be wrong, so by that account half of the bucket is left unspent.
		halfFullAt := max(q.fullAt-timeToEarn((q.size-needed)/2, q.rate), 0)
		fitsAt = min(fitsAt, After(halfFullAt, timeToEarn(q.reserve, q.rate)))
	}
	// The quota counts as spent only while the cost would not fit even with nothing unpaid.
	spentUntil := min(q.availableAt(needed), fitsAt)
	if spentUntil > now {
		v.SpentUntil = max(v.SpentUntil, spentUntil)
	}
	if fitsAt == Never {
		v.allowOnly(0, Wait{Reason: OutOfQuota})
		fitsAt = spentUntil
	}
	v.waitUntil(now, OutOfQuota, fitsAt)
	furtherStarts := (q.tokensAt(now) - needed - unpaid) / cost
	v.Starts = min(v.Starts, 1+int(min(max(furtherStarts, 0), math.MaxInt32-1)))
	return v
}

// noteStart records the start of a request of this cost, or of a task.
func (q *quota) noteStart(now Time, lane LaneState, cost float64) {
	if lane.Level > 0 {
		q.unreported++
		return
	}
	q.running = lane.Running
	if q.rate > 0 && now < q.expires {
		q.fullAt = After(max(q.fullAt, now), timeToEarn(min(cost, q.size), q.slowestRate))
		// A busy bucket must not be forgotten just because its answers are slow.
		q.expires = max(q.expires, min(After(q.fullAt, keepAfterReset), After(now, retention)))
	}
}

// noteAnswer counts a request that has brought a report. noteReport must follow, with
// what is unpaid after this call.
func (q *quota) noteAnswer(answer Report) {
	q.running = answer.Running
	q.answered++
	q.unreported = q.running - q.answered
}

// isNewer reports whether r is later than the report in force. Answers can overtake each
// other, so only a request that started after that report came can raise what is left. But
// a window's reset also shows whether r is from the next window, or from the last.
func (q *quota) isNewer(now Time, slot *SlotRecord, r quotaReport) bool {
	startedSince := int32(slot.seq-q.reportSeq) > 0 // The signed difference allows for wrapping.
	if now >= q.expires || startedSince {
		return true
	}
	left := q.resetAt - now
	// A reset of one second may be a much shorter one rounded up, so it shows nothing.
	comparableResets := q.rate == 0 && r.refill == 0 && r.reset != time.Second
	if comparableResets && (r.reset/2 > left || left/2 > r.reset) {
		return r.reset > left
	}
	return float64(r.remaining) <= q.tokensAt(now)
}

// noteReport updates the quota from r, which a request of this cost has brought. It
// reports whether r is now the report in force.
func (q *quota) noteReport(h *Host, now Time, answer Report, slot *SlotRecord, r quotaReport, cost, unpaid float64) (adopted bool) {
	if now >= q.expires {
		q.fullAt, q.slowestRate = Never, math.Inf(1)
		q.reserve, q.lastRejected, q.ignoreRefill = 0, false, false
	}
	rejected := answer.Outcome == Overloaded
	if rejected && q.lastRejected && q.missedRefill(now, r) {
		q.reserve, q.lastRejected, q.ignoreRefill = 0, false, true
	}

	adopted = q.isNewer(now, slot, r)
	if adopted {
		q.adopt(now, r, cost)
		q.reportSeq = h.starts
		namedWait := rejected && answer.Pause > 0 && !answer.BackOff
		if namedWait && q.tokens < cost {
			q.fitAfter(answer.Pause, cost)
		}
	}
	if adopted && q.rate > 0 {
		// The server wrote the report at some time between the request's start and now,
		// which bounds fullAt on both sides.
		earliest := After(slot.start, r.reset)
		latest := After(After(now, r.reset), timeToEarn(unpaid, q.slowestRate))
		q.fullAt = max(min(q.fullAt, latest), earliest)
	}

	// The reserve grows one answer late, so that it does not lengthen the wait which the
	// rejection itself names.
	q.reserve *= reserveDecay
	maxReserve := q.size * maxReserveShare
	if q.lastRejected {
		q.reserve = min(max(2*q.reserve, cost), maxReserve)
	}
	q.lastRejected = rejected && float64(r.remaining) < cost+maxReserve
	return adopted
}

// missedRefill reports whether r shows that a supposed bucket is a window. A bucket that
// others keep empty shows no gain either, but its reset moves on with the clock.
func (q *quota) missedRefill(now Time, r quotaReport) bool {
	elapsed := now - q.asOf
	gainedNothing := elapsed >= time.Second && float64(r.remaining) <= q.tokens
	sameReset := (After(now, r.reset) - q.resetAt).Abs() < elapsed/2
	return q.rate > 0 && gainedNothing && sameReset
}

// fitAfter adjusts the quota so that a cost fits after the wait that the server named,
// whatever the report in force says.
func (q *quota) fitAfter(wait time.Duration, cost float64) {
	if q.rate == 0 {
		q.resetAt = min(q.resetAt, After(q.asOf, wait))
	} else {
		q.tokens = max(q.tokens, min(cost, q.size)-q.rate*float64(wait))
	}
}

// adopt puts a report in force. A window's size is not stated, so it is taken to be the
// most that the window has been seen to have, before the reporting request was charged.
func (q *quota) adopt(now Time, r quotaReport, cost float64) {
	q.stated = float64(r.remaining)
	q.tokens, q.asOf = q.stated, now
	switch {
	case r.refill > 0:
		q.size = q.tokens + float64(r.refill)
	case now < q.resetAt:
		q.size = max(q.size, q.tokens+cost)
	default:
		q.size = q.tokens + cost
	}
	q.rate = 0
	if r.refill > 0 && !q.ignoreRefill {
		q.rate = float64(r.refill) / float64(r.reset)
		q.slowestRate = min(q.slowestRate, q.rate)
	}
	q.resetAt = After(now, r.reset)
	q.expires = After(q.resetAt, keepAfterReset)
}

// noteEnd records a request's end. If it brought no report, its cost is deducted here.
func (q *quota) noteEnd(now Time, lane LaneState, slot *SlotRecord, reported bool, cost float64) {
	q.running = lane.Running
	left := max(q.tokensAt(now)-cost, 0)
	hadRoom := q.stated >= min(ampleShare*q.size, maxProbes*cost)
	switch {
	case reported:
		q.answered--
	case now >= After(q.resetAt, keepAfterReset), q.rate == 0 && slot.start >= q.resetAt:
		q.forget() // The host no longer states a quota.
	case slot.outcome != NoOutcome && left < cost && hadRoom:
		// An answer with no report may have come from a cache or a gateway. So such
		// answers alone never use up a quota that had room.
		q.forget()
	default:
		q.tokens, q.asOf = left, now
	}
}

func (q *quota) nextCheck(_ *Host, now Time) Time {
	if q.expires <= now {
		return 0
	}
	return EarliestAfter(now, q.expires, q.resetAt)
}

func (q *quota) forget() { q.expires, q.resetAt = 0, 0 }

func (q *quota) resumed() { q.forget() }
