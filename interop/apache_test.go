package interop

import (
	"context"
	"errors"
	"fmt"
	"net/http"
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

// timingOut is a limiter with a Timeout. It counts the requests that time out, and sends them again.
func timingOut(c hostmap.Config, timeout time.Duration, count *atomic.Int64) contest.Contender {
	return contest.Contender{Wrap: func(tb testing.TB, base http.RoundTripper) http.RoundTripper {
		rt := &transport.Transport{Base: base, Limiter: testkit.Limiter(tb, c), Timeout: timeout}
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			for {
				resp, err := rt.RoundTrip(req)
				if !errors.Is(err, context.DeadlineExceeded) || req.Context().Err() != nil {
					return resp, err
				}
				count.Add(1)
			}
		})
	}}
}

func newApacheRun(tb testing.TB, latency time.Duration) *realRun {
	r := realServer{start: apache}.newRun(tb, latency)
	r.best = apacheWorkers / latency.Seconds()
	return r
}

// TestApachePrefork is short, so the first overshoot weighs more than in the benchmark.
func TestApachePrefork(t *testing.T) {
	const latency, enough = 20 * time.Millisecond, 1500
	var timedOut atomic.Int64
	r := newApacheRun(t, latency)
	r.drive(t, timingOut(contest.LearningConfig, 25*latency, &timedOut), time.Minute, enough)
	t.Logf("%v, and %d timed out", r, timedOut.Load())
	if r.served.Load() < enough || r.refused.Load() > 0 || timedOut.Load() >= simhost.Ceiling-apacheWorkers {
		t.Errorf("want %d served, and fewer timeouts than one round at the highest cap", enough)
	}
}

// BenchmarkApachePrefork gives each run an Apache of its own, and runs them side by side.
func BenchmarkApachePrefork(b *testing.B) {
	var wg sync.WaitGroup
	for _, timeout := range []time.Duration{2 * time.Second, 5 * time.Second, 10 * time.Second} {
		for name, c := range map[string]hostmap.Config{"hostlimit": contest.LearningConfig, fmt.Sprint("Fixed ", perHost): {PerHost: perHost}} {
			r := newApacheRun(b, 200*time.Millisecond)
			wg.Go(func() {
				var timedOut atomic.Int64
				r.drive(b, timingOut(c, timeout, &timedOut), *realLength, 0)
				share := float64(timedOut.Load()) / float64(timedOut.Load()+r.served.Load())
				b.Logf("%-9s with a Timeout of %3v: %v, %.1f%% timed out", name, timeout, r, 100*share)
			})
		}
	}
	wg.Wait()
}
