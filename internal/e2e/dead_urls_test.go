package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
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

// A patchyHost answers https://, except for the path /hang. Its http:// port is closed.
type patchyHost struct{}

const (
	goodURL   = "https://a.test/"
	hangURL   = "https://a.test/hang"
	closedURL = "http://a.test/"
	cachedURL = "https://a.test/cached" // its task sends no request
)

func (patchyHost) RoundTrip(req *http.Request) (*http.Response, error) {
	switch req.URL.String() {
	case closedURL:
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	case hangURL:
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	time.Sleep(100 * time.Millisecond)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: req}, nil
}

// fetchBy fetches the URLs in one of four ways, and counts how they ended.
func fetchBy(t *testing.T, way string, l *hostmap.Limiter, client *http.Client, urls []string) (sum deadTally) {
	var mu sync.Mutex
	count := func(err error) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, hostmap.ErrHostDown):
			sum.Refused++
		case err != nil:
			sum.Failed++
		default:
			sum.Served++
		}
	}
	get := func(_ context.Context, url string) (string, error) {
		if url == cachedURL {
			time.Sleep(time.Millisecond)
			return url, nil
		}
		return url, closed(client.Get(url))
	}
	ctx, begun := t.Context(), time.Now()
	switch way {
	case "Map":
		for _, r := range hostmap.Map(ctx, l, urls, hostmap.Key, get) {
			count(r.Err)
		}
	case "Stream":
		for _, r := range hostmap.Stream(ctx, l, 100, slices.Values(urls), hostmap.Key, get) {
			count(r.Err)
		}
	case "Queue":
		q := hostmap.NewQueue(ctx, l, hostmap.Key, get)
		defer q.Close()
		for _, url := range urls {
			if err := q.Add(ctx, url); err != nil {
				t.Fatal(err)
			}
		}
		for _, r := range q.UntilIdle() {
			count(r.Err)
		}
	default:
		var wg sync.WaitGroup
		for _, url := range urls {
			wg.Go(func() {
				_, err := get(ctx, url)
				count(err)
			})
			synctest.Wait() // so that they queue in order
		}
		wg.Wait()
	}
	sum.All = time.Since(begun)
	return sum
}

// inEachWay runs a script in a bubble for each way to fetch, with a fixed cap and
// a learned one. Timeout is 5 s.
func inEachWay(t *testing.T, giveUpAfter time.Duration, base http.RoundTripper, script func(*testing.T, func([]string) deadTally)) {
	for _, way := range []string{"Map", "Stream", "Queue", "goroutines"} {
		for _, most := range []int{0, 64} {
			t.Run(fmt.Sprintf("%v,%s,MaxPerHost=%d", giveUpAfter, way, most), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					l := testkit.Limiter(t, hostmap.Config{GiveUpAfter: giveUpAfter, MaxPerHost: most})
					client := &http.Client{Transport: &transport.Transport{Base: base, Limiter: l, Timeout: 5 * time.Second}}
					script(t, func(urls []string) deadTally { return fetchBy(t, way, l, client, urls) })
				})
			})
		}
	}
}

func TestBadURLsCondemnNoGoodOnes(t *testing.T) {
	const each = 150
	good := repeat(goodURL, each)
	for kind, bad := range map[string][]string{"hang": repeat(hangURL, 10), "closed": repeat(closedURL, 9)} {
		for where, urls := range map[string][]string{
			"start":  slices.Concat(bad, good, good),
			"end":    slices.Concat(good, good, bad),
			"both":   slices.Concat(bad, good, good, bad),
			"middle": slices.Concat(good, bad, good),
		} {
			t.Run(kind+","+where, func(t *testing.T) {
				for _, giveUpAfter := range []time.Duration{time.Millisecond, time.Minute} {
					inEachWay(t, giveUpAfter, patchyHost{}, func(t *testing.T, fetch func([]string) deadTally) {
						if got := fetch(urls); got.Served != 2*each {
							t.Errorf("%+v, want %d served", got, 2*each)
						}
					})
				}
			})
		}
	}
}

func TestDeadHostCostsFewTries(t *testing.T) {
	for _, url := range []string{hangURL, closedURL} {
		for _, giveUpAfter := range []time.Duration{time.Second, time.Minute} {
			inEachWay(t, giveUpAfter, patchyHost{}, func(t *testing.T, fetch func([]string) deadTally) {
				// It takes a Timeout or two to go down, and the last try takes another.
				if got := fetch(repeat(url, 200)); got.Failed > 15 || got.All > giveUpAfter+20*time.Second {
					t.Errorf("%s: %+v", url, got)
				}
			})
		}
	}
}

