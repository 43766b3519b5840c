package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

const demoDelay = 300 * time.Millisecond

var demoSeeds = []string{"http://shop.example", "http://slow.example"}

// demo crawls a small web on one local server, and shows what that server saw.
func (c *crawler) demo(ctx context.Context, _ []string, out io.Writer) error {
	w := &web{arrivals: map[string][]time.Time{}}
	server := httptest.NewServer(w)
	defer server.Close()
	c.base = dialOnly(server)
	return c.crawlWeb(ctx, w, out)
}

func (c *crawler) crawlWeb(ctx context.Context, w *web, out io.Writer) error {
	c.retryIn, c.giveUpAfter = 400*time.Millisecond, 500*time.Millisecond
	err := c.crawl(ctx, demoSeeds, out)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Fprintf(out, "\nshop.example and its subdomains had at most %d requests open together.\n", w.shopPeak)
	fmt.Fprintf(out, "slow.example asked for %v between requests, and its shortest gap was %v.\n",
		demoDelay, shortestGap(w.arrivals["slow.example"]).Round(10*time.Millisecond))
	fmt.Fprintf(out, "dead.shop.example has 20 pages, and was tried %d times.\n", len(w.arrivals["dead.shop.example"]))
	fmt.Fprintf(out, "other.example is not a seed's domain, and got %d requests.\n", len(w.arrivals["other.example"]))
	return nil
}

// dialOnly sends the requests for every host to server.
func dialOnly(server *httptest.Server) http.RoundTripper {
	return &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}}
}

// A web plays every site of the demo.
type web struct {
	mu                 sync.Mutex
	arrivals           map[string][]time.Time // by host
	shopOpen, shopPeak int
	flakyFailed        bool
}

func (w *web) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	shop, page := 0, r.Host+r.URL.Path
	if strings.HasSuffix(r.Host, "shop.example") {
		shop = 1
	}
	w.mu.Lock()
	w.arrivals[r.Host] = append(w.arrivals[r.Host], time.Now())
	w.shopOpen += shop
	w.shopPeak = max(w.shopPeak, w.shopOpen)
	fail := page == "shop.example/flaky" && !w.flakyFailed
	w.flakyFailed = w.flakyFailed || fail
	w.mu.Unlock()
	time.Sleep(30 * time.Millisecond)
	w.mu.Lock()
	w.shopOpen -= shop
	w.mu.Unlock()

	var links []string
	switch {
	case strings.HasPrefix(r.Host, "dead."):
		panic(http.ErrAbortHandler) // hangs up
	case fail:
		rw.WriteHeader(http.StatusBadGateway)
	case page == "slow.example/robots.txt":
		fmt.Fprintln(rw, "User-agent: *\nCrawl-delay:", demoDelay.Seconds())
	case page == "shop.example/robots.txt":
		fmt.Fprintln(rw, "User-agent: *\nDisallow: /admin/")
	case r.URL.Path == "/robots.txt":
		http.NotFound(rw, r)
	case page == "shop.example/away":
		http.Redirect(rw, r, "http://other.example/", http.StatusFound)
	case page == "shop.example/":
		links = []string{"/flaky", "/away", "/admin/delete", "//blog.shop.example", "//help.shop.example", "//other.example"}
		for i := range 20 {
			links = append(links, fmt.Sprint("//dead.shop.example/", i))
		}
	default:
		links = []string{"/", "/a", "/a#top", "b"}
	}
	for _, link := range links {
		fmt.Fprintf(rw, "<a href=%q>link</a>", link)
	}
}

func shortestGap(times []time.Time) time.Duration {
	var gaps []time.Duration
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, times[i].Sub(times[i-1]))
	}
	if gaps == nil {
		return 0
	}
	return slices.Min(gaps)
}
