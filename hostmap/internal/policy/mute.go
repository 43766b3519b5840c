package policy

import "time"

// A mute gives one slot to a host whose requests were failed for their silence, until
// it answers. Otherwise its next waiters, which are the oldest, would take back every
// slot that was freed, and stop the other hosts again.
type mute struct {
	deaf
	until Time
}

// Mute lowers the host's cap to one for d, or until it answers.
func (h *Host) Mute(now Time, d time.Duration) { attach[mute](h).until = After(now, d) }

func (p *mute) restrict(_ *Host, now Time, _ Demand, v Verdict) Verdict {
	if now < p.until {
		v.Limit = 1
	}
	return v
}

func (p *mute) reported(_ *Host, _ Time, r Report, _ *Mark) {
	if r.Outcome == Served || r.Outcome == Overloaded {
		p.until = 0
	}
}

func (p *mute) due(*Host, Time) Time { return p.until }

func (p *mute) resumed() { p.until = 0 }
