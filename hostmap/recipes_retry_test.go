package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

var errTryLater = errors.New("try later")

func crawlWithRetries(ctx context.Context, start string, fetch linkFetcher, report func(string, error)) {
	q := hostmap.NewQueue(ctx, nil, hostmap.Key, fetch)
	seen, retries := map[string]bool{}, map[string]int{}
	visit := func(links []string) {
		for _, link := range links {
			if !seen[link] {
				seen[link] = q.Add(ctx, link) == nil
			}
		}
	}
	visit([]string{start})
	for page, r := range q.UntilIdle() {
		if r.Err != nil && retries[page] < 3 && q.AddAfter(ctx, page, time.Second<<retries[page]) == nil {
			retries[page]++
			continue
		}
		report(page, r.Err)
		visit(r.Value)
	}
}

func TestRetryingCrawlerLosesNoPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var got []string
		crawlWithRetries(t.Context(), "a.example/", func(_ context.Context, page string) ([]string, error) {
			if page == "dead.example/" || time.Since(began) < 2*time.Second {
				return nil, errTryLater
			}
			return []string{"a.example/", "b.example/", "dead.example/"}, nil
		}, func(page string, err error) { got = append(got, fmt.Sprintf("%s %v %v", page, time.Since(began), err)) })
		want := []string{"a.example/ 3s <nil>", "b.example/ 3s <nil>", "dead.example/ 10s try later"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

type delivery struct {
	webhook
	retries int
}

// orderedSender returns a queue whose result is true for an event that is queued again.
func orderedSender(ctx context.Context, config hostmap.Config, post func(context.Context, webhook) error) *hostmap.Queue[delivery, bool] {
	config.PerHost = 1
	limiter := hostmap.NewLimiter(config)
	var q *hostmap.Queue[delivery, bool]
	send := func(ctx context.Context, d delivery) (again bool, err error) {
		err = post(ctx, d.webhook)
		if err == nil || d.retries == 5 {
			return false, err
		}
		limiter.Pause(d.Endpoint, time.Second<<d.retries)
		d.retries++
		err = q.AddAfter(hostmap.WithPriority(ctx, 1), d, 0) // while this task still holds the endpoint's slot
		return err == nil, err
	}
	q = hostmap.NewQueue(ctx, limiter, func(d delivery) string { return d.Endpoint }, send)
	return q
}

func TestRetriedWebhooksKeepTheirOrder(t *testing.T) {
	for _, c := range []struct {
		name        string
		failures    int // of event 2; each post takes a second
		closeAt     time.Duration
		sent, saved []int
		took        time.Duration
	}{
		{"failures in a row", 3, time.Hour, []int{1, 2, 3, 4}, nil, 14 * time.Second},
		{"giving up", 99, time.Hour, []int{1, 3, 4}, []int{2}, 40 * time.Second},
		{"Close during the pause", 3, 2500 * time.Millisecond, []int{1}, []int{2, 3, 4}, 2500 * time.Millisecond},
		{"Close during the retry", 3, 3500 * time.Millisecond, []int{1}, []int{3, 4, 2}, 4 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sent, saved []int
				began, failures := time.Now(), c.failures
				q := orderedSender(t.Context(), hostmap.Config{}, func(_ context.Context, w webhook) error {
					time.Sleep(time.Second)
					if w.ID == 2 && failures > 0 {
						failures--
						return errTryLater
					}
					sent = append(sent, w.ID)
					return nil
				})
				for id := range 4 {
					if err := q.Add(t.Context(), delivery{webhook: webhook{id + 1, "a.example"}}); err != nil {
						t.Fatal(err)
					}
				}
				defer time.AfterFunc(c.closeAt, q.Close).Stop()
				for d, r := range q.UntilIdle() {
					if r.Err != nil {
						saved = append(saved, d.ID)
					}
				}
				if took := time.Since(began); !slices.Equal(sent, c.sent) || !slices.Equal(saved, c.saved) || took != c.took {
					t.Errorf("sent %v and saved %v in %v, want %v and %v in %v", sent, saved, took, c.sent, c.saved, c.took)
				}
			})
		})
	}
}

func TestWebhooksRetryPassesAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []int
		began := time.Now()
		q := orderedSender(t.Context(), hostmap.Config{MaxWaiting: 2}, func(_ context.Context, w webhook) error {
			time.Sleep(time.Second)
			if time.Since(began) == time.Second {
				return errTryLater
			}
			sent = append(sent, w.ID)
			return nil
		})
		for id := range 4 {
			_ = q.Add(t.Context(), delivery{webhook: webhook{id + 1, "a.example"}}) // the last is refused
		}
		for range q.UntilIdle() {
		}
		equalSlices(t, "sent", sent, 1, 2, 3)
	})
}
