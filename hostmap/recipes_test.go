package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// These tests run the functions of example_recipes_test.go, which docs/tasks.md shows.

const recipeTaskTime = 100 * time.Millisecond

func workFor(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func failOnError(t *testing.T) func(string, error) {
	return func(page string, err error) {
		if err != nil {
			t.Errorf("%s: %v", page, err)
		}
	}
}

func TestRecipeObeysCrawlDelayFromTheFirstPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each = 10
		delays := map[string]time.Duration{"a.example": 2 * time.Second, "b.example": 7 * time.Second, "c.example": 0}
		var links []string
		for host := range delays {
			for i := range each {
				links = append(links, fmt.Sprintf("https://%s/%d", host, i))
			}
		}
		var mu sync.Mutex
		starts := map[string][]time.Time{}
		request := func(page string, robots bool) {
			mu.Lock()
			host := hostmap.Key(page)
			if first := len(starts[host]) == 0; first != robots {
				t.Errorf("%s is request %d to its host", page, len(starts[host])+1)
			}
			starts[host] = append(starts[host], time.Now())
			mu.Unlock()
			time.Sleep(recipeTaskTime)
		}
		crawlPolitely(t.Context(), []string{"https://a.example/0"},
			func(_ context.Context, page string) ([]string, error) {
				request(page, false)
				return links, nil
			},
			func(_ context.Context, robots string) (time.Duration, error) {
				request(robots, true)
				return delays[hostmap.Key(robots)], nil
			}, failOnError(t))

		for host, delay := range delays {
			at := starts[host]
			if len(at) != each+1 {
				t.Errorf("%s got %d requests, want %d", host, len(at), each+1)
			}
			for i := 1; i < len(at); i++ {
				if gap := at[i].Sub(at[i-1]); gap < delay || gap > delay+recipeTaskTime {
					t.Errorf("%s: a gap of %v before page %d, want %v", host, gap, i, delay)
				}
			}
		}
	})
}

func TestRecipeSendsOrSavesEachWebhookOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const events, grace, hangs = 2000, 5 * time.Second, "endpoint 0"
		var sent, saved [events]atomic.Int32
		var last sync.Map
		s := startSender(func(ctx context.Context, w webhook) (struct{}, error) {
			if before, ok := last.Swap(w.Endpoint, w.ID); ok && before.(int) > w.ID {
				t.Errorf("event %d came after %d", w.ID, before)
			}
			if w.Endpoint == hangs {
				return struct{}{}, workFor(ctx, time.Hour)
			}
			if err := workFor(ctx, recipeTaskTime); err != nil {
				t.Errorf("event %d was cut off within the grace period", w.ID)
			}
			sent[w.ID].Add(1)
			return struct{}{}, nil
		}, func(w webhook) { saved[w.ID].Add(1) })

		var producer sync.WaitGroup
		producer.Go(func() { // it outruns the endpoints, and goes on through the shutdown
			for id := range events {
				s.Send(t.Context(), webhook{id, fmt.Sprint("endpoint ", id%10)})
				time.Sleep(time.Millisecond)
			}
		})
		time.Sleep(time.Second + recipeTaskTime/2)
		began := time.Now()
		s.Shutdown(grace)
		if took := time.Since(began); took != grace {
			t.Errorf("the shutdown took %v, want %v", took, grace)
		}
		producer.Wait()

		var total int32
		for id := range events {
			if sent[id].Load()+saved[id].Load() != 1 {
				t.Fatalf("event %d was sent %d times and saved %d times", id, sent[id].Load(), saved[id].Load())
			}
			total += sent[id].Load()
		}
		if want := int32(9 * 11); total != want { // nine healthy endpoints, each in its eleventh post
			t.Errorf("%d were sent, want %d", total, want)
		}
	})
}

// One tenant adds 100,000 events at once. While those are sent, ten
// others each add one every 2 s, for the same 200 endpoints.
func TestRecipeGivesTenantsFairTurns(t *testing.T) {
	const burst, endpoints, others = 100_000, 200, 2500
	type event struct {
		tenant, endpoint string
		added            time.Time
		takes            time.Duration
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, began, rng := t.Context(), time.Now(), rand.New(rand.NewPCG(1, 1))
		q := hostmap.NewQueue(ctx, testkit.Limiter(t, hostmap.Config{}), func(e event) string { return e.endpoint },
			func(_ context.Context, e event) (time.Duration, error) {
				waited := time.Since(e.added)
				time.Sleep(e.takes)
				return waited, nil
			})
		clocks := newTenantClocks(recipeTaskTime)
		add := func(tenant string) (takes time.Duration) {
			takes = time.Duration(50+rng.IntN(101)) * time.Millisecond
			e := event{tenant, fmt.Sprint(rng.IntN(endpoints)), time.Now(), takes}
			failOnError(t)(tenant, q.Add(clocks.nextTurn(ctx, tenant), e))
			return takes
		}
		var burstWork, burstTook time.Duration
		for range burst {
			burstWork += add("big")
		}
		go func() {
			for i := range others {
				time.Sleep(200 * time.Millisecond)
				add(fmt.Sprint("small ", i%10))
			}
		}()
		var waits []time.Duration
		left := burst + others
		for e, r := range q.UntilClosed() {
			if e.tenant == "big" {
				burstTook = time.Since(began)
			} else {
				waits = append(waits, r.Value)
			}
			if left--; left == 0 {
				q.Close()
			}
		}
		slices.Sort(waits)
		p99, slower := waits[len(waits)*99/100], float64(burstTook)/float64(burstWork/hostmap.DefaultGlobal)
		t.Logf("the others' p99 wait is %v; the burst takes %v, %.3f of its least time alone", p99, burstTook, slower)
		if p99 >= 3*recipeTaskTime || slower > 1.05 {
			t.Error("want a wait of under three task times, and a burst that is at most 5% slower")
		}
	})
}

