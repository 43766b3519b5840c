package transport_test

import (
	"context"
	"errors"
	"expvar"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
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

	client := transport.NewClient(limiter)
	t := client.Transport.(*transport.Transport)
	t.Timeout = 30 * time.Second // for the request itself, once it has a slot
	t.QueueTimeout = time.Minute // for the wait for a slot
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

func ExampleTransport_subdomains() {
	t := &transport.Transport{Base: standIn(200), Limiter: new(hostmap.Limiter)}
	t.Key = func(r *http.Request) string {
		key := hostmap.URLKey(r.URL)
		if strings.HasSuffix(key, ".wiki.example") {
			return "wiki.example"
		}
		return key
	}

	client := &http.Client{Transport: t}
	defer mustGet(client, "https://en.wiki.example/").Body.Close()
	defer mustGet(client, "https://de.wiki.example/").Body.Close()
	fmt.Println(t.Limiter.Hosts()["wiki.example"].InFlight)
	// Output: 2
}

func Example_logSlowAdmissions() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == "waited" { // these vary
				return slog.Attr{}
			}
			return a
		},
	}))

	limiter := hostmap.NewLimiter(hostmap.Config{
		Observe: func(ctx context.Context, e hostmap.Event) {
			if e.Kind != hostmap.Released && e.Waited > 100*time.Millisecond {
				logger.WarnContext(ctx, "slow admission", "host", e.Key, "outcome", e.Kind, "waited", e.Waited)
			}
		},
	})

	limiter.Pause("a.example", 300*time.Millisecond)
	defer mustGet(transport.Wrap(&http.Client{Transport: standIn(200)}, limiter), "https://a.example/").Body.Close()
	// Output: level=WARN msg="slow admission" host=a.example outcome=admitted
}

func Example_expvar() {
	limiter := new(hostmap.Limiter)
	if expvar.Get("hostlimit") == nil { // a name can be published once
		expvar.Publish("hostlimit", expvar.Func(func() any { return limiter.Stats() }))
	}
	fmt.Println(expvar.Get("hostlimit"))
	// Output: {"Limit":20,"InFlight":0,"Waiting":0,"TasksRunning":0,"TasksWaiting":0}
}

func Example_findAnUnclosedBody() {
	limiter := new(hostmap.Limiter)
	mustGet(transport.Wrap(&http.Client{Transport: standIn(200)}, limiter), "https://a.example/") // never closed

	for host, s := range limiter.Hosts() {
		if s.InFlight > 0 {
			fmt.Printf("%s holds %d of %d slots, and %d wait\n", host, s.InFlight, s.Limit, s.Waiting)
		}
	}
	// Output: a.example holds 1 of 4 slots, and 0 wait
}
