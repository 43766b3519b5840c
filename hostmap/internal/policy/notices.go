package policy

import "time"

// A Topic is a kind of news.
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

// longWait is the least that is worth a line. A healthy client meets shorter ones.
const longWait = 10 * time.Second

// A told remembers what a log has been told of a host. It holds nothing back.
type told struct {
	noopPolicy
	shutUntil Time
	limit     int
	down      bool
	answered  bool // since it went down; a host can also just be forgotten
}

// Notices calls tell for each change since the last call that a log should have. d is
// the host's lane of requests.
func (h *Host) Notices(now Time, d LaneState, tell func(Topic, Verdict)) {
	if len(h.policies) == 0 {
		return
	}
	v, t := h.Allow(now, d), attach[told](h)
	if v.shutUntil()-max(t.shutUntil, now) >= longWait {
		t.shutUntil = v.shutUntil()
		if v.SpentUntil-now >= longWait {
			tell(QuotaSpent, v)
		} else {
			tell(LongPause, v)
		}
	}
	switch {
	case v.Down && !t.down:
		t.answered = false
		tell(WentDown, v)
	case !v.Down && t.down && t.answered:
		tell(CameBack, v)
	}
	if h.settings.MaxPerHost > 0 && t.limit > 0 && v.Limit != t.limit && d.Running > 0 {
		tell(CapLearned, v)
	}
	t.down, t.limit = v.Down, v.Limit
}

func (t *told) reported(_ *Host, _ Time, r Report, _ *SlotRecord) {
	t.answered = t.answered || r.Outcome == Served || r.Outcome == Overloaded
}

func (t *told) restrict(_ *Host, _ Time, _ LaneState, v Verdict) Verdict { return v }
func (t *told) nextCheck(*Host, Time) Time                               { return 0 }
func (t *told) resumed()                                                 { t.shutUntil = 0 }
