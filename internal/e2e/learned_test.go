package e2e

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

var learnedSeeds = flag.Uint64("learned.seeds", 0, "run every test of learned caps with this many seeds; 0 runs a quick few")

var learning = hostmap.Config{Global: 100, MaxPerHost: simhost.Ceiling}

// hammer sends requests until the host's run is over.
func hammer(t *testing.T, c hostmap.Config, m *simhost.Meter, tasks bool) {
	l := testkit.Limiter(t, c)
	rt := &transport.Transport{Base: m, Limiter: l, Timeout: m.Host.Duration(m.Host.Timeout)}
	if c.MaxPerHost > 0 && tasks {
		rt.Feedback = transport.ReadFeedback
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration((1-m.Host.Progress())*simhost.Length*float64(m.Host.Scale)))
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://h/", nil)
	send := func(context.Context, struct{}) (int64, error) {
		resp, err := rt.RoundTrip(req)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		return io.Copy(io.Discard, resp.Body)
	}
	if tasks {
		best, _ := m.Host.Best()
		hostmap.Map(ctx, l, make([]struct{}, int(1.4*best)+1000), func(struct{}) string { return "h" }, send)
		return
	}
	var wg sync.WaitGroup
	for range simhost.Backlog {
		wg.Go(func() {
			for ctx.Err() == nil {
				_, _ = send(ctx, struct{}{})
			}
		})
	}
	wg.Wait()
}

// checkRows runs each row through the client alone and through Map, in turn.
// Unless there are seeds to run, it leaves out the rows with the most requests.
func checkRows(t *testing.T, rows ...simhost.Row) {
	for _, row := range rows {
		best, _ := row.Best()
		if *learnedSeeds == 0 && best > testkit.Size[float64](10_000, 40_000) {
			continue
		}
		t.Run(row.Name, func(t *testing.T) {
			t.Parallel()
			worst := simhost.Score{Rate: math.Inf(1)}
			for seed := range max(*learnedSeeds, 2) {
				synctest.Test(t, func(t *testing.T) {
					m := &simhost.Meter{Host: simhost.New(row.Spec, seed)}
					hammer(t, learning, m, seed%2 == 1)
					s := m.Score()
					worst = simhost.Score{Rate: min(worst.Rate, s.Rate), Refused: max(worst.Refused, s.Refused), Latency: max(worst.Latency, s.Latency)}
				})
			}
			if t.Logf("%s: %+.3v", row.Name, worst); row.Misses(worst) {
				t.Errorf("the target is %+v", row.Target)
			}
		})
	}
}

func TestLearnedCaps(t *testing.T) { checkRows(t, simhost.Table()...) }

func TestLearnedCapsAtOtherCapacitiesAndTimes(t *testing.T) {
	rows := []simhost.Row{
		simhost.Sheds(3), simhost.Sheds(7), simhost.Sheds(23), simhost.Sheds(60),
		simhost.Queues(5, 0.3), simhost.Queues(3, 0.5), simhost.Queues(7, 0.3), simhost.Queues(18, 0.3), simhost.Queues(45, 0.5),
		simhost.Throttles(3), simhost.Throttles(7), simhost.Throttles(13), simhost.Throttles(60), simhost.Throttles(400),
	}
	for i := range rows {
		r := &rows[i]
		r.Scale, r.Trip = []time.Duration{3 * time.Millisecond, 2 * time.Second}[i%2], []float64{0, 0.02, 0.1}[i%3]
		r.Name += fmt.Sprint(" in units of ", r.Scale, ", trip ", r.Trip)
	}
	checkRows(t, rows...)
}

func TestLearnedCapsOfHostsThatFailInOtherWays(t *testing.T) {
	rows := []simhost.Row{
		simhost.Fails(3, 502), simhost.Fails(5, simhost.Reset), simhost.Fails(30, 504),
		simhost.Slows(3), simhost.Slows(6), simhost.Slows(25), simhost.SlowBodies(3), simhost.SlowBodies(7), simhost.SlowBodies(25),
		simhost.Strays(0.01, 503, 0.55), simhost.Strays(0.03, 429, 0.55), simhost.Strays(0.03, 500, 0.55),
		simhost.Strays(0.04, 503, 0.55), simhost.Strays(0.2, 500, 0.80), simhost.Strays(0.2, 502, 0.80),
		simhost.Spaces(0.04), simhost.Spaces(0.1), simhost.Spaces(0.35), simhost.Spaces(0.6), simhost.Spaces(1), simhost.Spaces(3),
		simhost.Thrashes(5, 2, 1), simhost.Thrashes(25, 3, 1), simhost.Thrashes(8, 1, 3), simhost.Thrashes(16, 0, 5), simhost.Thrashes(10, 1.5, 1),
	}
	for i := range rows {
		r := &rows[i]
		r.Scale, r.Trip = []time.Duration{10 * time.Millisecond, 2 * time.Second}[i%2], []float64{0.005, 0.02, 0.1}[i%3]
		r.Target.Rate -= 0.05 // runs differ by that much, with the order in which goroutines wake
		r.Name += fmt.Sprint(" in units of ", r.Scale, ", trip ", r.Trip)
	}
	checkRows(t, rows...)
}

