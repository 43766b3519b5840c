package simhost

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A Row is a host, and the worst score that a learned cap should get against it.
// A target of zero is none.
type Row struct {
	Name string
	Spec
	Target Score
}

// Misses reports whether a score is worse than the row's target.
func (r Row) Misses(s Score) bool {
	t := r.Target
	return s.Rate < t.Rate || t.Refused > 0 && s.Refused > t.Refused || t.Latency > 0 && s.Latency > t.Latency
}

const usualNoise = 0.3

func row(name string, s Spec, target Score) Row {
	if s.Takes == nil {
		s.Takes = LogNormal(usualNoise)
	}
	s.Scale, s.Trip = 100*time.Millisecond, 0.02
	return Row{name, s, target}
}

// Sheds answers 503 above a number at once. With several numbers, each holds for
// an equal part of the run.
func Sheds(limits ...int) Row {
	atOnce := func(progress float64) int { return limits[min(int(progress*float64(len(limits))), len(limits)-1)] }
	name := fmt.Sprint("503 above ", limits[0])
	for _, limit := range limits[1:] {
		name += fmt.Sprint(", then ", limit)
	}
	return row(name, Spec{AtOnce: atOnce}, Score{Rate: 0.90, Refused: 0.02})
}

// Queues has so many workers, and log-normal times with that sigma.
func Queues(workers int, sigma float64) Row {
	name := fmt.Sprintf("Queues above %d, sigma %.1f", workers, sigma)
	return row(name, Spec{Workers: workers, Takes: LogNormal(sigma)}, Score{Rate: 0.85, Latency: 1.5})
}

// Throttles answers 429 above a rate, by a token bucket that holds a second's worth.
func Throttles(perSecond float64) Row {
	name := fmt.Sprint("429 above ", perSecond, " a second")
	return row(name, Spec{Rate: perSecond / 10, Burst: max(perSecond, 1)}, Score{Rate: 0.85, Refused: 0.06})
}

// Fails gives an error of its own, or Reset, above a number at once.
func Fails(above, status int) Row {
	r := Sheds(above)
	r.Name = strings.Replace(fmt.Sprint(status, " above ", above), fmt.Sprint(Reset), "A reset", 1)
	r.Status, r.Target = status, Score{Rate: 0.88, Refused: 0.02}
	return r
}

// Slows shares its time between all above a number, until they time out.
func Slows(above int) Row {
	s := Spec{Knee: above, Thrash: 1, Timeout: 3}
	return row(fmt.Sprint("Slows above ", above, ", and times out"), s, Score{Rate: 0.85, Refused: 0.05})
}

// SlowBodies is Slows with headers that come at once.
func SlowBodies(above int) Row {
	r := Slows(above)
	r.Name, r.SlowBody, r.Timeout, r.Target = fmt.Sprint("Bodies slow above ", above), true, 4, Score{Rate: 0.90}
	return r
}

// Strays has no limit, and gives a share of its requests this status.
func Strays(share float64, status int, target float64) Row {
	name := fmt.Sprintf("No limit, %v%% stray %d", 100*share, status)
	return row(name, Spec{Stray: share, Status: status}, Score{Rate: target})
}

// Spaces answers 429 to a start that comes within a gap of the last.
func Spaces(gap float64) Row {
	return row(fmt.Sprint("429 within ", 100*gap, " ms of the last"), Spec{Gap: gap}, Score{Rate: 0.80, Refused: 0.06})
}

// Thrashes gets less done in all, the further it is above a number at once.
func Thrashes(above int, power, cliff float64) Row {
	name := fmt.Sprintf("Thrashes above %d, by power %v and factor %v", above, power, cliff)
	return row(name, Spec{Knee: above, Thrash: power, Cliff: cliff}, Score{Rate: 0.70})
}

// Table returns the hosts that the docs publish figures for.
func Table() []Row {
	usual := LogNormal(usualNoise)
	mix := func(rng *rand.Rand, _ float64) float64 {
		if rng.IntN(5) == 0 {
			return 4.6 * usual(rng, 0)
		}
		return 0.1 * usual(rng, 0)
	}
	triples := func(rng *rand.Rand, progress float64) float64 {
		if progress > 0.5 {
			return 3 * usual(rng, 0)
		}
		return usual(rng, 0)
	}
	return []Row{
		Sheds(1), Sheds(2), Sheds(12), Sheds(40), Sheds(40, 5, 40),
		Queues(12, 0.1), Queues(12, 0.8), Queues(30, 0.1), Queues(30, 0.8),
		Throttles(2), Throttles(25), Throttles(150),
		row("No limit, heavy tail", Spec{Takes: LogNormal(1.5)}, Score{Rate: 0.85}),
		row("No limit, 10 or 460 ms", Spec{Takes: mix}, Score{Rate: 0.85}),
		row("No limit, times triple", Spec{Takes: triples}, Score{Rate: 0.85}),
		Strays(0.005, 503, 0.70), Strays(0.02, 503, 0.55), Strays(0.05, 503, 0.55), Strays(0.2, 500, 0.80),
		Fails(12, 502), Fails(12, Reset), Slows(12), SlowBodies(12), Spaces(0.2), Thrashes(12, 2, 1),
	}
}
