package policy

import "time"

// A Topic is a kind of change in a host that is worth a line in the log.
type Topic int

// The topics.
const (
	LongPause Topic = iota
	QuotaSpent
	WentDown
	CameBack
	CapLearned
	NumTopics // how many there are
)

// minLoggedWait is the shortest wait that is logged. A lower value would explain more
// delays, but fill the log with the waits that a healthy client meets.
const minLoggedWait = 10 * time.Second

// A noticeState remembers what was last logged about a host, so that each change is logged
// once. It restricts nothing, and is a policy only to see the host's events.
type noticeState struct {
	noopPolicy
	blockedUntil Time
	limit        int
	down         bool

	// answered says that the host has answered since it went down. A breaker that has
	// only expired or been resumed does not count as the host coming back.
	answered bool
}

// Notices calls notify for each change since the last call that is worth logging. lane is
// the host's lane of requests.
func (h *Host) Notices(now Time, lane LaneState, notify func(Topic, Verdict)) {
	if len(h.policies) == 0 {
		return
	}
	v := h.Allow(now, lane)
	last := attach[noticeState](h)
	if v.blockedUntil()-max(last.blockedUntil, now) >= minLoggedWait {
		last.blockedUntil = v.blockedUntil()
		if v.SpentUntil-now >= minLoggedWait {
			notify(QuotaSpent, v)
		} else {
			notify(LongPause, v)
		}
	}
	switch {
	case v.Down && !last.down:
		last.answered = false
		notify(WentDown, v)
	case !v.Down && last.down && last.answered:
		notify(CameBack, v)
	}
	capChanged := last.limit > 0 && v.Limit != last.limit
	if h.settings.MaxPerHost > 0 && capChanged && lane.Running > 0 {
		notify(CapLearned, v)
	}
	last.down, last.limit = v.Down, v.Limit
}

func (n *noticeState) restrict(_ *Host, _ Time, _ LaneState, v Verdict) Verdict { return v }

func (n *noticeState) reported(_ *Host, _ Time, r Report, _ *SlotRecord) {
	n.answered = n.answered || r.Outcome.answered()
}

func (n *noticeState) resumed() { n.blockedUntil = 0 }