// mixture draws a host that has each way of failing by chance.
func mixture(rng *rand.Rand) simhost.Spec {
	between := func(low, high float64) float64 { return low * math.Pow(high/low, rng.Float64()) }
	maybe := func(value float64) float64 { return value * float64(rng.IntN(3)/2) }
	s := simhost.Spec{
		Takes: simhost.LogNormal(between(0.1, 1)), Scale: time.Duration(between(5e6, 2e9)), Trip: between(0.01, 0.5),
		Status:  []int{0, 0, 429, 502, 403, simhost.Reset}[rng.IntN(6)],
		Workers: int(maybe(between(1, 20))), Rate: maybe(between(1, 20)), Burst: between(1, 50), Gap: maybe(between(0.01, 0.3)),
		Stray: 2 * maybe(between(0.002, 0.1)), Knee: int(maybe(between(2, 20))), Thrash: between(1, 2.5),
		SlowBody: rng.IntN(3) == 0, Timeout: maybe(between(4, 20)),
	}
	atOnce := int(between(3, 24)) // which also keeps the test quick
	s.AtOnce = func(float64) int { return atOnce }
	return s
}

func TestLearningIsNeverMuchWorseThanTheFixedCap(t *testing.T) {
	for seed := range max(20**learnedSeeds, testkit.Size[uint64](3, 12)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			spec := mixture(rand.New(rand.NewPCG(seed, 1)))
			score := func(c hostmap.Config) (s simhost.Score) {
				synctest.Test(t, func(t *testing.T) {
					m := &simhost.Meter{Host: simhost.New(spec, seed)}
					hammer(t, c, m, false)
					s = m.Score()
				})
				return s
			}
			fixed := score(hostmap.Config{})
			if fixed.Refused > 0.2 {
				t.Skipf("%.2f of the fixed cap's requests fail", fixed.Refused)
			}
			ratio := score(learning).Rate / fixed.Rate
			if t.Logf("%.2f of the fixed cap's rate with seed %d: %d at once, %+.3v", ratio, seed, spec.AtOnce(0), spec); ratio < 0.5 {
				t.Fail()
			}
		})
	}
}

// These hosts miss the targets of their kinds, and the docs say so. The test keeps
// them from getting worse.
func TestLearnedCapsWhereTheyFallShort(t *testing.T) {
	slow, single, pair := simhost.Throttles(1), simhost.Queues(1, 0.3), simhost.Queues(2, 0.3)
	slow.Target, single.Target.Latency = simhost.Score{Rate: 0.8, Refused: 0.1}, 1.8
	pair.Trip, pair.Target.Rate = 0.1, 0.8
	grows := simhost.Sheds(2, 20)
	grows.Target.Rate = 0.83
	rows := []simhost.Row{slow, single, pair, grows}
	for _, rate := range []float64{2, 25, 150} {
		window, small := simhost.Throttles(rate), simhost.Throttles(rate)
		window.Name, window.Window = window.Name+", in fixed windows", 10
		small.Name, small.Burst = small.Name+", with a bucket of a fifth", max(rate/5, 1)
		window.Target, small.Target.Rate = simhost.Score{Rate: 0.8, Refused: 0.1}, 0.8
		rows = append(rows, window, small)
	}
	checkRows(t, rows...)
}

func TestTwoLimitersShareAHost(t *testing.T) {
	for _, row := range []simhost.Row{simhost.Sheds(12), simhost.Sheds(40), simhost.Queues(12, 0.3), simhost.Throttles(25)} {
		if *learnedSeeds == 0 && (strings.Contains(row.Name, "40") || testkit.Size(!strings.HasPrefix(row.Name, "503"), false)) {
			continue
		}
		for _, late := range []float64{0, 0.1} {
			t.Run(fmt.Sprint(row.Name, ", the second late by ", late), func(t *testing.T) {
				t.Parallel()
				var shares []float64
				best, _ := row.Best()
				for seed := range max(*learnedSeeds, uint64(70_000/best)|1) {
					synctest.Test(t, func(t *testing.T) {
						host := simhost.New(row.Spec, seed)
						first, second := &simhost.Meter{Host: host}, &simhost.Meter{Host: host}
						var wg sync.WaitGroup
						wg.Go(func() { hammer(t, learning, first, false) })
						time.Sleep(time.Duration(late * simhost.Length * float64(row.Scale)))
						hammer(t, learning, second, false)
						wg.Wait()
						shares = append(shares, min(first.Score().Rate, second.Score().Rate/(1-late)))
					})
				}
				// Each may take the other's load for noise, and then one can starve for a while.
				slices.Sort(shares)
				median := shares[len(shares)/2]
				if t.Logf("%s: the smaller share is %.2f, and at worst %.2f", t.Name(), median, shares[0]); median < 0.2 {
					t.Fail()
				}
			})
		}
	}
}
