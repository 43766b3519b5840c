package redislimit_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// shareDeadHosts has one process's failure keep all the others from the host.
func shareDeadHosts(t *transport.Transport) {
	t.Feedback = func(resp *http.Response, err error) hostmap.Feedback {
		f := transport.ReadFeedback(resp, err)
		if f.Outcome == hostmap.Unreachable {
			f.Pause = 20 * t.Timeout
		}
		return f
	}
}

var recipes = map[string]func(*transport.Transport){
	"none":       func(t *transport.Transport) { t.Feedback = transport.ReadFeedback },
	"dead-hosts": shareDeadHosts,
}

// A crawl is a process's endless requests to one server, on which each path is a host.
type crawl struct {
	URL         string
	Paths       []string
	Recipe      string
	Timeout     time.Duration
	From, Until time.Time
}

func (w crawl) run(c hostmap.Coordinator, o redislimit.Options) {
	config := fleetConfig(c, o)
	config.GiveUpAfter = time.Minute
	t := &transport.Transport{Limiter: hostmap.NewLimiter(config), Timeout: w.Timeout, Key: func(r *http.Request) string { return r.URL.Path }}
	defer t.CloseIdleConnections()
	recipes[w.Recipe](t)
	ctx, cancel := context.WithDeadline(context.Background(), w.Until)
	defer cancel()
	time.Sleep(time.Until(w.From))
	var wg sync.WaitGroup
	for range o.PerHost {
		for _, path := range w.Paths {
			wg.Go(func() {
				for ctx.Err() == nil {
					_ = fetch(ctx, t, w.URL+path) // the server keeps the score
				}
			})
		}
	}
	wg.Wait()
}

func fetch(ctx context.Context, t http.RoundTripper, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := t.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// startCrawls starts real processes, which all begin at once and go on for d.
func (s *server) startCrawls(processes int, o redislimit.Options, w crawl, d time.Duration) (cmds []*exec.Cmd) {
	w.From = time.Now().Add(500 * time.Millisecond)
	w.Until = w.From.Add(d)
	for range processes {
		cmds = append(cmds, s.spawn(job{Options: o, Crawl: &w}))
	}
	return cmds
}

// A quota allows size requests in a window, which opens with the first of them.
type quota struct {
	size   int
	window time.Duration

	mu                    sync.Mutex
	ends                  time.Time
	left, served, refused int
}

func (q *quota) serve(w http.ResponseWriter, _ *http.Request) {
	defer time.Sleep(10 * time.Millisecond)
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	if now.After(q.ends) {
		q.ends, q.left = now.Add(q.window), q.size
	}
	w.Header().Set("X-RateLimit-Remaining", fmt.Sprint(max(q.left-1, 0)))
	w.Header().Set("X-RateLimit-Reset-After", fmt.Sprintf("%.3f", (q.ends.Sub(now)+time.Millisecond).Seconds()))
	if q.left == 0 {
		q.refused++
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	q.left--
	q.served++
}

func (q *quota) counts() (served, refused int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.served, q.refused
}

func TestSharedQuotaIsNeverExceeded(t *testing.T) {
	s, o, q := anyServer(t), redislimit.Options{PerHost: 4}, &quota{size: 20, window: 500 * time.Millisecond}
	w := crawl{URL: testkit.HTTP1.Serve(t, q.serve).URL, Paths: []string{"/"}, Recipe: "none"}
	s.startCrawls(6, o, w, time.Minute)
	testkit.Await(t, "three quotas are spent", func() bool { served, _ := q.counts(); return served >= 3*q.size })
	if _, refused := q.counts(); refused > 0 {
		t.Errorf("%d requests were refused", refused)
	}
}

func BenchmarkSharedQuota(b *testing.B) {
	const counted = 4 * time.Second
	var served, refused, windows int
	const size = 100
	for b.Loop() {
		q := &quota{size: size, window: time.Second}
		w := crawl{URL: testkit.HTTP1.Serve(b, q.serve).URL, Paths: []string{"/"}, Recipe: "none"}
		for _, cmd := range realServer(b).startCrawls(8, redislimit.Options{PerHost: 4}, w, counted) {
			must(b, cmd.Wait())
		}
		s, r := q.counts()
		served, refused, windows = served+s, refused+r, windows+int(counted/q.window)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(served)/float64(windows*size), "of-best")
	b.ReportMetric(float64(refused)/float64(windows), "refused/window")
}

func TestOneProcessFindsADeadHostForAll(t *testing.T) {
	for recipe, shared := range map[string]bool{"none": false, "dead-hosts": true} {
		s := anyServer(t)
		url := testkit.HTTP1.Serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).URL
		finder := &transport.Transport{Limiter: s.limiter(redislimit.Options{}), Timeout: moment}
		recipes[recipe](finder)
		if fetch(t.Context(), finder, url) == nil {
			t.Fatal("the host answered")
		}
		other := s.limiter(redislimit.Options{})
		if shared {
			wantClosed(t, other, hostmap.Key(url), moment)
			other.Resume(hostmap.Key(url))
		} else if s.admin.Exists(t.Context(), prefix+"pause:"+hostmap.Key(url)).Val() > 0 {
			t.Error("a failure paused the host for the fleet, with no recipe")
		}
		acquire(t, other, hostmap.Key(url)).Release()
	}
}

// BenchmarkDeadHosts counts the requests to 20 healthy hosts, from the moment at which the
// fleet meets those that hang.
func BenchmarkDeadHosts(b *testing.B) {
	const timeout, answerTime = 300 * time.Millisecond, 100 * time.Millisecond
	const counted = 21 * timeout // one failure, and the recipe's pause
	o := redislimit.Options{Global: 20, PerHost: 4}
	for _, c := range []struct {
		dead   int
		recipe string
	}{{0, "none"}, {8, "none"}, {8, "dead-hosts"}} {
		b.Run(fmt.Sprintf("dead=%d,recipe=%s", c.dead, c.recipe), func(b *testing.B) {
			var healthy atomic.Int64
			w := crawl{Recipe: c.recipe, Timeout: timeout}
			w.URL = testkit.HTTP1.Serve(b, func(_ http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.URL.Path, "/dead") {
					<-r.Context().Done()
					return
				}
				time.Sleep(answerTime)
				healthy.Add(1)
			}).URL
			for i := range c.dead {
				w.Paths = append(w.Paths, fmt.Sprint("/dead", i))
			}
			for i := range 20 {
				w.Paths = append(w.Paths, fmt.Sprint("/healthy", i))
			}
			for b.Loop() {
				for _, cmd := range realServer(b).startCrawls(8, o, w, counted) {
					must(b, cmd.Wait())
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(healthy.Load())/float64(b.N*o.Global)/float64(counted/answerTime), "of-best")
		})
	}
}
