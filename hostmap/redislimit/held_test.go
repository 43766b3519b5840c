package redislimit_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// No process fills its own caps, so the standstill is under the fleet's.
func TestDownloadsPipedIntoUploadsUnderTheFleetsCaps(t *testing.T) {
	blob := bytes.Repeat([]byte("0123456789"), 60_000)
	for name, o := range map[string]redislimit.Options{"host": {PerHost: 2}, "global": {Global: 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := anyServer(t)
			site := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
				got, _ := io.ReadAll(r.Body)
				if r.Method == http.MethodGet {
					_, _ = w.Write(blob)
				} else if !bytes.Equal(got, blob) {
					t.Errorf("an upload had %d bytes", len(got))
				}
			})
			ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second) // less than it takes to evict
			defer cancel()
			var wg sync.WaitGroup
			for range 2 {
				l := testkit.Limiter(t, hostmap.Config{PerHost: 8, Coordinator: redislimit.New(s.client(), o)})
				client := transport.Wrap(site.Client(), l)
				for range 3 {
					wg.Go(func() {
						err := copyBlob(ctx, client, site.URL)
						if err != nil {
							t.Error(err)
						}
					})
				}
			}
			wg.Wait()
			s.awaitLeases(0)
		})
	}
}

func copyBlob(ctx context.Context, client *http.Client, url string) error {
	body := io.Reader(http.NoBody)
	for _, method := range []string{http.MethodGet, http.MethodPut} {
		req, err := http.NewRequestWithContext(ctx, method, url, body)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body = resp.Body
	}
	return nil
}

// The second process finds the fleet's one slot for tasks free, but not the first task's host.
func TestTaskThatIsSetAsideLeavesTheFleetsGlobalCount(t *testing.T) {
	s, arrived, gate := anyServer(t), make(chan struct{}), make(testkit.Gate)
	target := testkit.HTTP1.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		gate.Wait(r)
	})
	site := testkit.HTTP1.Serve(t, http.RedirectHandler(target.URL, http.StatusFound).ServeHTTP)
	o := redislimit.Options{Global: 1, PerHost: 1, LeaseTTL: 600 * time.Millisecond}
	first, second := s.limiter(o), s.limiter(o)
	runsTask := func(key string, within time.Duration) bool {
		ctx, cancel := context.WithTimeout(t.Context(), within)
		defer cancel()
		return hostmap.Map(ctx, second, []string{key}, hostmap.Key, func(context.Context, string) (int, error) { return 0, nil })[0].Err == nil
	}

	second.Pause(hostmap.Key(target.URL), time.Hour)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer gate.Open()
	wg.Go(func() {
		hostmap.Map(t.Context(), first, []string{site.URL}, hostmap.Key, func(ctx context.Context, url string) (int, error) {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
			_, err := transport.Wrap(site.Client(), first).Do(req)
			return 0, err
		})
	})
	testkit.Await(t, "the hop waits", func() bool { return first.Hosts()[hostmap.Key(target.URL)].Waiting == 1 })
	if !runsTask("other.example", 20*time.Second) || runsTask(site.URL, o.LeaseTTL) || !runsTask("other.example", 20*time.Second) {
		t.Error("the task still counts for the fleet, or no longer for its host")
	}
	second.Resume(hostmap.Key(target.URL))
	<-arrived
	testkit.Await(t, "the task counts again", func() bool { return !runsTask("other.example", moment) })
}
