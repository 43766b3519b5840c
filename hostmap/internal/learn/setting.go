package learn

import (
	"math"
	"time"
)

// A setting is how hard the search drives a host. There are two kinds. An unpaced
// setting is a cap, which suits a host that counts concurrent requests. A paced one is a
// gap between starts, which suits a host that counts requests over time. A cap cannot
// be less than one, so below that both kinds are gaps.
type setting struct {
	// n is the position on the scale, and higher is faster. If the setting has no gap,
	// n is the cap. Otherwise the gap is one request's latency at n = 1, and is divided
	// by gapRatio for each step up.
	n     int
	paced bool
}

const (
	// gapRatio is the ratio between the gaps of neighboring settings. A smaller one
	// would settle closer to the host's rate, but take more steps to get there.
	gapRatio = 1.15

	// pacedHeadroom is a paced setting's cap, as a multiple of its average load. More lets
	// slow requests overlap without costing rate, but lets more pile up on a stalled host.
	pacedHeadroom = 1.5

	// maxGap is the longest gap. A longer one would suit stricter hosts, but the search
	// would get too few answers to notice a recovery.
	maxGap = time.Minute
)

func (s setting) hasGap() bool { return s.paced || s.n < 1 }

// load returns how many requests are in flight under the setting, on average. Settings
// of different kinds are compared by it.
func (s setting) load() float64 {
	if s.hasGap() {
		return math.Pow(gapRatio, float64(s.n-1))
	}
	return float64(s.n)
}

// limit returns the setting's cap.
func (s setting) limit() int {
	if s.paced && s.n > 1 {
		return int(math.Ceil(min(pacedHeadroom*s.load(), math.MaxInt32)))
	}
	return max(s.n, 1)
}

// gap returns the time between starts that gives the setting's load, if requests have
// this latency (Little's law).
func (s setting) gap(latency time.Duration) time.Duration {
	if !s.hasGap() {
		return 0
	}
	return time.Duration(min(float64(latency)/s.load(), float64(maxGap)))
}

// otherKind returns the setting of the other kind that has the same load, or a little less.
func (s setting) otherKind() setting {
	switch {
	case s.n <= 1:
		return setting{s.n, !s.paced}
	case s.paced:
		return setting{int(s.load()), false}
	}
	return setting{1 + int(math.Log(s.load())/math.Log(gapRatio)), true}
}
