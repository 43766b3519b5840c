package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

var (
	soakRequests = flag.Int("soak.requests", 0, "how many requests TestSoak sends in each of its modes, half on each protocol; 0 sends a few thousand")
	soakSeed     = flag.Uint64("soak.seed", 1, "the seed of TestSoak's choices")
)

// A soak sends a random mix of requests with every local feature on.
type soak struct {
	*testing.T
	limiter *hostmap.Limiter
	client  *http.Client
	servers []*httptest.Server
	dead    string // a server that never answers, if the limiter learns

	mu       sync.Mutex
	outcomes map[string]int
	lowered  bool // the ruled host was seen below its rule's cap
}

// TestSoak has a mode with fixed caps, since only there must the peaks be exact,
// and every host be forgotten at once.
func TestSoak(t *testing.T) {
	t.Run("fixed", func(t *testing.T) { soakUnder(t, hostmap.Config{Order: hostmap.Order(*soakSeed % 3)}) })
	t.Run("learning", func(t *testing.T) {
		soakUnder(t, hostmap.Config{Order: hostmap.FinishSoonest, MaxPerHost: 6, GiveUpAfter: 20 * time.Millisecond})
	})
}

func soakUnder(t *testing.T, c hostmap.Config) {
	learning := c.MaxPerHost > 0
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		if !learning {
			c.Order = (c.Order + 1) % 3
		}
		var events [3]atomic.Int64
		s := &soak{T: t, outcomes: map[string]int{}}
		c.Interval, c.MaxWaiting = time.Microsecond, 12
		c.Observe = func(_ context.Context, e hostmap.Event) { events[e.Kind].Add(1) }
		s.limiter = testkit.Limiter(t, c)
		if learning {
			s.dead = p.Serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
		}
		for range 8 {
			s.servers = append(s.servers, p.Serve(t, misbehave))
		}
		base := &meter{base: s.servers[0].Client().Transport.(*http.Transport), open: map[*metered]bool{}}
		base.ruled = hostmap.Key(s.server(0))
		s.limiter.SetRule(base.ruled, hostmap.Rule{Limit: 3})
		base.base.MaxIdleConnsPerHost = hostmap.DefaultGlobal
		s.client = &http.Client{Transport: &transport.Transport{
			Base: base, Limiter: s.limiter, ReleaseAtHeaders: isEventStream,
			Timeout: 250 * time.Millisecond, QueueTimeout: 200 * time.Millisecond, MaxRetryAfter: 5 * time.Millisecond,
		}}
		goroutines, heap := runtime.NumGoroutine(), testkit.LiveHeap()

		s.run(cmp.Or(*soakRequests, testkit.Size(3000, 6000)) / 2)

		for _, server := range s.servers {
			s.limiter.SetRule(hostmap.Key(server.URL), hostmap.Rule{})
		}
		testkit.Await(t, "every slot, host and goroutine has gone", func() bool {
			base.base.CloseIdleConnections()
			stats := s.limiter.Stats()
			idle := stats == hostmap.Stats{Limit: stats.Limit}
			return idle && (learning || len(s.limiter.Hosts()) == 0) && runtime.NumGoroutine() <= goroutines
		})
		grown := testkit.LiveHeap() - heap
		t.Logf("outcomes %v; %d admitted, %d abandoned; the heap grew by %d kB",
			s.outcomes, events[hostmap.Admitted].Load(), events[hostmap.Abandoned].Load(), grown/1000)
		if learning {
			base.peaks.Within(t, hostmap.DefaultGlobal, c.MaxPerHost)
			base.ruledPeaks.Within(t, 3, 3)
			s.wantLessons()
		} else {
			base.peaks.Want(t, hostmap.DefaultGlobal, hostmap.DefaultPerHost)
			base.ruledPeaks.Want(t, 3, 3)
		}
		if events[hostmap.Admitted].Load() != events[hostmap.Released].Load() {
			t.Error("the events do not balance")
		}
		if grown > 2<<20 {
			t.Error("memory was not given back")
		}
		for _, outcome := range []string{"whole", "left", "failed", "timed out", "cancelled"} {
			if s.outcomes[outcome] == 0 {
				t.Errorf("no request was %s", outcome)
			}
		}
	})
}

// wantLessons checks that the dead host was given up on, and that refusals
// lowered a cap.
func (s *soak) wantLessons() {
	if hosts := s.limiter.Hosts(); !s.lowered || !hosts[hostmap.Key(s.dead)].Down || s.outcomes["given up"] == 0 {
		s.Errorf("too little was learned: %+v", hosts)
	}
}

