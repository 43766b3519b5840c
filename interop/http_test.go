package interop

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/gocolly/colly/v2"
	"golang.org/x/sync/errgroup"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// Each way fetches all the URLs through base, under both caps as best it can.
// Where a peer lacks a global cap, it gets one that is taken after the host's,
// so that a full host holds up no other.
var httpWays = []struct {
	name  string
	fetch func(base *http.Transport, urls []string) error
}{
	{"hostlimit", viaHostlimit(hostmap.Arrival)},
	{"hostlimit-LongestQueue", viaHostlimit(hostmap.LongestQueue)},
	{"errgroup", viaMapper(withErrgroup)},
	{"semaphores", viaMapper(withGoroutines)},
	{"MaxConnsPerHost", viaMaxConns},
	{"colly", viaColly},
	{"failsafe", viaBulkheads},
}

func viaHostlimit(order hostmap.Order) func(*http.Transport, []string) error {
	return func(base *http.Transport, urls []string) error {
		l := hostmap.NewLimiter(hostmap.Config{Order: order})
		return firstError(hostmap.Map(context.Background(), l, urls, hostmap.Key, download(&transport.Transport{Base: base, Limiter: l})))
	}
}

func viaMapper(run mapper[string]) func(*http.Transport, []string) error {
	return func(base *http.Transport, urls []string) error {
		return firstError(run(urls, hostmap.Key, download(base)))
	}
}

func viaMaxConns(base *http.Transport, urls []string) error {
	base.MaxConnsPerHost = perHost
	slots := make(chan struct{}, global)
	return each(urls, func(url string) error {
		take := sync.OnceFunc(func() { slots <- struct{}{} })
		defer func() { take(); <-slots }()
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { take() }}
		_, err := download(base)(httptrace.WithClientTrace(context.Background(), trace), url)
		return err
	})
}

// viaColly has a rule for each host, since one rule is one budget for all that it matches.
func viaColly(base *http.Transport, urls []string) error {
	c, slots, errs := colly.NewCollector(colly.Async()), make(chan struct{}, global), make(chan error, len(urls)+1)
	c.SetRequestTimeout(0)
	c.OnError(func(_ *colly.Response, err error) { errs <- err })
	c.WithTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		slots <- struct{}{}
		defer func() { <-slots }()
		return base.RoundTrip(r)
	}))
	for host := range perKey(urls, func() bool { return true }) {
		if err := c.Limit(&colly.LimitRule{DomainGlob: host, Parallelism: perHost}); err != nil {
			return err
		}
	}
	for _, url := range urls {
		if err := c.Visit(url); err != nil {
			return err
		}
	}
	c.Wait()
	errs <- nil
	return <-errs
}

func viaBulkheads(base *http.Transport, urls []string) error {
	ctx, all := context.Background(), bulkhead.New[int](global)
	hosts := perKey(urls, func() bulkhead.Bulkhead[int] { return bulkhead.New[int](perHost) })
	return each(urls, func(url string) error {
		for _, b := range []bulkhead.Bulkhead[int]{hosts[hostmap.Key(url)], all} {
			if err := b.AcquirePermit(ctx); err != nil {
				return err
			}
			defer b.ReleasePermit()
		}
		_, err := download(base)(ctx, url)
		return err
	})
}

func perKey[V any](urls []string, value func() V) map[string]V {
	m := map[string]V{}
	for _, url := range urls {
		m[hostmap.Key(url)] = value()
	}
	return m
}

func each(urls []string, fetch func(string) error) error {
	var g errgroup.Group
	for _, url := range urls {
		g.Go(func() error { return fetch(url) })
	}
	return g.Wait()
}

func firstError(results []hostmap.Result[int]) error {
	for _, r := range results {
		if r.Err != nil {
			return r.Err
		}
	}
	return nil
}

