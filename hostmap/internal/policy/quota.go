package policy

import (
	"math"
	"time"
)

// A quotaReport is what one answer says of a quota.
type quotaReport struct {
	remaining, refill int
	reset             time.Duration
}

func (r quotaReport) given() bool { return r.reset > 0 && r.remaining >= 0 }

// A quota is our copy of a server's token bucket. A fixed window is a bucket that gets
// everything back at its reset, and nothing before.
//
// It assumes little. A report is timed from when it arrives, although the server wrote it
// earlier, and each unanswered request is taken to be still unpaid. So a bucket is never
// quite emptied, which delays a batch once and costs no rate.
type quota struct {
	noopPolicy
	level, size float64
	rate        float64 // earned in a nanosecond; zero for a window
	at, reset   Time    // when the level was so, and when the quota will be whole
	ends        Time    // when the quota is forgotten
	stated      float64 // the level, as the report in force gave it
	starts      uint32  // the host's, when that report came

	// fullAt is when a bucket will have earned back every start so far. A bucket that refills
	// within a round trip would overflow while we waited for answers, so work may start by this
	// account too. It goes by the slowest rate that was stated, since rounding overstates a rate.
	fullAt  Time
	slowest float64

	// reserve is left unspent. It grows when the host rejects a request that seemed
	// to fit, as it does if others use the quota too, or if costs are guessed.
	reserve  float64
	rejected bool // the last report came with such a rejection
	dry      bool // the host has promised a refill that did not come, so it has windows

	running, answered int // requests, and those of them that have brought a report

	// unreported is the requests that were unanswered at the last report, and the tasks that
	// have started since. Tasks report nothing, so this stands in for their requests.
	unreported int
}

// afterReset is how long a quota's size is remembered once it is whole again. Until an
// answer says more, the new quota is taken to be as large as the last.
const afterReset = 30 * time.Second

func (q *quota) levelAt(now Time) float64 {
	if q.rate == 0 && now >= q.reset {
		return q.size
	}
	return min(q.level+q.rate*float64(now-q.at), q.size)
}

// reaches returns when the level will be at least n, which is at most the size.
func (q *quota) reaches(n float64) Time {
	switch {
	case n <= q.level:
		return 0
	case q.rate == 0:
		return q.reset
	}
	return After(q.at, timeToEarn(n-q.level, q.rate))
}

func timeToEarn(n, rate float64) time.Duration {
	return time.Duration(min(math.Ceil(n/rate), float64(Never/2)))
}

// admit lets work of this cost start once it fits beside what is unpaid. A cost
// that never could fit waits for a whole quota.
func (q *quota) admit(now Time, d LaneState, v Verdict, cost, unpaid float64) Verdict {
	if now >= q.ends {
		return v
	}
	needed := min(cost+q.reserve, q.size)
	spentUntil, fits := q.reaches(needed), Never // only an answer may be able to make room
	if d.Level > 0 {                             // a task pays nothing, but is likely to send a request
		unpaid = min(cost*float64(min(d.Running, q.unreported)), q.size-needed)
	}
	if needed+unpaid <= q.size {
		fits = q.reaches(needed + unpaid)
	}
	if q.rate > 0 { // fullAt may be wrong, so it keeps half the bucket in hand
		fits = min(fits, After(max(q.fullAt-timeToEarn((q.size-needed)/2, q.rate), 0), timeToEarn(q.reserve, q.rate)))
	}
	spentUntil = min(spentUntil, fits)
	if spentUntil > now {
		v.SpentUntil = max(v.SpentUntil, spentUntil)
	}
	if fits == Never {
		v.allowOnly(0, Wait{Reason: OutOfQuota})
		fits = spentUntil
	}
	v.waitUntil(now, OutOfQuota, fits)
	more := (q.levelAt(now) - needed - unpaid) / cost
	v.Starts = min(v.Starts, 1+int(min(max(more, 0), math.MaxInt32-1)))
	return v
}

// noteStart takes the start of a request of this cost, or of a task.
func (q *quota) noteStart(now Time, d LaneState, cost float64) {
	if d.Level > 0 {
		q.unreported++
		return
	}
	q.running = d.Running
	if q.rate > 0 && now < q.ends { // slow answers must not let a busy bucket be forgotten
		q.fullAt = After(max(q.fullAt, now), timeToEarn(min(cost, q.size), q.slowest))
		q.ends = max(q.ends, min(After(q.fullAt, afterReset), After(now, memorySpan)))
	}
}

// noteAnswer counts a request that has brought a report. noteReport must follow.
func (q *quota) noteAnswer(r Report) {
	q.running, q.answered = r.Running, q.answered+1
	q.unreported = q.running - q.answered
}

