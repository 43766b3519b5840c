package policy

import "time"

// A silence lowers a host's cap to one after its requests were failed for making no progress
// during a standstill. It lasts until the host answers, or for a set time. Without it, the
// host's next waiters, which are the oldest, would take back every slot that was freed, and
// block the other hosts again.
type silence struct {
	noopPolicy
	until Time
}

// MarkSilent lowers the host's cap to one for d, or until it answers.
func (h *Host) MarkSilent(now Time, d time.Duration) { attach[silence](h).until = After(now, d) }

func (p *silence) restrict(_ *Host, now Time, _ LaneState, v Verdict) Verdict {
	if now < p.until {
		v.Limit = 1
	}
	return v
}

func (p *silence) reported(_ *Host, _ Time, r Report, _ *SlotRecord) {
	if r.Outcome.answered() {
		p.until = 0
	}
}

func (p *silence) nextCheck(*Host, Time) Time { return p.until }

func (p *silence) resumed() { p.until = 0 }