func download(rt http.RoundTripper) func(context.Context, string) (int, error) {
	client := &http.Client{Transport: rt}
	return func(ctx context.Context, url string) (int, error) {
		req, err := http.NewRequestWithContext(ctx, "GET", url, nil)
		if err != nil {
			return 0, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return resp.StatusCode, err
	}
}

// serveMany returns servers, and a maker of transports that trust them.
func serveMany(b *testing.B, p testkit.Protocol, n int, h http.HandlerFunc) (servers []*httptest.Server, newBase func() *http.Transport) {
	for range n {
		servers = append(servers, p.Serve(b, h))
	}
	return servers, func() *http.Transport {
		base := &http.Transport{MaxIdleConnsPerHost: global, ForceAttemptHTTP2: true}
		if p == testkit.HTTP2 {
			base.TLSClientConfig = &tls.Config{RootCAs: servers[0].Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
		}
		return base
	}
}

func heapAndStacks() int64 {
	var m runtime.MemStats
	heap := testkit.LiveHeap()
	runtime.ReadMemStats(&m)
	return heap + int64(m.StackInuse)
}

// BenchmarkPeers sends the shuffled batch of TestBatchTime, at 0.4 of its times.
// Memory is weighed a tenth of the way in, and includes the servers' connections.
func BenchmarkPeers(b *testing.B) {
	rng := rand.New(rand.NewPCG(0, 0))
	chores := shuffled(rng, choresOn(rng, 0, fortyHosts))
	for i := range chores {
		chores[i].takes = chores[i].takes * 2 / 5
	}
	for _, p := range []testkit.Protocol{testkit.HTTP1, testkit.HTTP2} {
		for _, way := range httpWays {
			b.Run(fmt.Sprint(p, "/", way.name), func(b *testing.B) {
				var peaks testkit.Peaks
				servers, newBase := serveMany(b, p, 40, func(w http.ResponseWriter, r *http.Request) {
					defer peaks.Enter(r.Host)()
					takes, _ := time.ParseDuration(r.URL.RawQuery)
					time.Sleep(takes)
					hello(w, r)
				})
				urls := make([]string, len(chores))
				for i, c := range chores {
					urls[i] = fmt.Sprintf("%s/%d?%v", servers[c.host].URL, i, c.takes)
				}
				var took time.Duration
				var memory int64
				for b.Loop() {
					base, before, weighed := newBase(), heapAndStacks(), make(chan int64)
					time.AfterFunc(lowerBound(chores)/10, func() { weighed <- heapAndStacks() })
					start := time.Now()
					must(b, way.fetch(base, urls))
					took, memory = time.Since(start), <-weighed-before
					base.CloseIdleConnections()
				}
				all, oneHost := peaks.Max()
				b.ReportMetric(float64(took)/float64(lowerBound(chores)), "x-bound")
				b.ReportMetric(float64(all), "peak")
				b.ReportMetric(float64(oneHost), "host-peak")
				b.ReportMetric(float64(memory)/1e6, "MB")
			})
		}
	}
}

// BenchmarkThroughput has 20 workers send to 5 hosts, with and without the caps.
// The two take short turns over the same connections, so that drift hits both.
func BenchmarkThroughput(b *testing.B) {
	const perWorker = 50
	for _, p := range []testkit.Protocol{testkit.HTTP1, testkit.HTTP2} {
		b.Run(string(p), func(b *testing.B) {
			servers, newBase := serveMany(b, p, global/perHost, hello)
			var urls []string
			for i := range global {
				urls = append(urls, servers[i/perHost].URL)
			}
			base := newBase()
			turn := func(rt http.RoundTripper) time.Duration {
				start, get := time.Now(), download(rt)
				must(b, each(urls, func(url string) (err error) {
					for i := 0; i < perWorker && err == nil; i++ {
						_, err = get(context.Background(), url)
					}
					return err
				}))
				return time.Since(start)
			}
			turn(base)
			capped := &transport.Transport{Base: base}
			var bare, ours time.Duration
			for b.Loop() {
				bare += turn(base)
				ours += turn(capped) + turn(capped)
				bare += turn(base)
			}
			requests := float64(b.N * 2 * global * perWorker)
			b.ReportMetric(requests/bare.Seconds(), "bare-req/s")
			b.ReportMetric(requests/ours.Seconds(), "capped-req/s")
			b.ReportMetric(bare.Seconds()/ours.Seconds(), "ratio")
		})
	}
}
