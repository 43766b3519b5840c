package interop

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/interop/internal/contest"
)

// TestAdaptiveLimitersLearn guards the table against a peer that is wired up
// wrongly, and so would lose unfairly.
func TestAdaptiveLimitersLearn(t *testing.T) {
	// Slow answers keep the number of requests small.
	roomy := simhost.Queues(12, 0.1)
	roomy.Takes = func(*rand.Rand, float64) float64 { return 10 }
	fixed := contest.FixedCap(perHost).Against(t, roomy, 1)
	for _, c := range contest.Contenders() {
		if !strings.HasPrefix(c.Name, "Fixed") {
			if s := c.Against(t, roomy, 1); s.Rate < 1.5*fixed.Rate {
				t.Errorf("%s has a rate of %.2f, and the cap that it starts at has %.2f", c.Name, s.Rate, fixed.Rate)
			}
		}
	}
}

func TestAdaptiveLearnedCapIsRefusedLessThanAIMD(t *testing.T) {
	row := simhost.Sheds(2)
	ours, theirs := contest.LearnedCap.Against(t, row, 1), contest.BestAIMD.Against(t, row, 1)
	if !ours.Meets(row) || ours.Refused >= theirs.Refused {
		t.Errorf("hostlimit has %s, and AIMD has %s", ours.Cell(row), theirs.Cell(row))
	}
}

// BenchmarkAdaptiveHTTP runs two rows on loopback at a tenth of their times. The
// fixed cap is the right one, and shows what the machine's timers allow.
func BenchmarkAdaptiveHTTP(b *testing.B) {
	for _, row := range []simhost.Row{simhost.Sheds(12), simhost.Queues(12, 0.1)} {
		row.Scale, row.Trip = row.Scale/10, 0
		for _, c := range []contest.Contender{contest.LearnedCap, contest.FixedCap(12)} {
			b.Run(row.Name+"/"+c.Name, func(b *testing.B) {
				var s simhost.Score
				for b.Loop() {
					s = overHTTP(b, c, row.Spec)
				}
				b.ReportMetric(s.Rate, "rate")
				b.ReportMetric(100*s.Refused, "%refused")
				b.ReportMetric(s.Latency, "x-latency")
			})
		}
	}
}

func overHTTP(b *testing.B, c contest.Contender, spec simhost.Spec) simhost.Score {
	m := &simhost.Meter{Host: simhost.New(spec, 0)}
	server := testkit.HTTP1.Serve(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(m.Serve()) }))
	base := &http.Transport{MaxIdleConnsPerHost: simhost.Ceiling}
	defer base.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(b.Context(), contest.RunLength(spec))
	defer cancel()
	// The meter is in the server, so it would miss the time spent on the wire.
	var served, took atomic.Int64
	contest.KeepBusy(ctx, b, c.Wrap(b, roundTripFunc(func(req *http.Request) (*http.Response, error) {
		start := time.Now()
		resp, err := base.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusOK {
			served.Add(1)
			took.Add(int64(time.Since(start)))
		}
		return resp, err
	})), server.URL)
	s := m.Score()
	_, own := spec.Best()
	s.Latency = float64(took.Load()) / float64(served.Load()) / (own * float64(spec.Scale))
	return s
}
