package policy

import (
	"math"
	"time"
)

// A probe learns a cap from a host's latency. A host that queues what it cannot
// serve at once refuses nothing, but its latency follows our load.
//
// No single latency can be trusted as the host's own: the least is luck, and a
// long-run mean drifts. So the probe moves the cap by a third, and compares the
// trials before and after. If latency followed the load, it goes down. If not,
// it goes up. At the top, it now and then looks one step down.
type probe struct {
	limit           int // zero until it has first moved
	before, current trial
	skip            int  // answers to ignore before the current trial begins
	cameDownFrom    int  // zero unless the last move was down
	rest            int  // in trials, after a move down that gained nothing
	careful         bool // the first climb is over
}

// A trial sums the logarithms of latency and load under one cap. Logarithms keep
// a heavy tail from deciding.
type trial struct{ n, latency, squares, load float64 }

func (t *trial) variance() float64 {
	return max(t.squares/t.n-(t.latency/t.n)*(t.latency/t.n), 0)
}

// bounds are what the probe moves between.
type bounds struct {
	limit    int  // the cap in force
	top      int  // the most that the host's refusals allow
	ceiling  int  // the most that the user allows
	heldBack bool // work waits for the cap
}

const (
	stepRatio = 4.0 / 3

	// Latency has followed if it changed by this part of the change in load. In a
	// queue the part is 1, and with no queue it is 0.
	followed = 0.6
	// A smaller change in the logarithm of the load proves nothing.
	leastLever = 0.1
	// Two trials should differ by chance by no more than this, in logarithms. It is
	// half of the change that counts as following, for one step.
	noise = 0.085
	// The first climb has short trials, and stops only for a rise of this many
	// standard errors.
	certainty = 2.5

	longestTrial           = 2000
	leastRest, longestRest = 2, 32
)

// served takes the latency of a request that was one of load in flight.
func (p *probe) served(latency time.Duration, load int, b bounds) {
	if p.skip > 0 {
		p.skip--
		return
	}
	t, x := &p.current, math.Log(float64(latency))
	*t = trial{t.n + 1, t.latency + x, t.squares + x*x, t.load + math.Log(float64(load))}
	if t.n >= p.length(b.limit) {
		p.move(b)
	}
}

// length returns how many answers the current trial needs.
func (p *probe) length(limit int) float64 {
	least := 2*float64(limit) + 8
	if !p.careful {
		return least
	}
	return max(least, min(2*p.current.variance()/(noise*noise), longestTrial))
}

// queueing reports whether latency followed the load from one trial to the next.
func (p *probe) queueing() bool {
	a, b := &p.before, &p.current
	if a.n == 0 {
		return false
	}
	lever, rise := b.load/b.n-a.load/a.n, b.latency/b.n-a.latency/a.n
	if lever < 0 {
		lever, rise = -lever, -rise
	}
	chance := math.Sqrt(a.variance()/a.n + b.variance()/b.n)
	return lever > leastLever && rise > followed*lever && (p.careful || rise > certainty*chance)
}

// move ends a trial, and sets the cap for the next.
func (p *probe) move(b bounds) {
	// The answers that are on their way were sent under the old cap.
	p.skip = b.limit
	cameDownFrom := p.cameDownFrom
	p.cameDownFrom = 0
	switch {
	case p.queueing():
		p.rest = 0
		p.stepDown(b)
	case cameDownFrom > 0:
		p.rest = min(max(2*p.rest, leastRest), longestRest)
		p.limit, p.skip = cameDownFrom, p.rest*int(p.current.n)
	case b.limit >= b.top || !b.heldBack:
		if b.heldBack { // nothing speaks against more, once the ladder allows it
			p.limit = b.ceiling
		}
		p.stepDown(b)
	default:
		p.limit = b.limit + max(int(math.Round(float64(b.limit)*(stepRatio-1))), 1)
	}
	p.before, p.current = p.current, trial{}
}

func (p *probe) stepDown(b bounds) {
	p.careful = true
	if b.limit > 1 {
		p.cameDownFrom = max(p.limit, b.limit)
		p.limit = min(int(math.Round(float64(b.limit)/stepRatio)), b.limit-1)
	} else {
		p.limit = max(p.limit, 1)
	}
}
