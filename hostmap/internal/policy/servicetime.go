package policy

import "github.com/hostlimit/hostlimit/hostmap/internal/learn"

// A serviceTime keeps a moving average (EWMA) of how long a host's slots are held, on each
// level. It restricts nothing, and only adds its estimate to the verdict, from which the
// scheduler works out a lane's backlog.
type serviceTime struct {
	noopPolicy
	averages byLevel[learn.Average]
}

// restrict assumes that a host which has not been measured is like the others.
func (p *serviceTime) restrict(h *Host, _ Time, lane LaneState, v Verdict) Verdict {
	average := p.averages.at(lane.Level)
	v.Measured = average.Known()
	if !v.Measured {
		average = h.settings.serviceTime.at(lane.Level)
	}
	v.ServiceTime = average.Value()
	return v
}

func (p *serviceTime) finished(h *Host, now Time, lane LaneState, slot *SlotRecord) {
	held := now - slot.start
	p.averages.at(lane.Level).Add(held)
	h.settings.serviceTime.at(lane.Level).Add(held)
}
