// Package contest runs hostlimit and other adaptive limiters against the same simulated hosts.
package contest

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// flood is the number of refusals that ends a run. A limiter that ignores them
// draws millions, which take minutes to simulate, and by now it has missed its
// target whatever follows.
const flood = 100_000

// RunLength returns how long a run against a host lasts.
func RunLength(s simhost.Spec) time.Duration { return simhost.Length * s.Scale }

// KeepBusy keeps requests waiting at rt until ctx ends.
func KeepBusy(ctx context.Context, tb testing.TB, rt http.RoundTripper, url string) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	testkit.Must(tb, err)
	deadline, _ := ctx.Deadline()
	var wg sync.WaitGroup
	for range simhost.Backlog {
		wg.Go(func() {
			for ctx.Err() == nil {
				resp, err := rt.RoundTrip(req)
				if err == nil {
					resp.Body.Close()
				} else if ctx.Err() == nil && time.Now().Before(deadline) {
					tb.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

// A Showing is a contender's mean score on one row. If a run was flooded, only
// Refused means anything.
type Showing struct {
	simhost.Score
	flooded bool
}

// Meets reports whether the score reaches the row's target.
func (s Showing) Meets(row simhost.Row) bool { return !s.flooded && !row.Misses(s.Score) }

// Cell returns the score as a cell of a Markdown table, in bold if it meets the target.
func (s Showing) Cell(row simhost.Row) string {
	text := fmt.Sprintf("%.2f", s.Rate)
	switch {
	case s.flooded:
		text = "flood"
	case row.Target.Refused > 0:
		text += fmt.Sprintf(", %.1f%%", 100*s.Refused)
	case row.Target.Latency > 0:
		text += fmt.Sprintf(", %.2f×", s.Latency)
	}
	if s.Meets(row) {
		return "**" + text + "**"
	}
	return text
}

// Against runs the contender against a row's host on a simulated clock, once for each seed.
func (c Contender) Against(t *testing.T, row simhost.Row, seeds uint64) (mean Showing) {
	for seed := range seeds {
		synctest.Test(t, func(t *testing.T) {
			m := &simhost.Meter{Host: simhost.New(row.Spec, seed)}
			ctx, cancel := context.WithTimeout(t.Context(), RunLength(row.Spec))
			defer cancel()
			var refused atomic.Int64
			KeepBusy(ctx, t, c.Wrap(t, testkit.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
				resp, err := m.RoundTrip(req)
				if err == nil && resp.StatusCode != http.StatusOK && refused.Add(1) == flood {
					cancel()
				}
				return resp, err
			})), "http://h/")
			s, n := m.Score(), float64(seeds)
			mean.Rate += s.Rate / n
			mean.Refused += s.Refused / n
			mean.Latency += s.Latency / n
			mean.flooded = mean.flooded || refused.Load() >= flood
		})
	}
	return mean
}
