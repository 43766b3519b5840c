package interop

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/interop/internal/contest"
	"github.com/hostlimit/hostlimit/transport"
)

var (
	realLength  = flag.Duration("real.length", time.Minute, "how long each limiter runs against the real servers")
	realLatency = flag.Duration("real.latency", 50*time.Millisecond, "how long the backend of the real servers takes")
	realRows    = flag.String("real.servers", "", "run only the real servers that match this regular expression")
)

// realFlood is the number of refusals that ends a run, before it takes the
// processor from the runs beside it.
const realFlood = 10_000

var readsFeedback = readingFeedback(contest.LearningConfig)

func readingFeedback(c hostmap.Config) contest.Contender {
	return contest.Contender{Name: "hostlimit", Wrap: func(tb testing.TB, base http.RoundTripper) http.RoundTripper {
		return &transport.Transport{Base: base, Limiter: testkit.Limiter(tb, c), Feedback: transport.ReadFeedback}
	}}
}

// A realRun is one limiter against one server of its own.
type realRun struct {
	url             string
	best            float64 // the most that the server can serve in a second
	served, refused atomic.Int64
	took            time.Duration
}

func (s realServer) newRun(tb testing.TB, latency time.Duration) *realRun {
	r := &realRun{best: atOnce / latency.Seconds()}
	if s.byRate {
		r.best = perSecond
	}
	r.url = s.start(tb, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(latency) }))
	return r
}

// drive keeps requests waiting at c until length has passed, or enough have been served.
func (r *realRun) drive(tb testing.TB, c contest.Contender, length time.Duration, enough int64) {
	base := &http.Transport{MaxIdleConnsPerHost: simhost.Ceiling}
	defer base.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(tb.Context(), length)
	defer cancel()
	start := time.Now()
	contest.KeepBusy(ctx, tb, c.Wrap(tb, roundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		_, _ = io.Copy(io.Discard, resp.Body) // only to keep the connection
		count, last := &r.served, enough
		if resp.StatusCode != http.StatusOK {
			count, last = &r.refused, realFlood
		}
		if count.Add(1) == last {
			cancel()
		}
		return resp, nil
	})), r.url)
	r.took = time.Since(start)
}

func (r *realRun) rate() float64 { return float64(r.served.Load()) / r.took.Seconds() / r.best }

func (r *realRun) refusedShare() float64 {
	return float64(r.refused.Load()) / float64(r.served.Load()+r.refused.Load())
}

func (r *realRun) String() string {
	if r.refused.Load() >= realFlood { // too short a run for a rate
		return fmt.Sprintf("flood, %4.1f%% refused, in %.0f s", 100*r.refusedShare(), r.took.Seconds())
	}
	return fmt.Sprintf("rate %.2f, %4.1f%% refused, in %.0f s", r.rate(), 100*r.refusedShare(), r.took.Seconds())
}

// TestRealServers counts requests and not time, so a busy machine only makes it longer.
func TestRealServers(t *testing.T) {
	const enough = 2 * perSecond
	var wg sync.WaitGroup // t.Parallel would run only as many as there are processors
	for _, s := range realServers {
		wg.Go(func() {
			t.Run(s.name, func(t *testing.T) {
				r := s.newRun(t, 50*time.Millisecond)
				r.drive(t, readsFeedback, time.Minute, enough)
				if r.served.Load() < enough || r.refused.Load() > enough {
					t.Errorf("%v: want %d served, and no more than that refused", r, enough)
				}
			})
		})
	}
	wg.Wait()
}

// BenchmarkRealServers runs the servers side by side, since they are mostly idle.
func BenchmarkRealServers(b *testing.B) {
	wanted, err := regexp.Compile(*realRows)
	must(b, err)
	limiters := []contest.Contender{readsFeedback, contest.FixedCap(perHost)}
	for _, settings := range contest.PeerSettings {
		limiters = append(limiters, settings[0])
	}
	for _, c := range limiters {
		b.Run(c.Name, func(b *testing.B) {
			runs := make([]*realRun, len(realServers))
			for i, s := range realServers {
				if wanted.MatchString(s.name) {
					runs[i] = s.newRun(b, *realLatency)
				}
			}
			var wg sync.WaitGroup
			for _, r := range runs {
				if r != nil {
					wg.Go(func() { r.drive(b, c, *realLength, 0) })
				}
			}
			wg.Wait()
			for i, r := range runs {
				if r != nil {
					b.Logf("%-16s %v", realServers[i].name, r)
				}
			}
		})
	}
}
