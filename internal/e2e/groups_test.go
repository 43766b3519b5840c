package e2e

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// The limiters here are set up as in the Examples of groups.

// A ledger is a server's own account of the calls that it got, under names of its choice.
type ledger struct {
	mu       sync.Mutex
	arrivals map[string][]time.Time
	open     map[string]int
}

// serve admits a call unless it is over the cap, or the nth before it came within
// the window. A cap or an n of zero is no limit.
func (l *ledger) serve(w http.ResponseWriter, name string, limit, n int, window time.Duration, work func()) {
	l.mu.Lock()
	if l.open == nil {
		l.open, l.arrivals = map[string]int{}, map[string][]time.Time{}
	}
	past := l.arrivals[name]
	if limit > 0 && l.open[name] == limit || n > 0 && len(past) >= n && time.Since(past[len(past)-n]) < window {
		l.mu.Unlock()
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	l.open[name]++
	l.arrivals[name] = append(past, time.Now())
	l.mu.Unlock()
	work()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[name]--
}

func (l *ledger) times(name string) []time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.arrivals[name])
}

// distant delays each request, and each response, by 10 to 30 ms.
type distant struct {
	base http.RoundTripper
	mu   sync.Mutex
	rng  *rand.Rand
}

func serveFarAway(t *testing.T, h http.HandlerFunc) *distant {
	return &distant{base: testkit.HTTP1.ServeInMemory(t, h), rng: rand.New(rand.NewPCG(1, 2))}
}

func (d *distant) RoundTrip(req *http.Request) (*http.Response, error) {
	d.mu.Lock()
	out, back := 10+d.rng.Int64N(21), 10+d.rng.Int64N(21)
	d.mu.Unlock()
	time.Sleep(time.Duration(out) * time.Millisecond)
	defer time.Sleep(time.Duration(back) * time.Millisecond)
	return d.base.RoundTrip(req)
}

func statusOf(ctx context.Context, tr *transport.Transport, link string) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return 0, err
	}
	resp, err := tr.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// wantServed fetches the links through Map, and returns how long that took.
func wantServed(t *testing.T, tr *transport.Transport, key func(string) string, links []string) time.Duration {
	t.Helper()
	began := time.Now()
	results := hostmap.Map(t.Context(), tr.Limiter, links, key, func(ctx context.Context, link string) (int, error) {
		return statusOf(ctx, tr, link)
	})
	for i, r := range results {
		if r.Value != http.StatusOK {
			t.Errorf("%s: status %d, %v", links[i], r.Value, r.Err)
			break
		}
	}
	return time.Since(began)
}

func numbered(format string, n int) (links []string) {
	for i := range n {
		links = append(links, fmt.Sprintf(format, i))
	}
	return links
}

func wantWithin(t *testing.T, what string, took, bound time.Duration) {
	t.Helper()
	t.Logf("%s: %v", what, took)
	if took > bound {
		t.Errorf("%s took %v, want at most %v", what, took, bound)
	}
}

func quotasUnderOneCap() (*transport.Transport, func(string) string) {
	limiter := hostmap.NewLimiter(hostmap.Config{
		PerHost:   10,                      // for each route
		GroupRule: hostmap.Rule{Limit: 10}, // for all of a host's routes together
		Group:     func(key string) string { host, _, _ := strings.Cut(key, "/"); return host },
	})
	routeOf := func(link string) string {
		u, err := url.Parse(link)
		for _, route := range []string{"/search/code", "/search/", "/graphql"} {
			if err == nil && strings.HasPrefix(u.Path, route) {
				return hostmap.Key(link) + route
			}
		}
		return hostmap.Key(link)
	}
	t := &transport.Transport{Limiter: limiter, Feedback: transport.ReadFeedback}
	t.Key = func(r *http.Request) string { return routeOf(r.URL.String()) }
	return t, routeOf
}

