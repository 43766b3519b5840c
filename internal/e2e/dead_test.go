package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// A brokenNet answers in 100 ms, except for the hosts that an outage covers.
type brokenNet struct {
	prefix      string // of the hosts that fail
	from, until time.Duration
	refuses     bool // at once; otherwise they hang

	begun time.Time
}

const neverBack = 1000 * time.Hour

func (n *brokenNet) RoundTrip(req *http.Request) (*http.Response, error) {
	var answer <-chan time.Time
	switch now := time.Since(n.begun); {
	case !strings.HasPrefix(req.URL.Host, n.prefix) || now < n.from || now >= n.until:
		answer = time.After(100 * time.Millisecond)
	case n.refuses:
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	select {
	case <-answer:
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: req}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

// A deadRun is a client on a brokenNet, in a bubble.
type deadRun struct {
	*testing.T
	limiter *hostmap.Limiter
	client  *http.Client
	tasks   bool
}

func onBrokenNet(t *testing.T, n brokenNet, giveUpAfter time.Duration, tasks bool, script func(deadRun)) {
	synctest.Test(t, func(t *testing.T) {
		n.begun = time.Now()
		l := testkit.Limiter(t, hostmap.Config{GiveUpAfter: giveUpAfter})
		script(deadRun{t, l, &http.Client{Transport: &transport.Transport{Base: &n, Limiter: l, Timeout: 5 * time.Second}}, tasks})
	})
}

func aloneAndInMap(t *testing.T, test func(t *testing.T, tasks bool)) {
	t.Run("client", func(t *testing.T) { test(t, false) })
	t.Run("Map", func(t *testing.T) { test(t, true) })
}

// A deadTally counts how the requests of a batch ended.
type deadTally struct {
	Served, Failed, Refused int
	Healthy, All            time.Duration // when the last one ended
}

func (r deadRun) fetch(ctx context.Context, urls []string) (sum deadTally) {
	begun := time.Now()
	get := func(ctx context.Context, url string) (time.Duration, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err == nil {
			err = closed(r.client.Do(req))
		}
		return time.Since(begun), err
	}
	results := make([]hostmap.Result[time.Duration], len(urls))
	if r.tasks {
		results = hostmap.Map(ctx, r.limiter, urls, hostmap.Key, get)
	} else {
		var wg sync.WaitGroup
		for i, url := range urls {
			wg.Go(func() { results[i].Value, results[i].Err = get(ctx, url) })
			synctest.Wait() // so that they queue in order
		}
		wg.Wait()
	}
	sum.All = time.Since(begun)
	for i, result := range results {
		switch {
		case errors.Is(result.Err, hostmap.ErrHostDown):
			sum.Refused++
		case result.Err != nil:
			sum.Failed++
		case result.Value > 0:
			sum.Served++
		default:
			r.Errorf("item %d has no result", i)
		}
		if strings.Contains(urls[i], "healthy") {
			sum.Healthy = max(sum.Healthy, result.Value)
		}
	}
	return sum
}

func urlsOn(name string, hosts, each int) (urls []string) {
	for i := range hosts * each {
		urls = append(urls, fmt.Sprintf("http://%s%d.test/", name, i/each))
	}
	return urls
}

// behindDeadHosts returns the tally under a GiveUpAfter of a minute. Under -v it
// also runs without, to compare.
func behindDeadHosts(t *testing.T, n brokenNet, healthyEach int, tasks bool) (with deadTally) {
	urls := append(urlsOn("dead", 8, 30), urlsOn("healthy", 60, healthyEach)...)
	onBrokenNet(t, n, time.Minute, tasks, func(r deadRun) { with = r.fetch(r.Context(), urls) })
	t.Logf("with GiveUpAfter: %+v", with)
	if testing.Verbose() {
		onBrokenNet(t, n, 0, tasks, func(r deadRun) { r.Logf("without: %+v", r.fetch(r.Context(), urls)) })
	}
	return with
}

func TestDeadHostsAreSteppedAround(t *testing.T) {
	aloneAndInMap(t, func(t *testing.T, tasks bool) {
		got := behindDeadHosts(t, brokenNet{prefix: "dead", until: neverBack}, 100, tasks)
		if got.Healthy > 52*time.Second || got.All > 135*time.Second {
			t.Error("want the healthy ones within 52 s, and all within 135 s")
		}
		if got.Served != 6000 || got.Refused == 0 {
			t.Error("want all the healthy ones served, and the dead given up on")
		}
	})
}

func TestShortOutageRefusesNothing(t *testing.T) {
	each := 15
	if testing.Verbose() {
		each = 100 // the full batch, for the figures
	}
	for name, n := range map[string]brokenNet{
		"dead for 15s":            {prefix: "dead", until: 15 * time.Second},
		"all refuse from 2 to 6s": {from: 2 * time.Second, until: 6 * time.Second, refuses: true},
	} {
		t.Run(name, func(t *testing.T) {
			aloneAndInMap(t, func(t *testing.T, tasks bool) {
				// Each host may lose what was in flight, what followed its first failures, and a few tries.
				hosts := map[string]int{"dead": 8, "": 68}[n.prefix]
				if got := behindDeadHosts(t, n, each, tasks); got.Refused > 0 || got.Failed == 0 || got.Failed > 8*hosts {
					t.Errorf("want none refused, and 1 to %d failed", 8*hosts)
				}
			})
		})
	}
}

func TestHostThatWasGivenUpOnIsUsedAgain(t *testing.T) {
	const back = 200 * time.Second
	aloneAndInMap(t, func(t *testing.T, tasks bool) {
		onBrokenNet(t, brokenNet{until: back}, time.Minute, tasks, func(r deadRun) {
			begun, refused := time.Now(), 0
			for time.Since(begun) < back+30*time.Second { // a try that hangs, and a gap
				got := r.fetch(r.Context(), urlsOn("dead", 1, 1))
				if refused += got.Refused; got.Served > 0 {
					break
				}
				time.Sleep(time.Second)
			}
			r.Logf("used again %v after it came back, and %d refusals", time.Since(begun)-back, refused)
			if got := r.fetch(r.Context(), urlsOn("dead", 1, 40)); refused == 0 || got.Served != 40 || got.All != time.Second {
				r.Errorf("then %+v, want 40 served at the full cap", got)
			}
		})
	})
}

func TestOwnCancellationMarksNoHostDown(t *testing.T) {
	aloneAndInMap(t, func(t *testing.T, tasks bool) {
		onBrokenNet(t, brokenNet{until: neverBack}, time.Second, tasks, func(r deadRun) {
			for round := range 10 {
				// Even rounds end by a cancel, and odd ones by a short deadline.
				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				time.AfterFunc(time.Duration(1+round%2*2)*time.Second/2, cancel)
				if got := r.fetch(ctx, urlsOn("dead", 1, 8)); got.Failed != 8 || len(r.limiter.Hosts()) > 0 {
					r.Fatalf("round %d: %+v, and hosts %+v", round, got, r.limiter.Hosts())
				}
			}
		})
	})
}

func TestClosedPortIsGivenUpOn(t *testing.T) {
	server := testkit.HTTP1.Serve(t, sayOK)
	server.Close()
	l := testkit.Limiter(t, hostmap.Config{PerHost: 2, GiveUpAfter: time.Millisecond})
	client := transport.NewClient(l)
	sent := 0
	for _, r := range hostmap.Map(t.Context(), l, repeat(server.URL, 50), hostmap.Key, func(_ context.Context, url string) (int, error) {
		return 0, closed(client.Get(url))
	}) {
		var dial *net.OpError
		if errors.As(r.Err, &dial) {
			sent++
		} else if !errors.Is(r.Err, hostmap.ErrHostDown) {
			t.Errorf("error %v", r.Err)
		}
	}
	// Each of three tries is of one request or two, unless the machine stalls for a whole gap.
	if sent < 3 || sent > 8 || !l.Hosts()[hostmap.Key(server.URL)].Down {
		t.Errorf("%d were sent, and the hosts are %+v", sent, l.Hosts())
	}
}
