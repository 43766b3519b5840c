package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

// The second scene's hosts and settings.
const (
	latency     = 10 * time.Millisecond // of the two hosts that answer
	capacity    = 2                     // of the host that sheds load
	timeout     = 200 * time.Millisecond
	maxPerHost  = 16
	giveUpAfter = 100 * time.Millisecond
)

// A site is a host of the second scene.
type site struct {
	name     string
	requests int
	server   *httptest.Server
}

func newSites() []site {
	working := make(chan struct{}, capacity)
	strong := func(http.ResponseWriter, *http.Request) { time.Sleep(latency) }
	shedding := func(w http.ResponseWriter, _ *http.Request) {
		select {
		case working <- struct{}{}:
			time.Sleep(latency)
			<-working
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	dead := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	return []site{
		{"strong", 480, httptest.NewServer(http.HandlerFunc(strong))},
		{"shedding", 80, httptest.NewServer(http.HandlerFunc(shedding))},
		{"dead", 24, httptest.NewServer(http.HandlerFunc(dead))},
	}
}

// A tally is what became of one site's requests.
type tally struct {
	served, refused, failed, unsent int

	finalCap int
	took     time.Duration // until the last of them had ended
}

func (t *tally) count(status int, err error) {
	switch {
	case errors.Is(err, hostmap.ErrHostDown):
		t.unsent++
	case err != nil:
		t.failed++
	case status == http.StatusOK:
		t.served++
	default:
		t.refused++
	}
}

// showLearning is the second scene.
func showLearning(out io.Writer) {
	sites := newSites()
	for _, s := range sites {
		defer s.server.Close()
	}
	fmt.Fprintf(out, "\nNow three hosts that the limiter knows nothing about. One is strong, one sheds load (it refuses\n"+
		"with a 503 above %d at once), and one is dead (a request fails after %v). Nothing is retried.\n", capacity, timeout)

	config := hostmap.Config{Global: global, PerHost: perHost}
	printTallies(out, fmt.Sprintf("Fixed caps: PerHost %d", perHost), sites, fetchSites(sites, config))

	config.MaxPerHost, config.GiveUpAfter = maxPerHost, giveUpAfter
	title := fmt.Sprintf("Learned caps: the same, with MaxPerHost %d and GiveUpAfter %v", maxPerHost, giveUpAfter)
	printTallies(out, title, sites, fetchSites(sites, config))
}

// fetchSites sends all the sites' requests as one batch, and returns a tally for each site.
func fetchSites(sites []site, config hostmap.Config) []tally {
	limiter := hostmap.NewLimiter(config)
	client := &http.Client{Transport: &transport.Transport{Limiter: limiter, Timeout: timeout}}
	defer client.CloseIdleConnections()

	var batch []int // each item is the index of its site
	for i, s := range sites {
		batch = append(batch, slices.Repeat([]int{i}, s.requests)...)
	}
	key := func(i int) string { return hostmap.Key(sites[i].server.URL) }
	status := func(ctx context.Context, i int) (int, error) { return fetchStatus(ctx, client, sites[i].server.URL) }

	tallies, began := make([]tally, len(sites)), time.Now()
	for i, r := range hostmap.StreamUnordered(context.Background(), limiter, len(batch), slices.Values(batch), key, status) {
		tallies[i].count(r.Value, r.Err)
		tallies[i].took = time.Since(began)
	}

	remembered := limiter.Hosts()
	for i := range tallies {
		tallies[i].finalCap = config.PerHost // an idle host is listed only if something was learned
		host, listed := remembered[key(i)]
		if listed {
			tallies[i].finalCap = host.Limit
		}
	}
	return tallies
}

func fetchStatus(ctx context.Context, client *http.Client, url string) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func printTallies(out io.Writer, title string, sites []site, tallies []tally) {
	const row = "  %-8v  %6v  %7v  %6v  %8v  %9v  %6v\n"
	fmt.Fprintf(out, "\n%s\n", title)
	fmt.Fprintf(out, row, "", "served", "refused", "failed", "not sent", "final cap", "time")
	for i, t := range tallies {
		fmt.Fprintf(out, row, sites[i].name, t.served, t.refused, t.failed, t.unsent, t.finalCap, fmt.Sprintf("%.2f s", t.took.Seconds()))
	}
}