// accountServer takes 10 calls at once, and has one quota for searches and one for the rest.
func accountServer(work time.Duration) http.HandlerFunc {
	var l ledger
	search := newQuotaServer(&windows{limit: 30, length: time.Minute, refusal: 403, tell: resetSince1970}, 0)
	core := newQuotaServer(&windows{limit: 5000, length: time.Hour, refusal: 403, tell: resetSince1970}, 0)
	return func(w http.ResponseWriter, r *http.Request) {
		l.serve(w, "account", 10, 0, 0, func() {
			quota := core
			if strings.HasPrefix(r.URL.Path, "/search/") {
				quota = search
			}
			time.Sleep(work)
			w.WriteHeader(quota.answer(r, w.Header()))
		})
	}
}

func TestGroupOfQuotasUnderOneCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(20 * 365 * 24 * time.Hour) // in 2000, seconds since 1970 are so few that they read as a wait
		tr, routeOf := quotasUnderOneCap()
		tr.Base = serveFarAway(t, accountServer(60*time.Millisecond))
		var wg sync.WaitGroup
		wg.Go(func() {
			wantWithin(t, "60 searches", wantServed(t, tr, routeOf, numbered("http://api.example/search/%d", 60)), 63*time.Second)
		})
		synctest.Wait()
		// Ten at a time, at 100 ms each, take 20 s.
		wantWithin(t, "2,000 other calls", wantServed(t, tr, routeOf, numbered("http://api.example/users/%d", 2000)), 21*time.Second)
		wg.Wait()
	})
}

func TestSpentGraphQLQuotaStopsNoOtherCall(t *testing.T) {
	tr, routeOf := quotasUnderOneCap()
	slot, err := tr.Limiter.Acquire(t.Context(), routeOf("http://api.example/graphql"))
	if err != nil {
		t.Fatal(err)
	}
	slot.Report(hostmap.Feedback{Reset: time.Hour})
	slot.Release()
	if hosts := tr.Limiter.Hosts(); len(hosts) != 1 || hosts[routeOf("http://api.example/users")].Reason != hostmap.NoReason {
		t.Errorf("Hosts = %v", hosts)
	}
}

func TestGroupOfQuotasOnLoopback(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		server := p.Serve(t, accountServer(5*time.Millisecond))
		tr, routeOf := quotasUnderOneCap()
		tr.Base = server.Client().Transport
		wantServed(t, tr, routeOf, append(numbered(server.URL+"/search/%d", 30), numbered(server.URL+"/users/%d", 100)...))

		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { _, _ = statusOf(ctx, tr, server.URL+"/search/more") })
		}
		testkit.AwaitSlots(t, tr.Limiter, 0, 20)
		wantServed(t, tr, routeOf, numbered(server.URL+"/users/%d", 100))
		testkit.AwaitSlots(t, tr.Limiter, 0, 20)
		cancel()
		wg.Wait()
	})
}

func bucketsUnderOneRate() (*transport.Transport, func(string) string) {
	limiter := hostmap.NewLimiter(hostmap.Config{
		PerHost:   1,                                        // a bucket's size is unknown until it answers
		GroupRule: hostmap.Rule{Interval: time.Second / 48}, // 50 a second, less a margin
		Group:     func(string) string { return "bot" },
		Order:     hostmap.FinishSoonest, // or the last routes are left to run alone
	})
	t := &transport.Transport{Limiter: limiter, Feedback: transport.ReadFeedback}
	t.Key = func(r *http.Request) string {
		route, _, _ := strings.Cut(r.URL.Path, "/messages") // a channel's messages share a bucket
		return r.Method + " " + route
	}
	return t, func(link string) string {
		req, _ := http.NewRequest(http.MethodGet, link, nil) //nolint:noctx // never sent
		return t.Key(req)
	}
}

