package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

func TestTasksFollowCrossedRedirectsAtCapsOfOne(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		var peaks testkit.Peaks
		handler := func(w http.ResponseWriter, r *http.Request) {
			defer peaks.Enter(r.Host)()
			if to := r.FormValue("to"); to != "" {
				http.Redirect(w, r, to, http.StatusFound)
				return
			}
			_, _ = io.WriteString(w, r.Host)
		}
		admitted := make(chan string, 100)
		c := capsOfOne
		c.Observe = func(_ context.Context, e hostmap.Event) {
			if e.Kind == hostmap.Admitted && !e.Task {
				admitted <- e.Key
			}
		}
		s := newSite(t, p, c, handler)
		a, b := s.url, p.Serve(t, handler).URL
		var hops []string
		for i, r := range hostmap.Map(t.Context(), s.limiter, []string{a + "?to=" + b, b + "?to=" + a}, hostmap.Key, s.fetch) {
			if want := hostmap.Key([]string{b, a}[i]); r.Err != nil || r.Value != want {
				t.Fatalf("result %d = %+v, want %s", i, r, want)
			}
			hops = append(hops, <-admitted, <-admitted)
		}
		if got, want := fmt.Sprint(hops), fmt.Sprint([]string{hostmap.Key(a), hostmap.Key(b), hostmap.Key(b), hostmap.Key(a)}); got != want {
			t.Errorf("admitted under %s, want %s", got, want)
		}

		// With no context at all, and several at once.
		hostmap.Map(t.Context(), s.limiter, []string{a, b}, hostmap.Key, func(context.Context, string) (int, error) {
			s.fetchAll(a+"?to="+b, b+"?to="+a, a)()
			return 0, nil
		})
		peaks.Want(t, 1, 1)
	})
}

// pausingNet's hosts answer their first request with a 429 and a Retry-After of
// a minute, except for the healthy one.
type pausingNet struct {
	peaks   testkit.Peaks
	refused sync.Map
}

const (
	healthyHost   = "healthy.example"
	pausingNetRTT = 100 * time.Millisecond
)

func (n *pausingNet) RoundTrip(req *http.Request) (*http.Response, error) {
	defer n.peaks.Enter(req.URL.Host)()
	time.Sleep(pausingNetRTT)
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}
	if _, before := n.refused.LoadOrStore(req.URL.Host, true); !before && req.URL.Host != healthyHost {
		resp.StatusCode = http.StatusTooManyRequests
		resp.Header.Set("Retry-After", "60")
	}
	return resp, nil
}

// waitBehindPausedHosts returns how long a healthy host's request waits, when it
// comes a second after those of 100 hosts whose tasks retry.
func waitBehindPausedHosts(t *testing.T, maxTasks int) (waited time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		ctx, base := t.Context(), new(pausingNet)
		limiter := testkit.Limiter(t, hostmap.Config{MaxTasks: maxTasks})
		client := &http.Client{Transport: &transport.Transport{Base: base, Limiter: limiter, MaxRetryAfter: time.Hour}}
		q := hostmap.NewQueue(ctx, limiter, hostmap.Key, func(ctx context.Context, host string) (time.Time, error) {
			for {
				req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host, nil)
				if err != nil {
					return time.Time{}, err
				}
				resp, err := client.Do(req)
				if err := closed(resp, err); err != nil || resp.StatusCode == http.StatusOK {
					return time.Now(), err
				}
			}
		})
		check := func(host string, err error) {
			if err != nil {
				t.Errorf("%s: %v", host, err)
			}
		}
		for i := range 100 {
			check("a paused host", q.Add(ctx, fmt.Sprintf("h%d.example", i)))
		}
		time.Sleep(time.Second)
		if s := limiter.Stats(); s.InFlight != 0 {
			t.Errorf("%d requests are open, want only tasks that sit out a pause", s.InFlight)
		}
		added := time.Now()
		check(healthyHost, q.Add(ctx, healthyHost))
		for host, r := range q.UntilIdle() {
			check(host, r.Err)
			if host == healthyHost {
				waited = r.Value.Sub(added) - pausingNetRTT
			}
		}
		base.peaks.Want(t, hostmap.DefaultGlobal, 1)
	})
	return waited
}

func TestTasksOfPausedHostsHoldUpNobody(t *testing.T) {
	byDefault, hard := waitBehindPausedHosts(t, 0), waitBehindPausedHosts(t, hostmap.DefaultGlobal)
	t.Logf("the healthy host waits %v by default, and %v under MaxTasks", byDefault, hard)
	if byDefault != 0 || hard < 59*time.Second {
		t.Error("want no wait by default, and at least one pause under MaxTasks")
	}
}

// A redirectingNet takes 100 ms, or 5 s at slow.example, to which it sends each /moved.
type redirectingNet struct{ peaks testkit.Peaks }

func (n *redirectingNet) RoundTrip(req *http.Request) (*http.Response, error) {
	defer n.peaks.Enter(req.URL.Host)()
	time.Sleep(100 * time.Millisecond)
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}
	if req.URL.Path == "/moved" {
		resp.StatusCode = http.StatusFound
		resp.Header.Set("Location", "http://slow.example/")
	} else if req.URL.Host == "slow.example" {
		time.Sleep(4900 * time.Millisecond)
	}
	return resp, nil
}