func TestTaskThatSendsNothingPassesTheTryOn(t *testing.T) {
	for _, way := range []string{"Map", "Stream", "Queue"} {
		synctest.Test(t, func(t *testing.T) {
			l := testkit.Limiter(t, hostmap.Config{GiveUpAfter: time.Second})
			client := &http.Client{Transport: &transport.Transport{Base: patchyHost{}, Limiter: l}}
			if got := fetchBy(t, way, l, client, repeat(closedURL, 20)); got.Refused == 0 {
				t.Fatalf("%s: %+v, want the host given up on", way, got)
			}
			time.Sleep(2 * time.Minute)
			urls := slices.Concat(repeat(cachedURL, 50), repeat(goodURL, 5), repeat(cachedURL, 50))
			if got := fetchBy(t, way, l, client, urls); got.Served != len(urls) || l.Hosts()["a.test"].Down {
				t.Errorf("%s: %+v, and hosts %+v", way, got, l.Hosts())
			}
		})
	}
}

func TestWorkResumesSoonAfterALongOutage(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		for until := 120 * time.Second; until < 140*time.Second; until += 3 * time.Second {
			n := &brokenNet{until: until, refuses: refuses}
			inEachWay(t, time.Hour, n, func(t *testing.T, fetch func([]string) deadTally) {
				n.begun = time.Now()
				if got := fetch(repeat(goodURL, 30)); got.Refused > 0 || got.Served == 0 || got.All > until+20*time.Second {
					t.Errorf("back at %v: %+v", until, got)
				}
			})
		}
	}
}

func TestClosedPortCondemnsNoOtherOfItsName(t *testing.T) {
	open, shut := testkit.HTTP1.Serve(t, sayOK), testkit.HTTP1.Serve(t, sayOK)
	shut.Close()
	l := testkit.Limiter(t, hostmap.Config{PerHost: 1, GiveUpAfter: time.Millisecond})
	base := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		server := open
		if strings.HasSuffix(address, ":80") {
			server = shut
		}
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}}
	base.DialTLSContext = base.DialContext // the server speaks no TLS
	defer base.CloseIdleConnections()
	client := &http.Client{Transport: &transport.Transport{Base: base, Limiter: l}}
	if got := fetchBy(t, "Map", l, client, slices.Concat(repeat(closedURL, 4), repeat(goodURL, 200))); got.Served != 200 {
		t.Errorf("%+v, want 200 served", got)
	}
}

func TestHangingURLsOfALiveHostCondemnNoGoodOnes(t *testing.T) {
	rng, urls, good := rand.New(rand.NewPCG(0, 0)), make([]string, 4000), 0
	for i := range urls {
		urls[i] = hangURL
		if rng.IntN(5) > 0 {
			urls[i], good = goodURL, good+1
		}
	}
	for _, way := range []string{"Map", "Stream", "Queue"} {
		synctest.Test(t, func(t *testing.T) {
			l := testkit.Limiter(t, hostmap.Config{GiveUpAfter: 30 * time.Second})
			client := &http.Client{Transport: &transport.Transport{Base: patchyHost{}, Limiter: l, Timeout: 30 * time.Second}}
			if got := fetchBy(t, way, l, client, urls); got.Served != good {
				t.Errorf("%s: %+v, want %d served", way, got, good)
			}
		})
	}
}

func TestBadCertificateCondemnsNoPlainURL(t *testing.T) {
	plain, secure := testkit.HTTP1.Serve(t, sayOK), testkit.HTTP2.Serve(t, sayOK)
	l := testkit.Limiter(t, hostmap.Config{GiveUpAfter: time.Millisecond})
	base := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		server := secure
		if strings.HasSuffix(address, ":80") {
			server = plain
		}
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}}
	defer base.CloseIdleConnections()
	client := &http.Client{Transport: &transport.Transport{Base: base, Limiter: l}}
	urls := slices.Concat(repeat("https://a.test/", 40), repeat("http://a.test/", 3))
	if got := fetchBy(t, "Map", l, client, urls); got.Served != 3 || got.Refused > 0 {
		t.Errorf("%+v, want 3 served and none refused", got)
	}
}

func TestDeadlineAfterSecondsOfSilenceMarksAHostDown(t *testing.T) {
	for deadline, want := range map[time.Duration]bool{time.Second: false, 5 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			l := testkit.Limiter(t, hostmap.Config{GiveUpAfter: time.Minute})
			client := &http.Client{Transport: &transport.Transport{Base: patchyHost{}, Limiter: l}, Timeout: deadline}
			for range 3 {
				wantTimeout(t, closed(client.Get(hangURL)), false)
			}
			if l.Hosts()["a.test"].Down != want {
				t.Errorf("after deadlines of %v: %+v", deadline, l.Hosts())
			}
		})
	}
}
