package simhost

import (
	"fmt"
	"math/rand/v2"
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
		row("No limit, 0.5% stray 503", Spec{Stray: 0.005}, Score{Rate: 0.75}),
	}
}
