package e2e

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// These hosts fail for a spell, or for some URLs. Each runs net/http's server.

// runBatch fetches n URLs of one host, which answers each after latency.
func runBatch(t *testing.T, c hostmap.Config, n int, latency time.Duration, status func(i int, since time.Duration) int) (took time.Duration, failed int) {
	synctest.Test(t, func(t *testing.T) {
		start, l := time.Now(), testkit.Limiter(t, c)
		base := testkit.HTTP2.ServeInMemory(t, func(w http.ResponseWriter, r *http.Request) {
			i, _ := strconv.Atoi(r.URL.Path[1:])
			time.Sleep(latency)
			w.WriteHeader(status(i, time.Since(start)))
		})
		client := &http.Client{Transport: &transport.Transport{Base: base, Limiter: l, Feedback: transport.ReadFeedback}}
		urls := make([]string, n)
		for i := range urls {
			urls[i] = "http://a.example/" + strconv.Itoa(i)
		}
		results := hostmap.Map(t.Context(), l, urls, hostmap.Key, func(_ context.Context, url string) (bool, error) {
			resp, err := client.Get(url)
			return err == nil && resp.StatusCode == http.StatusOK, closed(resp, err)
		})
		took, failed = time.Since(start), len(slices.DeleteFunc(results, func(r hostmap.Result[bool]) bool { return r.Value }))
	})
	return took, failed
}

func statusIf(fails bool, status int) int {
	if fails {
		return status
	}
	return http.StatusOK
}

func TestSpellOfFailuresCostsLittleOfABatch(t *testing.T) {
	const n = 5000
	for _, latency := range []time.Duration{5 * time.Millisecond, 100 * time.Millisecond} {
		took, failed := runBatch(t, learning, n, latency, func(_ int, since time.Duration) int {
			return statusIf(since > 20*latency && since < 2*time.Minute, http.StatusBadGateway)
		})
		if t.Logf("%d of %d failed, in %v", failed, n, took); failed > n/20 || took > 2*time.Minute+n*latency/4 {
			t.Fail()
		}
	}
}

func TestBatchEndsAlthoughEverythingFails(t *testing.T) {
	took, _ := runBatch(t, learning, 200, 50*time.Millisecond, func(int, time.Duration) int { return http.StatusInternalServerError })
	if took > 200*time.Second {
		t.Errorf("200 requests took %v", took)
	}
}

func TestStretchOfBadURLsCostsLittle(t *testing.T) {
	for _, c := range []struct {
		n, maxPerHost int
		latency       time.Duration
	}{{3000, 4, 200 * time.Millisecond}, {2500, 8, 500 * time.Millisecond}, {5000, 64, time.Second}} {
		run := func(bad int) time.Duration {
			took, _ := runBatch(t, hostmap.Config{Global: 100, MaxPerHost: c.maxPerHost}, c.n, c.latency, func(i int, _ time.Duration) int {
				return statusIf(i >= c.n/3 && i < c.n/3+bad, http.StatusServiceUnavailable)
			})
			return took
		}
		if clean, spoiled := run(0), run(30); spoiled > clean*3/2 {
			t.Errorf("%+v: %v, and %v without the bad URLs", c, spoiled, clean)
		} else {
			t.Logf("%+v: %.2f times %v", c, float64(spoiled)/float64(clean), clean)
		}
	}
}

func TestBodiesThatNeverEndEarnNoHigherCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{Global: 64, MaxPerHost: 64})
		client := &http.Client{Transport: &transport.Transport{Base: testkit.HTTP2.ServeInMemory(t, stall(nil)), Limiter: l, Timeout: 10 * time.Minute}}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
		defer cancel()
		var peaks testkit.Peaks
		hostmap.Map(ctx, l, repeat("http://a.example/", 500), hostmap.Key, func(_ context.Context, url string) (int64, error) {
			resp, err := client.Get(url)
			if err != nil {
				return 0, err
			}
			defer resp.Body.Close()
			defer peaks.Enter("a")()
			return io.Copy(io.Discard, resp.Body)
		})
		peaks.Want(t, hostmap.DefaultPerHost, hostmap.DefaultPerHost)
	})
}

func TestStretchOfURLsThatHangCostsLittle(t *testing.T) {
	run := func(c hostmap.Config) (took time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			start, l := time.Now(), testkit.Limiter(t, c)
			client := &http.Client{Transport: &transport.Transport{Base: patchyHost{}, Limiter: l, Timeout: 30 * time.Second}}
			fetchBy(t, "Map", l, client, slices.Concat(repeat(hangURL, 20), repeat(goodURL, 1000)))
			took = time.Since(start)
		})
		return took
	}
	if fixed, learned := run(hostmap.Config{}), run(learning); learned > fixed*3/2 {
		t.Errorf("took %v, and %v under the fixed cap", learned, fixed)
	}
}

func TestOneRefusalAmongFailuresLeavesNoLongGap(t *testing.T) {
	took, _ := runBatch(t, learning, 600, 50*time.Millisecond, func(i int, _ time.Duration) int {
		return http.StatusInternalServerError + 3*(i%20/19)
	})
	if took > time.Hour {
		t.Errorf("600 requests took %v", took)
	}
}

func TestHostThatServesNothingGetsNoLongGap(t *testing.T) {
	for _, latency := range []time.Duration{time.Millisecond, 50 * time.Millisecond, 900 * time.Millisecond} {
		took, _ := runBatch(t, learning, 300, latency, func(int, time.Duration) int { return http.StatusServiceUnavailable })
		if t.Logf("300 requests of %v took %v", latency, took); took > 6*time.Minute {
			t.Fail()
		}
	}
}

func TestHostThatStopsServingGetsNoLongGap(t *testing.T) {
	took, _ := runBatch(t, learning, 300, 50*time.Millisecond, func(_ int, since time.Duration) int {
		if since < 200*time.Millisecond {
			return http.StatusOK
		}
		return http.StatusServiceUnavailable
	})
	if took > 8*time.Minute {
		t.Errorf("300 requests took %v", took)
	}
}