// run sends some of the requests from tasks, and the rest from plain goroutines.
func (s *soak) run(requests int) {
	var next atomic.Int64
	numbers := func(yield func(int64) bool) {
		for n := next.Add(1); n <= int64(requests) && yield(n); {
			n = next.Add(1)
		}
	}
	var wg sync.WaitGroup
	for range 30 {
		wg.Go(func() {
			for n := range numbers {
				_, _ = s.request(context.Background(), n)
			}
		})
	}
	key := func(n int64) string { return hostmap.Key(s.server(n)) }
	total := 0
	for _, r := range hostmap.StreamUnordered(s.Context(), s.limiter, 100, numbers, key, s.request) {
		if errors.Is(r.Err, hostmap.ErrHostDown) {
			total++ // the task never ran
		}
	}
	wg.Wait()
	for n := range maps.Values(s.outcomes) {
		total += n
	}
	if total != requests {
		s.Errorf("%d of %d calls returned", total, requests)
	}
}

func (s *soak) server(n int64) string {
	if s.dead != "" && n%41 == 40 {
		return s.dead
	}
	return s.servers[n%int64(len(s.servers))].URL
}

// request makes all its choices from the seed and its number.
func (s *soak) request(ctx context.Context, n int64) (outcome string, _ error) {
	rng := rand.New(rand.NewPCG(*soakSeed, uint64(n)))
	switch key := hostmap.Key(s.server(1 + rng.Int64N(7))); rng.IntN(200) {
	case 0:
		s.limiter.SetRule(key, hostmap.Rule{Limit: 2 + rng.IntN(3), Interval: time.Duration(rng.IntN(300)) * time.Microsecond})
	case 1, 2:
		s.limiter.SetRule(key, hostmap.Rule{})
	case 3:
		s.limiter.Pause(key, 2*time.Millisecond)
	}
	ctx = hostmap.WithPriority(ctx, rng.IntN(3))
	if rng.IntN(20) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		time.AfterFunc(time.Duration(rng.IntN(3000))*time.Microsecond, cancel)
	}

	whole, err := s.exchange(ctx, rng, n)
	var netErr net.Error
	switch {
	case whole:
		outcome = "whole"
	case err == nil:
		outcome = "left"
	case errors.Is(err, context.Canceled):
		outcome = "cancelled"
	case errors.Is(err, hostmap.ErrHostDown):
		outcome = "given up"
	case errors.Is(err, hostmap.ErrNotAdmitted):
		outcome = "refused"
		time.Sleep(time.Millisecond) // or a full queue would use up the requests
	case errors.As(err, &netErr) && netErr.Timeout():
		outcome = "timed out"
	default:
		outcome = "failed"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[outcome]++
	s.lowered = s.lowered || s.dead != "" && s.limiter.Hosts()[hostmap.Key(s.server(0))].Limit < 3
	return outcome, nil
}

var soakPaths = strings.Fields(strings.Repeat("plain chunked gzip upload redirect empty ", 6) + "reset truncated endless events throttled")

// exchange reports whether it read a whole body, which must then be the right one.
func (s *soak) exchange(ctx context.Context, rng *rand.Rand, n int64) (whole bool, err error) {
	method, path, upload := "GET", soakPaths[rng.IntN(len(soakPaths))], io.Reader(nil)
	if n%500 == 0 {
		path = "stalls"
	}
	if path == "upload" {
		method, upload = "POST", strings.NewReader(page)
	}
	req, err := http.NewRequestWithContext(ctx, method, s.server(n)+"/"+path+"?"+s.server(rng.Int64()), upload)
	if err != nil {
		return false, err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return false, err
	}
	endless := path == "endless" || path == "events"
	if rng.IntN(400) == 0 && !endless {
		return false, nil // never closed
	}
	defer resp.Body.Close()
	if endless || rng.IntN(20) == 0 {
		_, err = io.CopyN(io.Discard, resp.Body, 1)
		return false, ignore(err, io.EOF)
	}
	body, err := io.ReadAll(resp.Body)
	if err == nil && (path == "truncated" || resp.StatusCode == http.StatusOK && string(body) != page) {
		s.Errorf("request %d for %s read %d bytes and no error", n, path, len(body))
	}
	return err == nil, err
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