func TestRecipeStopsAtTheFirstError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stalled, bad, failsAfter = "https://stalled.example/", "https://bad.example/", 1050 * time.Millisecond
		urls := []string{stalled, bad}
		for i := range 5000 {
			urls = append(urls, fmt.Sprintf("https://h%d.example/%d", i%50, i))
		}
		began, fatal := time.Now(), errors.New("fatal")
		var running, late, finished atomic.Int32
		task := func(ctx context.Context, u string) (struct{}, error) {
			running.Add(1)
			defer running.Add(-1)
			if time.Since(began) >= failsAfter {
				late.Add(1)
			}
			switch u {
			case stalled:
				return struct{}{}, workFor(ctx, time.Hour)
			case bad:
				time.Sleep(failsAfter)
				return struct{}{}, fatal
			}
			err := workFor(ctx, recipeTaskTime)
			if err == nil {
				finished.Add(1)
			}
			return struct{}{}, err
		}
		limiter, counted := testkit.Limiter(t, hostmap.Config{}), 0
		err := untilFirstError(t.Context(), limiter, urls, task, func(done int) { counted = done })

		if took := time.Since(began); !errors.Is(err, fatal) || took != failsAfter {
			t.Errorf("got %v after %v, want %v after %v", err, took, fatal, failsAfter)
		}
		// The failed task's slot is free before the loop sees its error.
		if running.Load() != 0 || late.Load() > 1 {
			t.Errorf("%d still run, and %d started after the error", running.Load(), late.Load())
		}
		if counted == 0 || counted != int(finished.Load()) {
			t.Errorf("progress reached %d, and %d finished", counted, finished.Load())
		}

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := untilFirstError(ctx, limiter, urls, task, func(int) {}); !errors.Is(err, context.Canceled) {
			t.Errorf("a batch whose context had ended returned %v", err)
		}
	})
}

func TestRecipeRestoresEachKindOfWaitAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before, began := testkit.Limiter(t, hostmap.Config{}), time.Now()
		answer(t, before, "rejecting", hostmap.Feedback{Outcome: hostmap.Overloaded, Pause: time.Hour})
		answer(t, before, "spent", hostmap.Feedback{Outcome: hostmap.Served, Reset: 2 * time.Hour})
		answer(t, before, "brief", hostmap.Feedback{Pause: time.Second})
		before.SetRule("paced", hostmap.Rule{Interval: 3 * time.Hour})
		acquire(t, before, "paced").Release()
		saved, err := savePauses(before)
		equal(t, "error", err, nil)

		time.Sleep(time.Minute)
		after := testkit.Limiter(t, hostmap.Config{})
		equal(t, "error", restorePauses(after, saved), nil)
		var starts []time.Duration
		for _, key := range []string{"brief", "rejecting", "spent", "paced"} {
			acquire(t, after, key).Release()
			starts = append(starts, time.Since(began))
		}
		equalSlices(t, "starts", starts, time.Minute, time.Hour, 2*time.Hour, 3*time.Hour)
	})
}

func TestRecipeKeepsAQuietTenantOutOfALoudOnesQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newGatewayLimiter()
		ctx, stop := context.WithCancel(t.Context())
		var running, loudRefused, loudServed atomic.Int32
		call := func(tenant string) error {
			slot, err := limiter.Acquire(ctx, "api.example/"+tenant)
			if err != nil {
				return err
			}
			defer slot.Release()
			defer running.Add(-1)
			if running.Add(1) > 4 {
				t.Error("the host's cap was passed")
			}
			time.Sleep(recipeTaskTime)
			return nil
		}
		var loud sync.WaitGroup
		for range 30 {
			loud.Go(func() {
				for ctx.Err() == nil {
					if errors.Is(call("loud"), hostmap.ErrQueueFull) {
						loudRefused.Add(1)
						time.Sleep(recipeTaskTime / 3)
					} else {
						loudServed.Add(1)
					}
				}
			})
		}
		for range 100 {
			time.Sleep(recipeTaskTime * 5 / 2)
			began := time.Now()
			err := call("quiet")
			if err != nil || time.Since(began) > 2*recipeTaskTime {
				t.Errorf("the quiet tenant's call took %v, and gave %v", time.Since(began), err)
			}
		}
		stop()
		loud.Wait()
		if loudRefused.Load() == 0 || loudServed.Load() < 1000 {
			t.Errorf("the loud tenant had %d served and %d refused", loudServed.Load(), loudRefused.Load())
		}
	})
}