func TestGroupOfBucketsUnderOneRate(t *testing.T) {
	// Each channel allows 5 calls in 2 s. With 8 the buckets bind, and with 40 the overall rate does.
	for channels, best := range map[int]time.Duration{8: 18 * time.Second, 40: 40 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var l ledger
			var links []string
			buckets := map[string]*quotaServer{}
			for _, path := range numbered("/channels/%d/messages", channels) {
				buckets[path] = newQuotaServer(&windows{limit: 5, length: 2 * time.Second, refusal: 429, tell: resetAfter}, 0)
				links = append(links, repeat("http://chat.example"+path, 50)...)
			}
			tr, key := bucketsUnderOneRate()
			tr.Base = serveFarAway(t, func(w http.ResponseWriter, r *http.Request) {
				l.serve(w, "bot", 0, 50, time.Second, func() { w.WriteHeader(buckets[r.URL.Path].answer(r, w.Header())) })
			})
			wantWithin(t, fmt.Sprint(channels, " channels"), wantServed(t, tr, key, links), best*10/9)
		})
	}
}

func TestGroupIsPausedByAGlobal429(t *testing.T) {
	for scope, paused := range map[string]bool{"global": true, "user": false} {
		synctest.Test(t, func(t *testing.T) {
			tr, key := bucketsUnderOneRate()
			opens := time.Now().Add(30 * time.Second)
			tr.Base = serveFarAway(t, func(w http.ResponseWriter, r *http.Request) {
				if time.Now().Before(opens) && (paused || r.URL.Path == "/first") {
					w.Header().Set("X-RateLimit-Scope", scope)
					w.Header().Set("Retry-After", fractionalSeconds(time.Until(opens)))
					w.WriteHeader(http.StatusTooManyRequests)
				}
			})
			if status, err := statusOf(t.Context(), tr, "http://chat.example/first"); status != http.StatusTooManyRequests {
				t.Fatal(status, err)
			}
			took := wantServed(t, tr, key, numbered("http://chat.example/channels/%d/messages", 20))
			if (took > time.Second) != paused || took > 31*time.Second {
				t.Errorf("scope %s: the other routes took %v", scope, took)
			}
		})
	}
}

func TestGroupOfSubdomains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		domainOf := func(key string) string {
			host := (&url.URL{Host: key}).Hostname() // a key may have a port
			domain, err := publicsuffix.EffectiveTLDPlusOne(host)
			if err != nil { // an IP address, or a name such as localhost
				return host
			}
			return domain
		}
		limiter := hostmap.NewLimiter(hostmap.Config{
			Group:     domainOf,
			GroupRule: hostmap.Rule{Limit: 4, Interval: 100 * time.Millisecond},
		})
		const jitter = 20 * time.Millisecond
		var l ledger
		var links []string
		delays := map[string]time.Duration{}
		for i, host := range numbered("b%d.blogs.example", 500) {
			if i%2 == 0 {
				host += ":8080"
			}
			delays[host] = time.Duration(1+i%5) * time.Second
			limiter.SetRule(host, hostmap.Rule{Interval: delays[host]})
			links = append(links, repeat("http://"+host+"/", 3)...)
		}
		tr := &transport.Transport{Limiter: limiter, Base: serveFarAway(t, func(w http.ResponseWriter, r *http.Request) {
			delay, isBlog := delays[r.Host]
			if !isBlog {
				l.serve(w, "others", 0, 0, 0, func() {})
				return
			}
			l.serve(w, "blogs", 4, 1, 100*time.Millisecond-jitter, func() {
				// Every other run of 50 pages is slow, so that the cap and the interval both come into play.
				l.serve(w, r.Host, 0, 1, delay-jitter, func() { time.Sleep(time.Duration(len(l.times("blogs"))/50%2) * 600 * time.Millisecond) })
			})
		})}
		var wg sync.WaitGroup
		wg.Go(func() { wantWithin(t, "1,500 pages", wantServed(t, tr, hostmap.Key, links), 210*time.Second) })
		var slowest time.Duration
		for _, link := range append(numbered("http://www.site%d.example/", 50), numbered("http://10.%d.0.1:8080/", 50)...) {
			time.Sleep(time.Second)
			slowest = max(slowest, wantServed(t, tr, hostmap.Key, []string{link}))
		}
		wantWithin(t, "the slowest other site", slowest, 60*time.Millisecond) // the longest round trip
		wg.Wait()
	})
}

func TestGroupGivesTwoRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := hostmap.NewLimiter(hostmap.Config{
			Interval:  105 * time.Millisecond, // 10 a second, less a margin
			Group:     func(key string) string { return key },
			GroupRule: hostmap.Rule{Burst: 500, Interval: time.Hour / 500}, // 500 + 500 in any hour
		})
		var l ledger
		tr := &transport.Transport{Limiter: limiter, Base: serveFarAway(t, func(w http.ResponseWriter, _ *http.Request) {
			l.serve(w, "second", 0, 10, time.Second, func() { l.serve(w, "hour", 0, 1000, time.Hour, func() {}) })
		})}
		links := repeat("http://api.example/", 1100)
		wantWithin(t, "the first 500", wantServed(t, tr, hostmap.Key, links[:500]), 53*time.Second)
		wantWithin(t, "the next 600", wantServed(t, tr, hostmap.Key, links[500:]), 72*time.Minute)
		time.Sleep(2 * time.Hour) // a rest earns no more than the burst
		wantServed(t, tr, hostmap.Key, links)
	})
}

func TestGroupPausesEverything(t *testing.T) {
	for _, pause := range []time.Duration{24 * time.Hour, math.MaxInt64} {
		synctest.Test(t, func(t *testing.T) {
			limiter := hostmap.NewLimiter(hostmap.Config{Group: func(string) string { return "all" }})
			var l ledger
			tr := &transport.Transport{Limiter: limiter, Base: serveFarAway(t, func(w http.ResponseWriter, _ *http.Request) {
				l.serve(w, "all", hostmap.DefaultGlobal, 0, 0, func() {})
			})}
			var wg sync.WaitGroup
			wg.Go(func() { wantServed(t, tr, hostmap.Key, slices.Repeat(numbered("http://h%d.example/", 30), 10)) })
			time.Sleep(200 * time.Millisecond)
			limiter.PauseGroup("all", pause)
			time.Sleep(31 * time.Millisecond) // what was already sent arrives
			before := len(l.times("all"))
			wg.Go(func() { wantServed(t, tr, hostmap.Key, []string{"http://new.example/"}) })
			wg.Go(func() { _, _ = statusOf(t.Context(), tr, "http://bare.example/") })
			time.Sleep(time.Hour)
			during := len(l.times("all")) - before
			limiter.ResumeGroup("all")
			resumed := time.Now()
			wg.Wait()
			wantWithin(t, "the rest", time.Since(resumed), time.Second)
			if total := len(l.times("all")); before == 0 || before >= 300 || during != 0 || total != 302 {
				t.Errorf("%d calls before the pause, %d during it, and %d of 302 in all", before, during, total)
			}
		})
	}
}

func TestGroupCapsATenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := hostmap.NewLimiter(hostmap.Config{
			GroupRule: hostmap.Rule{Limit: 5},
			Group: func(key string) string { // a key is "TENANT HOST"
				tenant, _, _ := strings.Cut(key, " ")
				return tenant
			},
		})
		key := func(link string) string { return link[strings.LastIndex(link, "/")+1:] + " " + hostmap.Key(link) }
		var l ledger
		tr := &transport.Transport{Limiter: limiter, Base: serveFarAway(t, func(w http.ResponseWriter, r *http.Request) {
			l.serve(w, r.URL.Path, 5, 0, 0, func() { time.Sleep(60 * time.Millisecond) })
		})}
		tr.Key = func(r *http.Request) string { return key(r.URL.String()) }
		var wg sync.WaitGroup
		wg.Go(func() {
			wantWithin(t, "the backlog", wantServed(t, tr, key, slices.Repeat(numbered("http://h%d.example/big", 200), 5)), 21*time.Second)
		})
		var slowest time.Duration
		for _, link := range numbered("http://h0.example/small%d", 50) {
			time.Sleep(200 * time.Millisecond)
			slowest = max(slowest, wantServed(t, tr, key, []string{link}))
		}
		wantWithin(t, "the slowest other tenant", slowest, 120*time.Millisecond) // the longest call
		wg.Wait()
	})
}
