package interop

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// holders runs a benchmark for each way to call work while holding a slot.
func holders(b *testing.B, bench func(b *testing.B, hold func(key string, work func()))) {
	ctx := context.Background()
	b.Run("hostlimit", func(b *testing.B) {
		l := new(hostmap.Limiter)
		b.ReportAllocs()
		bench(b, func(key string, work func()) {
			slot, _ := l.Acquire(ctx, key)
			work()
			slot.Release()
		})
	})
	b.Run("semaphores", func(b *testing.B) {
		s := newSemaphores()
		b.ReportAllocs()
		bench(b, func(key string, work func()) {
			h, _ := s.acquire(ctx, key)
			work()
			s.release(h)
		})
	})
}

func BenchmarkAcquireAlone(b *testing.B) {
	keys := onHosts(40, 40)
	holders(b, func(b *testing.B, hold func(string, func())) {
		for i := range b.N {
			hold(keys[i%40], func() {})
		}
	})
}

func BenchmarkAcquireContended(b *testing.B) { benchCrowd(b, runtime.Gosched) }

// BenchmarkAcquireHammered does nothing while holding, so it times lock contention alone.
func BenchmarkAcquireHammered(b *testing.B) { benchCrowd(b, func() {}) }

func benchCrowd(b *testing.B, work func()) {
	const goroutines = 256
	keys := onHosts(40, 40)
	holders(b, func(b *testing.B, hold func(string, func())) {
		var wg sync.WaitGroup
		for g := range goroutines {
			wg.Go(func() {
				for i := g; i < b.N; i += goroutines {
					hold(keys[(g+i/goroutines)%40], work)
				}
			})
		}
		wg.Wait()
	})
}

func benchMap(b *testing.B, name string, run mapper[string], items []string) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			run(items, itself, nothing)
		}
	})
}

func BenchmarkMap(b *testing.B) {
	items := onHosts(300_000, 1000)
	benchMap(b, "hostlimit", withMap[string](hostmap.Config{}), items)
	benchMap(b, "errgroup", withErrgroup, items)
	benchMap(b, "hostlimit-x0.1", withMap[string](hostmap.Config{}), onHosts(30_000, 100))
	benchMap(b, "hostlimit-x10", withMap[string](hostmap.Config{}), onHosts(3_000_000, 10_000))
}

// BenchmarkFeatureCost times one operation among n others that are pending.
func BenchmarkFeatureCost(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		keys := onHosts(n, n)
		// each reports the mean over a fresh limiter's n operations.
		each := func(name string, c hostmap.Config, op func(l *hostmap.Limiter, i int)) {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				for b.Loop() {
					l := hostmap.NewLimiter(c)
					for i := range n {
						op(l, i)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/op")
			})
		}
		use := func(l *hostmap.Limiter, i int) {
			slot, _ := l.Acquire(context.Background(), keys[i])
			slot.Release()
		}
		each("paced", hostmap.Config{Interval: time.Second}, use)
		each("paused", hostmap.Config{}, func(l *hostmap.Limiter, i int) {
			l.Pause(keys[i], time.Second+time.Duration(i*7919%n)*time.Microsecond)
		})
		each("rules", hostmap.Config{}, func(l *hostmap.Limiter, i int) {
			l.SetRule(keys[i], hostmap.Rule{Limit: 2})
			use(l, i)
		})
		b.Run(fmt.Sprintf("priorities/%d", n), func(b *testing.B) { benchPriorities(b, n, 7919) })
		b.Run(fmt.Sprintf("one-priority/%d", n), func(b *testing.B) { benchPriorities(b, n, 0) })
	}
}

// benchPriorities queues n callers on one host, and then lets them all through.
func benchPriorities(b *testing.B, n, stride int) {
	for b.Loop() {
		l := hostmap.NewLimiter(hostmap.Config{PerHost: 1})
		first, _ := l.Acquire(context.Background(), "host")
		var wg sync.WaitGroup
		for i := range n {
			wg.Go(func() {
				slot, _ := l.Acquire(hostmap.WithPriority(context.Background(), i*stride%n), "host")
				slot.Release()
			})
		}
		for l.Stats().Waiting < n {
			runtime.Gosched()
		}
		first.Release()
		wg.Wait()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/op")
}

type roundTripFunc = testkit.RoundTripFunc

// BenchmarkRoundTrip has a base that does no I/O, so the difference is ours.
func BenchmarkRoundTrip(b *testing.B) {
	base := roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: 200, ContentLength: -1, Body: io.NopCloser(http.NoBody)}, nil
	})
	req := httptest.NewRequest("GET", "https://host.example/page", nil)
	bench := func(name string, rt http.RoundTripper) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				resp, _ := rt.RoundTrip(req)
				_, _ = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close()
			}
		})
	}
	bench("hostlimit", &transport.Transport{Base: base})
	bench("base", base)
}

// BenchmarkCloseUnread closes a body of 1 MB from a quick server, without reading it.
func BenchmarkCloseUnread(b *testing.B) {
	megabyte := make([]byte, 1<<20)
	server := testkit.HTTP1.Serve(b, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(megabyte) })
	for name, timeout := range map[string]time.Duration{"default": 0, "Timeout": time.Minute} {
		b.Run(name, func(b *testing.B) {
			client := &http.Client{Transport: &transport.Transport{Timeout: timeout}}
			for b.Loop() {
				resp, err := client.Get(server.URL)
				must(b, err)
				must(b, resp.Body.Close())
			}
		})
	}
}
