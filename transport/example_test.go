package transport_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

// standIn answers in place of the internet, with a status and pairs of headers.
func standIn(status int, headers ...string) http.RoundTripper {
	return baseFunc(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		resp := w.Result()
		resp.Request = r
		return resp, nil
	})
}

func mustGet(client *http.Client, url string) *http.Response {
	resp, err := client.Get(url)
	if err != nil {
		panic(err)
	}
	return resp
}

func ExampleNewClient() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	url := server.URL

	limiter := hostmap.NewLimiter(hostmap.Config{Global: 20, PerHost: 4})
	client := transport.NewClient(limiter) // or transport.Wrap(yourClient, limiter)

	resp, err := client.Get(url) // waits for a slot
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close() // frees it

	fmt.Println(resp.Status, limiter.Stats().InFlight)
	// Output: 404 Not Found 1
}

func ExampleWrap() {
	yours := &http.Client{Transport: standIn(200), Timeout: 10 * time.Second}
	client := transport.Wrap(yours, nil)

	t := client.Transport.(*transport.Transport)
	t.QueueTimeout = time.Millisecond
	t.Limiter.Pause("a.example", time.Minute)

	_, err := client.Get("https://a.example/")
	fmt.Println(t.Timeout, errors.Is(err, hostmap.ErrNotAdmitted))
	// Output: 10s true
}

func ExampleTransport_timeouts() {
	limiter := new(hostmap.Limiter)

	client := &http.Client{Transport: &transport.Transport{
		Limiter:      limiter,
		Timeout:      30 * time.Second, // for the request itself, once it has a slot
		QueueTimeout: time.Minute,      // for the wait for a slot
	}}

	client.CloseIdleConnections()
}

func ExampleTransport_stallTimeout() {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()

	client := &http.Client{Transport: &transport.Transport{
		Timeout:      time.Hour,             // for the largest download
		StallTimeout: 50 * time.Millisecond, // for any one silence
	}}
	_, err := client.Get(server.URL) //nolint:bodyclose // there is no response
	fmt.Println(errors.Unwrap(err))
	// Output: transport: the server stalled: no progress within the StallTimeout of 50ms
}

func ExampleTransport_releaseAtHeaders() {
	t := &transport.Transport{Base: standIn(200, "Content-Type", "text/event-stream"), Limiter: new(hostmap.Limiter)}
	t.ReleaseAtHeaders = func(r *http.Response) bool {
		return strings.HasPrefix(r.Header.Get("Content-Type"), "text/event-stream")
	}

	defer mustGet(&http.Client{Transport: t}, "https://a.example/events").Body.Close()
	fmt.Println(t.Limiter.Stats().InFlight)
	// Output: 0
}

func ExampleTransport_retryAfter() {
	t := &transport.Transport{Base: standIn(429, "Retry-After", "3600"), Limiter: new(hostmap.Limiter)}
	t.MaxRetryAfter = 5 * time.Minute

	defer mustGet(&http.Client{Transport: t}, "https://a.example/").Body.Close()
	fmt.Println(time.Until(t.Limiter.Hosts()["a.example"].PausedUntil).Round(time.Minute))
	// Output: 5m0s
}

// With StrictCaps, a large response counts for as long as it is open. By default, the
// second request would borrow its slot after a second.
func ExampleTransport_strictCaps() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 1<<20))
	}))
	defer server.Close()
	limiter := hostmap.NewLimiter(hostmap.Config{PerHost: 1})
	client := &http.Client{Transport: &transport.Transport{
		Limiter: limiter, StrictCaps: true, QueueTimeout: 1200 * time.Millisecond,
	}}

	first, err := client.Get(server.URL)
	if err != nil {
		panic(err)
	}
	defer first.Body.Close()
	_, err = client.Get(server.URL)
	fmt.Println("refused:", errors.Is(err, hostmap.ErrNotAdmitted))
	// Output: refused: true
}
