package ratehdr

import "time"

// A quota is what headers say of one quota. Its fields mean what those of
// hostmap.Feedback do. The zero value says nothing.
type quota struct {
	remaining, refill int
	reset             time.Duration
}

// newQuota takes the size of a bucket as limit, and zero for a fixed window.
func newQuota(remaining, limit int, reset time.Duration) quota {
	if reset < 0 && remaining > 0 {
		return quota{}
	}
	if reset <= 0 { // servers round down
		reset = defaultWait
	}
	return quota{remaining: remaining, refill: max(limit-remaining, 0), reset: reset}
}

func (q quota) known() bool { return q.reset > 0 }
func (q quota) spent() bool { return q.known() && q.remaining == 0 }

// endBy lets the wait that a rejection names overrule a spent window. A bucket keeps
// its reset, which gives its rate and holds nothing back for that long.
func (q *quota) endBy(wait time.Duration) {
	if q.spent() && q.refill == 0 {
		q.reset = min(q.reset, wait)
	}
}

// stricter returns the one with the least remaining, and of equals the later reset.
func stricter(a, b quota) quota {
	if !a.known() || b.known() && (b.remaining < a.remaining || b.remaining == a.remaining && b.reset > a.reset) {
		return b
	}
	return a
}

// fractionLeft returns how much of a bucket is left. A window does not say, unless it is spent.
func (q quota) fractionLeft() float64 {
	if !q.known() || q.refill == 0 && q.remaining > 0 {
		return 1
	}
	return float64(q.remaining) / max(float64(q.remaining)+float64(q.refill), 1)
}
