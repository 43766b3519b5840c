package interop

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// streaming answers at once, with a body that is too long to be read ahead, and so holds its slot.
var streaming = roundTripFunc(func(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, ContentLength: 1 << 20, Body: io.NopCloser(http.NoBody)}, nil
})

func TestLeakIsNamedThroughARetryingClient(t *testing.T) {
	for _, standard := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			limiter := hostmap.NewLimiter(hostmap.Config{PerHost: 1, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			retrying := retryablehttp.NewClient()
			retrying.Logger, retrying.HTTPClient.Transport = nil, &transport.Transport{Base: streaming, Limiter: limiter}
			get := retrying.Get
			if standard {
				get = retrying.StandardClient().Get
			}
			_, file, line, _ := runtime.Caller(0)
			leaked, err := get("http://a.example/")
			must(t, err)
			defer leaked.Body.Close()

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			borrowed, err := limiter.Acquire(ctx, "a.example")
			must(t, err)
			borrowed.Release()
			synctest.Wait()
			want := fmt.Sprint("taken_at=", file, ":", line+1)
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log lacks %s:\n%s", want, &log)
			}
		})
	}
}

// BenchmarkLogger sends requests through an http.Client that does no I/O.
func BenchmarkLogger(b *testing.B) {
	for name, logger := range map[string]*slog.Logger{"none": nil, "default": slog.Default()} {
		b.Run(name, func(b *testing.B) {
			client := transport.Wrap(&http.Client{Transport: streaming}, hostmap.NewLimiter(hostmap.Config{Logger: logger}))
			for b.Loop() {
				resp, _ := client.Get("http://a.example/")
				_ = resp.Body.Close()
			}
		})
	}
}

func BenchmarkMemoryDelayed(b *testing.B) {
	items := onHosts(million, 1000)
	for b.Loop() {
		before := testkit.LiveHeap()
		q, _ := backlog(b, nil)
		for _, item := range items {
			must(b, q.AddAfter(context.Background(), item, time.Hour))
		}
		b.ReportMetric(float64(testkit.LiveHeap()-before)/million, "B/item")
		q.Close()
		for range q.UntilIdle() {
			continue
		}
	}
}
