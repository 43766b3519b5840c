package policy

import "time"

// A pause stops all levels of a host until a time.
type pause struct {
	noopPolicy
	until Time
}

// Pause starts nothing for at least d, which must be positive.
func (h *Host) Pause(now Time, d time.Duration) {
	p := attach[pause](h)
	p.until = max(p.until, After(now, d))
}

// Unpause ends a pause, and nothing else.
func (h *Host) Unpause() { attach[pause](h).resumed() }

func (p *pause) restrict(_ *Host, now Time, _ LaneState, v Verdict) Verdict {
	if p.until > now {
		v.PausedUntil = p.until
		v.waitUntil(now, Paused, p.until)
	}
	return v
}

func (p *pause) nextCheck(*Host, Time) Time { return p.until }

func (p *pause) resumed() { p.until = 0 }
