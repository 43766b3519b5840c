package ratehdr

import "time"

// A quota is what the headers say about one rate limit. Its fields mean what those of
// hostmap.Feedback do. The zero value means that nothing is known.
type quota struct {
	remaining, refill int
	reset             time.Duration
}

// newQuota makes a quota from header values. limit is the size of a bucket, or zero for a
// fixed window. A quota whose reset has passed is out of date, and is ignored unless it is
// spent.
func newQuota(remaining, limit int, reset time.Duration) quota {
	if reset < 0 && remaining > 0 {
		return quota{}
	}
	if reset <= 0 { // Servers round down, so the reset may still be to come.
		reset = defaultWait
	}
	return quota{remaining: remaining, refill: max(limit-remaining, 0), reset: reset}
}

func (q quota) known() bool { return q.reset > 0 }
func (q quota) spent() bool { return q.known() && q.remaining == 0 }

// endBy makes a spent window reset no later than the wait that a rejection states. A bucket
// keeps its reset, which sets its rate of refill and does not block requests until then.
func (q *quota) endBy(wait time.Duration) {
	if q.spent() && q.refill == 0 {
		q.reset = min(q.reset, wait)
	}
}

// stricter returns the quota with less remaining or, in a tie, the one that resets later. A
// known quota is stricter than an unknown one.
func stricter(a, b quota) quota {
	if !a.known() || b.known() && (b.remaining < a.remaining || b.remaining == a.remaining && b.reset > a.reset) {
		return b
	}
	return a
}

// fractionLeft returns how much of a bucket is left, from 0 to 1. A window's size is not
// known, so it counts as full unless it is spent.
func (q quota) fractionLeft() float64 {
	if !q.known() || q.refill == 0 && q.remaining > 0 {
		return 1
	}
	return float64(q.remaining) / max(float64(q.remaining)+float64(q.refill), 1)
}