// onRedirectingNet calls run with a task that fetches a URL, and returns the tasks' peaks.
func onRedirectingNet(t *testing.T, c hostmap.Config, run func(s *site, task func(context.Context, string) (string, error))) *testkit.Peaks {
	tasks := new(testkit.Peaks)
	synctest.Test(t, func(t *testing.T) {
		base, l := new(redirectingNet), testkit.Limiter(t, c)
		s := &site{T: t, limiter: l, client: &http.Client{Transport: &transport.Transport{Base: base, Limiter: l}}}
		run(s, func(ctx context.Context, url string) (string, error) {
			defer tasks.Enter(hostmap.Key(url))()
			if strings.HasSuffix(url, "/upload") {
				_, _ = s.fetch(ctx, url)
				url = "http://slow.example/"
			}
			return s.fetch(ctx, url)
		})
		base.peaks.Within(t, hostmap.DefaultGlobal, hostmap.DefaultPerHost)
	})
	return tasks
}

func spreadOver(hosts, n int, path func() string) (urls []string) {
	for i := range n {
		urls = append(urls, fmt.Sprintf("http://h%d.example/%s", i%hosts, path()))
	}
	return urls
}

func TestOneRedirectTargetHoldsUpNoOtherHost(t *testing.T) {
	rng := rand.New(rand.NewPCG(0, 0))
	urls := spreadOver(500, 5000, func() string { return map[bool]string{true: "moved"}[rng.IntN(20) == 0] })
	type fetch = func(context.Context, string) (string, error)
	for name, run := range map[string]func(*site, fetch){
		"Map": func(s *site, task fetch) { hostmap.Map(s.Context(), s.limiter, urls, hostmap.Key, task) },
		"Stream": func(s *site, task fetch) {
			for _, r := range hostmap.Stream(s.Context(), s.limiter, 0, slices.Values(urls), hostmap.Key, task) {
				s.must(r.Err)
			}
		},
		"Queue": func(s *site, task fetch) {
			q := hostmap.NewQueue(s.Context(), s.limiter, hostmap.Key, task)
			for _, url := range urls {
				s.must(q.Add(s.Context(), url))
			}
			for _, r := range q.UntilIdle() {
				s.must(r.Err)
			}
		},
	} {
		var healthy atomic.Int64 // when the last one ended
		tasks := onRedirectingNet(t, hostmap.Config{}, func(s *site, task fetch) {
			began := time.Now()
			run(s, func(ctx context.Context, url string) (string, error) {
				text, err := task(ctx, url)
				if !strings.HasSuffix(url, "moved") {
					healthy.Store(int64(time.Since(began)))
				}
				return text, err
			})
		})
		tasks.Within(t, 300, hostmap.DefaultPerHost)
		t.Logf("%s: the healthy ones ended after %v", name, time.Duration(healthy.Load()))
		if time.Duration(healthy.Load()) > 45*time.Second {
			t.Error("that is too late")
		}
	}
}

func TestHowManyTasksRunWhileTheirRequestsWait(t *testing.T) {
	for _, c := range []struct {
		path           string
		maxTasks, want int
	}{{"moved", 0, 1000 + hostmap.DefaultGlobal}, {"moved", 30, 30}, {"upload", 0, hostmap.DefaultGlobal}} {
		urls := spreadOver(1200, 1200, func() string { return c.path })
		onRedirectingNet(t, hostmap.Config{MaxTasks: c.maxTasks}, func(s *site, task func(context.Context, string) (string, error)) {
			hostmap.Map(s.Context(), s.limiter, urls, hostmap.Key, task)
		}).Want(t, c.want, 1)
	}
}

// The requests are cancelled, or outlive their tasks. Either way each task counts again once.
func TestTasksThatWereSetAsideLeaveTheCapAsItWas(t *testing.T) {
	onRedirectingNet(t, hostmap.Config{}, func(s *site, task func(context.Context, string) (string, error)) {
		urls := spreadOver(60, 60, func() string { return "" })
		hostmap.Map(s.Context(), s.limiter, urls, hostmap.Key, func(ctx context.Context, url string) (string, error) {
			s.limiter.Pause(hostmap.Key(url), time.Minute)
			go func() { _, _ = s.fetch(context.WithoutCancel(ctx), url) }()
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return s.fetch(brief, url)
		})
		time.Sleep(time.Hour)
		hostmap.Map(s.Context(), s.limiter, urls, hostmap.Key, task)
	}).Want(t, hostmap.DefaultGlobal, 1)
}

func TestSettingTasksAsideFailsNoRequest(t *testing.T) {
	urls := spreadOver(200, 200, func() string { return "moved" })
	for _, limit := range []string{"QueueTimeout", "Client.Timeout", "MaxWaiting"} {
		c := hostmap.Config{MaxWaiting: map[string]int{"MaxWaiting": 50}[limit]}
		onRedirectingNet(t, c, func(s *site, task func(context.Context, string) (string, error)) {
			switch limit {
			case "QueueTimeout":
				s.client.Transport.(*transport.Transport).QueueTimeout = time.Minute
			case "Client.Timeout":
				s.client.Timeout = time.Minute
			}
			for _, r := range hostmap.Map(s.Context(), s.limiter, urls, hostmap.Key, task) {
				s.must(r.Err)
			}
		})
	}
}
