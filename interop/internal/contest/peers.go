package contest

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limit/functions"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// perHost is the cap that every contender starts with.
const perHost = hostmap.DefaultPerHost

// A Contender is a limiter with one setting, for every host.
type Contender struct {
	Name, Setting string
	Wrap          func(tb testing.TB, base http.RoundTripper) http.RoundTripper
}

// These are hostlimit's settings in the contest, and the contender that has them.
var (
	LearningConfig = hostmap.Config{Global: 100, MaxPerHost: simhost.Ceiling}
	LearnedCap     = configured("hostlimit", LearningConfig)
)

func configured(name string, c hostmap.Config) Contender {
	return Contender{Name: name, Wrap: func(tb testing.TB, base http.RoundTripper) http.RoundTripper {
		return &transport.Transport{Base: base, Limiter: testkit.Limiter(tb, c)}
	}}
}

// FixedCap returns hostlimit with a cap that is set, and not learned.
func FixedCap(n int) Contender {
	return configured(fmt.Sprint("Fixed ", n), hostmap.Config{Global: LearningConfig.Global, PerHost: n})
}

// A sampling is how much a peer sees before each change of its limit.
type sampling struct {
	lasts   time.Duration
	samples int
}

func (s sampling) String() string {
	return fmt.Sprintf("windows of %v and %d samples", s.lasts, s.samples)
}

func failsafeAdaptive(s sampling, quantile float64, baseline uint) Contender {
	setting := fmt.Sprintf("%v, quantile %v, baseline %d", s, quantile, baseline)
	return Contender{"failsafe-go", setting, func(_ testing.TB, base http.RoundTripper) http.RoundTripper {
		l := adaptivelimiter.NewBuilder[struct{}]().
			WithLimits(1, simhost.Ceiling, perHost).
			WithRecentWindow(s.lasts, 30*time.Second, uint(s.samples)).
			WithRecentQuantile(quantile).
			WithBaselineWindow(baseline).
			Build()
		return testkit.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			permit, err := l.AcquirePermit(req.Context())
			if err != nil {
				return nil, err
			}
			return settle(base, req, permit.Record, permit.Drop)
		})
	}}
}

func settle(base http.RoundTripper, req *http.Request, served, dropped func()) (*http.Response, error) {
	resp, err := base.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusOK {
		served()
	} else {
		dropped()
	}
	return resp, err
}

// concurrencyLimits puts an algorithm of go-concurrency-limits in that library's
// own blocking limiter.
func concurrencyLimits(name, setting string, s sampling, algorithm func(testing.TB) core.Limit) Contender {
	return Contender{name, fmt.Sprint(s, ", ", setting), func(tb testing.TB, base http.RoundTripper) http.RoundTripper {
		inner, err := limiter.NewDefaultLimiter(algorithm(tb), int64(s.lasts), int64(s.lasts), 0, s.samples,
			strategy.NewPreciseStrategy(perHost), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
		testkit.Must(tb, err)
		l := limiter.NewBlockingLimiter(inner, 0, nil)
		// Each release wakes all of its waiters, so callers wait there one at a time.
		turn := make(chan struct{}, 1)
		return testkit.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			turn <- struct{}{}
			listener, ok := l.Acquire(req.Context())
			<-turn
			if !ok {
				return nil, req.Context().Err()
			}
			return settle(base, req, listener.OnSuccess, listener.OnDropped)
		})
	}}
}

// boundedAIMD adds the ceiling that AIMDLimit has no setting for.
type boundedAIMD struct{ *limit.AIMDLimit }

func (l boundedAIMD) OnSample(start, rtt int64, inFlight int, dropped bool) {
	if dropped || l.EstimatedLimit() < simhost.Ceiling {
		l.AIMDLimit.OnSample(start, rtt, inFlight, dropped)
	}
}

func aimd(s sampling, backOff float64) Contender {
	return concurrencyLimits("AIMD", fmt.Sprint("back-off ", backOff), s, func(testing.TB) core.Limit {
		return boundedAIMD{limit.NewAIMDLimit("", perHost, backOff, 1, nil)}
	})
}

// vegas multiplies by slack the queue lengths that it stops rising and starts
// falling at. With 1 they are its defaults, which take noise for a queue.
func vegas(s sampling, slack int) Contender {
	log := functions.Log10RootFunction(0)
	alpha, beta := func(n int) int { return 3 * slack * log(n) }, func(n int) int { return 6 * slack * log(n) }
	return concurrencyLimits("Vegas", fmt.Sprint("slack ", slack), s, func(testing.TB) core.Limit {
		return limit.NewVegasLimitWithRegistry("", perHost, nil, simhost.Ceiling, 1, alpha, beta, nil, nil, nil, 0, nil, nil)
	})
}

func gradient2(s sampling, queue int, tolerance float64) Contender {
	return concurrencyLimits("Gradient2", fmt.Sprintf("queue %d, tolerance %v", queue, tolerance), s, func(tb testing.TB) core.Limit {
		l, err := limit.NewGradient2LimitWithRTTTolerance("", perHost, simhost.Ceiling, 1, func(int) int { return queue }, 0.2, 600, tolerance, nil, nil)
		testkit.Must(tb, err)
		return l
	})
}

var (
	shortWindows  = sampling{100 * time.Millisecond, 10}
	mediumWindows = sampling{time.Second, 10}
	longWindows   = sampling{time.Second, 100} // the default of go-concurrency-limits
)

// BestAIMD is the AIMD limiter with its best setting.
var BestAIMD = aimd(shortWindows, 0.9)

// PeerSettings has the settings that were tried for each peer, with the best first.
var PeerSettings = [][]Contender{
	{
		failsafeAdaptive(shortWindows, 0.9, 10),
		failsafeAdaptive(sampling{time.Second, 50}, 0.9, 10), // its defaults
		failsafeAdaptive(shortWindows, 0.5, 100),
		failsafeAdaptive(sampling{300 * time.Millisecond, 50}, 0.5, 10),
	},
	{BestAIMD, aimd(mediumWindows, 0.9), aimd(longWindows, 0.9), aimd(shortWindows, 0.7)},
	{vegas(shortWindows, 8), vegas(mediumWindows, 1), vegas(shortWindows, 1), vegas(longWindows, 1), vegas(mediumWindows, 3), vegas(shortWindows, 3)},
	{gradient2(longWindows, 4, 1), gradient2(shortWindows, 4, 1), gradient2(shortWindows, 1, 1), gradient2(shortWindows, 1, 1.5), gradient2(longWindows, 4, 1.5)},
}

// Contenders returns hostlimit, two fixed caps, and each peer with its best setting.
func Contenders() []Contender {
	all := []Contender{LearnedCap, FixedCap(perHost), FixedCap(simhost.Ceiling)}
	for _, settings := range PeerSettings {
		all = append(all, settings[0])
	}
	return all
}