// supersedes reports whether a report is later than the one in force. Answers come out
// of order, so only a request that started after that one came can raise the level. But
// a window's reset also shows whether the report is from the next window, or the last.
func (q *quota) supersedes(now Time, m *SlotRecord, r quotaReport) bool {
	if now >= q.ends || int32(m.number-q.starts) > 0 {
		return true
	}
	left := q.reset - now
	if q.rate == 0 && r.refill == 0 && r.reset != time.Second && (r.reset/2 > left || left/2 > r.reset) {
		return r.reset > left
	}
	return float64(r.remaining) <= q.levelAt(now)
}

// noteReport takes the report that a request of this cost has brought. It reports whether
// that is now in force.
func (q *quota) noteReport(h *Host, now Time, answer Report, m *SlotRecord, r quotaReport, cost, unpaid float64) bool {
	if now >= q.ends {
		q.fullAt, q.slowest, q.reserve, q.rejected, q.dry = Never, math.Inf(1), 0, false, false
	}
	rejected := answer.Outcome == Overloaded
	// In a bucket that stays empty, the reset moves on with the clock.
	passed := now - q.at
	if rejected && q.rejected && q.rate > 0 && passed >= time.Second &&
		float64(r.remaining) <= q.level && (After(now, r.reset)-q.reset).Abs() < passed/2 {
		q.dry, q.reserve, q.rejected = true, 0, false
	}

	adopted := q.supersedes(now, m, r)
	if adopted {
		q.adopt(now, r, cost)
		q.starts = h.starts
		if rejected && answer.Pause > 0 && !answer.BackOff && q.level < cost { // it fits when the host says so
			q.fitBy(answer.Pause, cost)
		}
	}
	if q.rate > 0 && adopted { // the server wrote the report at some time between the start and now
		q.fullAt = max(min(q.fullAt, After(After(now, r.reset), timeToEarn(unpaid, q.slowest))), After(m.at, r.reset))
	}

	// The reserve grows one answer late, so that the wait which a rejection names holds.
	// Rejections settle at about one in 140, which is how many answers halve the reserve.
	q.reserve *= 0.995
	if q.rejected {
		q.reserve = min(max(2*q.reserve, cost), q.size/4)
	}
	q.rejected = rejected && float64(r.remaining) < cost+q.size/4
	return adopted
}

// fitBy has a cost fit after a wait, whatever the report in force says.
func (q *quota) fitBy(wait time.Duration, cost float64) {
	if q.rate == 0 {
		q.reset = min(q.reset, After(q.at, wait))
	} else {
		q.level = max(q.level, min(cost, q.size)-q.rate*float64(wait))
	}
}

// adopt puts a report in force.
func (q *quota) adopt(now Time, r quotaReport, cost float64) {
	q.level, q.stated, q.rate = float64(r.remaining), float64(r.remaining), 0
	switch {
	case r.refill > 0:
		q.size = q.level + float64(r.refill)
	case now < q.reset:
		q.size = max(q.size, q.level+cost)
	default:
		q.size = q.level + cost
	}
	if r.refill > 0 && !q.dry {
		q.rate = float64(r.refill) / float64(r.reset)
		q.slowest = min(q.slowest, q.rate)
	}
	q.at, q.reset = now, After(now, r.reset)
	q.ends = After(q.reset, afterReset)
}

// fairPart is the share of a quota that counts as room. While a report shows that much, no
// guess of ours may shut the host. A smaller share would draw more rejections.
const fairPart = 1.0 / 12

// noteEnd takes a request's end. One that brought no report is counted as paid for. But its
// answer may have come from a cache or a gateway, so such answers alone never spend a quota that had room.
func (q *quota) noteEnd(now Time, d LaneState, m *SlotRecord, reported bool, cost float64) {
	q.running = d.Running
	level := max(q.levelAt(now)-cost, 0)
	switch {
	case reported:
		q.answered--
	case now >= After(q.reset, afterReset), q.rate == 0 && m.at >= q.reset: // the host no longer states a quota
		q.forget()
	case m.outcome != NoOutcome && level < cost && q.stated >= min(fairPart*q.size, lastFew*cost):
		q.forget()
	default:
		q.level, q.at = level, now
	}
}

func (q *quota) nextCheck(_ *Host, now Time) Time {
	if q.ends <= now {
		return 0
	}
	return EarliestAfter(now, q.ends, q.reset)
}

func (q *quota) forget() { q.ends, q.reset = 0, 0 }

func (q *quota) resumed() { q.forget() }
