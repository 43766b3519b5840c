package interop

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/hostlimit/hostlimit/hostmap"
)

func TestStartTimesMatchRate(t *testing.T) {
	const scripts, steps = 200, 100
	var worst time.Duration
	var waited int
	for seed := range uint64(scripts) {
		synctest.Test(t, func(t *testing.T) {
			for i, s := range playAgainstRate(t, rand.New(rand.NewPCG(seed, 0)), steps) {
				off := s.got.Sub(s.want).Abs()
				if off > time.Microsecond {
					t.Fatalf("seed %d, step %d: waited %v, want %v", seed, i, s.got.Sub(s.asked), s.want.Sub(s.asked))
				}
				worst = max(worst, off)
				if s.got.After(s.asked) {
					waited++
				}
			}
		})
	}
	t.Logf("%d starts, of which %d waited; the largest difference is %v", scripts*steps, waited, worst)
	if waited < scripts*steps/10 || waited > scripts*steps*9/10 {
		t.Error("the scripts should meet both empty and full buckets")
	}
}

type pacedStart struct{ asked, got, want time.Time }

// playAgainstRate asks two hosts for starts of random cost at random times. No
// cost is above the burst, since package rate refuses those.
func playAgainstRate(t *testing.T, rng *rand.Rand, steps int) []pacedStart {
	newRule := func() hostmap.Rule {
		return hostmap.Rule{Interval: time.Millisecond + time.Duration(rng.Int64N(int64(time.Second))), Burst: 1 + rng.IntN(20)}
	}
	keys, rules := [2]string{"by-config.example", "by-rule.example"}, [2]hostmap.Rule{newRule(), newRule()}
	l := hostmap.NewLimiter(hostmap.Config{Interval: rules[0].Interval, Burst: rules[0].Burst})
	must(t, l.SetHostRule(keys[1], rules[1]))
	var peers [2]*rate.Limiter
	for i, r := range rules {
		peers[i] = rate.NewLimiter(rate.Every(r.Interval), r.Burst)
	}

	starts := make([]pacedStart, steps)
	var wg sync.WaitGroup
	for i := range starts {
		host := rng.IntN(len(keys))
		r, s := rules[host], &starts[i]
		if rng.IntN(3) == 0 { // often long enough for the host to be forgotten
			time.Sleep(time.Duration(rng.Int64N(3 * int64(r.Burst) * int64(r.Interval))))
		}
		cost := 1 + rng.IntN(r.Burst)
		s.asked = time.Now()
		s.want = s.asked.Add(peers[host].ReserveN(s.asked, cost).DelayFrom(s.asked))
		wg.Go(func() {
			slot, err := l.Acquire(hostmap.WithCost(t.Context(), cost), keys[host])
			if err != nil {
				t.Error(err)
			}
			s.got = time.Now()
			slot.Release()
		})
		synctest.Wait() // so that both limiters see the same order
	}
	wg.Wait()
	return starts
}

// BenchmarkPatterns admits hosts that the limiter does not remember. Half of
// them match a pattern, and those are spread over all the patterns.
func BenchmarkPatterns(b *testing.B) {
	const batch = 10_000
	timer := func(patterns int) func() time.Duration {
		l := new(hostmap.Limiter)
		for i := range patterns {
			must(b, l.SetHostRule(fmt.Sprintf("*.shop%06d.example", i), hostmap.Rule{Limit: 2}))
		}
		keys, next := make([]string, 20*batch), 0
		for i := range keys {
			keys[i] = fmt.Sprintf("h%06d.eu.%s%06d.example", i, [2]string{"shop", "blog"}[i%2], i/2%patterns)
		}
		return func() time.Duration {
			begin := time.Now()
			for _, key := range keys[next : next+batch] {
				slot, err := l.Acquire(b.Context(), key)
				must(b, err)
				slot.Release()
			}
			next = (next + batch) % len(keys)
			return time.Since(begin)
		}
	}
	timeFew, timeMany := timer(10), timer(100_000)
	var few, many time.Duration
	for b.Loop() { // in turns, so that the machine's noise falls on both
		few += timeFew()
		many += timeMany()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(few)/float64(b.N*batch), "ns/host-among-10")
	b.ReportMetric(float64(many)/float64(b.N*batch), "ns/host-among-100000")
	b.ReportMetric(float64(many)/float64(few), "ratio")
}
