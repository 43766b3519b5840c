package interop

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/interop/internal/contest"
)

// inBubble runs c against m on a fake clock.
func inBubble(t *testing.T, c contest.Contender, m middleware, latency time.Duration) *realRun {
	r := &realRun{best: perSecond, took: 20 * time.Second}
	synctest.Test(t, func(t *testing.T) {
		// A bubble begins in 2000, when seconds since 1970 were few enough to read as a wait.
		time.Sleep(time.Until(time.Date(2026, time.January, 1, 0, 0, 0, 4e8, time.UTC)))
		h := m(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(latency) }))
		ctx, cancel := context.WithTimeout(t.Context(), r.took)
		defer cancel()
		contest.KeepBusy(ctx, t, c.Wrap(t, roundTripFunc(func(req *http.Request) (*http.Response, error) {
			time.Sleep(200 * time.Microsecond) // the network
			w := httptest.NewRecorder()
			req = req.Clone(ctx)
			req.RemoteAddr = "127.0.0.1:1"
			h.ServeHTTP(w, req)
			resp := w.Result()
			resp.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
			if resp.StatusCode == http.StatusOK {
				r.served.Add(1)
			} else {
				r.refused.Add(1)
			}
			return resp, nil
		})), "http://h/")
	})
	return r
}

// These limiters round their resets to whole seconds, and two of them refill all the time.
func TestResetsInWholeSeconds(t *testing.T) {
	// A fixed cap that is high enough leaves the headers to set the rate.
	c := readingFeedback(hostmap.Config{PerHost: 6})
	for name, m := range map[string]middleware{"httprate": behindHTTPRate, "ulule": behindUlule, "throttled": behindThrottled} {
		for _, latency := range []time.Duration{10 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond} {
			r := inBubble(t, c, m, latency)
			if r.rate() < 0.85 || r.refusedShare() > 0.01 {
				t.Errorf("%s with answers in %v: %v", name, latency, r)
			}
		}
	}
}
