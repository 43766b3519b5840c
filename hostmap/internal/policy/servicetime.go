package policy

import "time"

// A serviceTime measures how long a host keeps its slots. It holds nothing back.
type serviceTime struct {
	noopPolicy
	means byLevel[mean]
}

// byLevel has one value for each usual level, and one for all deeper ones.
type byLevel[T any] [MaxCommonLevel + 2]T

func (b *byLevel[T]) at(level int) *T { return &b[min(level, len(b)-1)] }

// A mean is the plain mean of the first few values, and then a moving one.
type mean struct {
	value time.Duration
	n     int
}

func (m *mean) add(d time.Duration) {
	const span = 16
	m.n = min(m.n+1, span)
	m.value += (d - m.value) / time.Duration(m.n)
}

// restrict takes a host that has not been measured to be like the others.
func (p *serviceTime) restrict(h *Host, _ Time, d LaneState, v Verdict) Verdict {
	m := p.means.at(d.Level)
	v.Measured = m.n > 0
	if !v.Measured {
		m = h.settings.serviceTime.at(d.Level)
	}
	v.ServiceTime = m.value
	return v
}

func (p *serviceTime) finished(h *Host, now Time, d LaneState, m *SlotRecord) {
	p.means.at(d.Level).add(now - m.at)
	h.settings.serviceTime.at(d.Level).add(now - m.at)
}

func (p *serviceTime) nextCheck(*Host, Time) Time { return 0 }
