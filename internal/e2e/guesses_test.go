package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// These servers send headers that are easy to misread. No misreading may cost hours.

// A ruleFunc is given how many requests came before this one.
type ruleFunc struct {
	calls int
	reply func(n int, now time.Time, h http.Header) (status int)
}

func (r *ruleFunc) decide(now time.Time, _ *http.Request, h http.Header) (status int, spent bool) {
	r.calls++
	return r.reply(r.calls-1, now, h), false
}

func setHeaders(h http.Header, prefix, suffix string, limit, remaining int, reset time.Duration) int {
	if limit > 0 {
		h.Set(prefix+"Limit"+suffix, strconv.Itoa(limit))
	}
	h.Set(prefix+"Remaining"+suffix, strconv.Itoa(remaining))
	h.Set(prefix+"Reset"+suffix, fractionalSeconds(reset))
	return http.StatusOK
}

// timeCalls returns how long so many calls take, and how many of them were rejected.
func timeCalls(t *testing.T, calls int, via caller, rule quotaRule) (took time.Duration, rejected int) {
	synctest.Test(t, func(t *testing.T) {
		server, began := newQuotaServer(rule, 0), time.Now()
		err := via(newQuotaClient(newSimulatedNet(server, 0, legJitter), hostmap.Config{}), t.Context(), repeat(quotaURL, calls))
		if err != nil {
			t.Error(err)
		}
		took, rejected = time.Since(began), server.refused
	})
	return took, rejected
}

func TestMisleadingHeadersCostLittle(t *testing.T) {
	const x, tokens = "X-RateLimit-", "-Tokens"
	fromFunc := func(reply func(int, time.Time, http.Header) int) func() quotaRule {
		return func() quotaRule { return &ruleFunc{reply: reply} }
	}
	asWindow := func(h http.Header, remaining int, now, full time.Time) {
		setHeaders(h, x, "", 3600, remaining, full.Sub(now))
	}
	for name, c := range map[string]struct {
		calls int
		most  time.Duration
		rule  func() quotaRule
	}{
		"a limit of 0": {3, time.Second / 10, fromFunc(func(_ int, _ time.Time, h http.Header) int {
			h.Set(x+"Limit", "50, 0")
			h.Set(x+"Remaining", "49, 0")
			h.Set(x+"Reset", "1, 1574023")
			return http.StatusOK
		})},
		"a bucket with a window's headers": {3700, 130 * time.Second, func() quotaRule {
			return &tokenBucket{size: 3600, interval: time.Second, tell: asWindow}
		}},
		"such a bucket, nearly spent at the start": {50, 2 * time.Minute, func() quotaRule {
			b := &tokenBucket{size: 3600, interval: time.Second, tell: asWindow}
			b.full = time.Date(2000, time.January, 1, 0, 0, 3594, 0, time.UTC)
			return b
		}},
		"answers from a cache": {100, 2 * time.Second, fromFunc(func(n int, _ time.Time, h http.Header) int {
			if n == 0 {
				setHeaders(h, x, "", 60, 59, time.Hour)
			}
			return http.StatusOK
		})},
		"always the last of ten": {600, time.Minute, fromFunc(func(_ int, _ time.Time, h http.Header) int {
			return setHeaders(h, x, "", 10, 1, time.Hour)
		})},
		"two backends": {1000, 30 * time.Second, fromFunc(func(n int, _ time.Time, h http.Header) int {
			left := []int{990_000, 50_000}[n%2]
			return setHeaders(h, x, tokens, 1e6, left, time.Duration(1e6-left)*time.Minute/1e6)
		})},
		"two backends with windows": {1000, 30 * time.Second, fromFunc(func(n int, _ time.Time, h http.Header) int {
			return setHeaders(h, x, tokens, 0, []int{990_000, 50_000}[n%2], time.Minute)
		})},
	} {
		for _, via := range callers {
			took, rejected := timeCalls(t, c.calls, via.call, c.rule())
			t.Logf("%s, by %s: %v", name, via.name, took.Round(time.Millisecond))
			if took > c.most || rejected > 0 {
				t.Errorf("%d were rejected; want none, and at most %v", rejected, c.most)
			}
		}
	}
}

func TestOneLargeFallIsNotTakenForACost(t *testing.T) {
	oneByOne := func(c quotaClient, ctx context.Context, urls []string) (err error) {
		for _, url := range urls {
			err = cmp.Or(err, c.call(ctx, url))
		}
		return err
	}
	took, _ := timeCalls(t, 100, oneByOne, &ruleFunc{reply: func(n int, _ time.Time, h http.Header) int {
		return setHeaders(h, "X-RateLimit-", "-Tokens", 0, 1e6-100*n-6e5*min(n, 1), 20*time.Hour) // another job takes 60%
	}})
	wantNear(t, "all calls", took, 100*meanTrip, 1.1)
}

func TestWindowThatIsStatedOnlyNowAndThenDrawsNoRejection(t *testing.T) {
	w := &windows{limit: 100, length: time.Hour, refusal: http.StatusTooManyRequests, tell: resetAfter}
	_, rejected := timeCalls(t, 350, quotaClient.fromGoroutines, &ruleFunc{reply: func(n int, now time.Time, h http.Header) int {
		if n%3 > 0 {
			h = http.Header{}
		}
		status, _ := w.decide(now, nil, h)
		return status
	}})
	if rejected > 0 {
		t.Errorf("%d were rejected", rejected)
	}
}

func TestRunOfRejectionsBacksOffWhateverItsReset(t *testing.T) {
	for _, suffix := range []string{"", "-Requests", "-Tokens"} {
		took, _ := timeCalls(t, 30, quotaClient.fromGoroutines, &ruleFunc{reply: func(_ int, _ time.Time, h http.Header) int {
			setHeaders(h, "X-RateLimit-", suffix, 100, 0, 20*time.Millisecond)
			return http.StatusTooManyRequests
		}})
		t.Logf("30 rejections took %v", took)
		if took < 10*time.Minute {
			t.Error("that is too fast")
		}
	}
}

func TestFailuresUnderAQuotaWithRoomDoNotBackOff(t *testing.T) {
	took, _ := timeCalls(t, 300, quotaClient.fromGoroutines, &ruleFunc{reply: func(n int, _ time.Time, h http.Header) int {
		setHeaders(h, "X-RateLimit-", "", 5000, 4999-n, time.Hour)
		return http.StatusServiceUnavailable
	}})
	wantNear(t, "all calls", took, atFullSpeed(300), 1.5)
}

func TestFailuresWithNoHeadersSpendNoQuota(t *testing.T) {
	took, _ := timeCalls(t, 100, quotaClient.fromGoroutines, &ruleFunc{reply: func(n int, _ time.Time, h http.Header) int {
		if n == 0 {
			return setHeaders(h, "X-RateLimit-", "", 60, 59, time.Hour)
		}
		return http.StatusBadGateway
	}})
	wantNear(t, "all calls", took, atFullSpeed(100), 1.5)
}

// oddServer never rejects, and always shows at least a tenth of its quota.
func oddServer(seed uint64) (*ruleFunc, string) {
	rng := rand.New(rand.NewPCG(seed, 7))
	pick := func(of ...int) int { return of[rng.IntN(len(of))] }
	suffix := []string{"", "-Requests", "-Tokens"}[rng.IntN(3)]
	limit, window := pick(60, 100, 5000, 1e6), time.Duration(pick(1, 10, 60, 3600, 86400))*time.Second
	values, resets, share, statesLimit := rng.IntN(4), rng.IntN(3), pick(100, 100, 50, 10), rng.IntN(2)
	name := fmt.Sprintf("%d%s in %v (stated: %d), values %d, resets %d, on %d%%", limit, suffix, window, statesLimit, values, resets, share)
	return &ruleFunc{reply: func(n int, now time.Time, h http.Header) int {
		left := []float64{0.1 + 0.9*rng.Float64(), []float64{0.99, 0.1}[n%2], 0.1, 1 - 0.9*float64(n%100)/99}[values]
		reset := []time.Duration{window, window - now.Sub(now.Truncate(window)), 1 + time.Duration(rng.Int64N(int64(window)))}[resets]
		if rng.IntN(100) < share {
			setHeaders(h, "X-RateLimit-", suffix, limit*statesLimit, int(math.Ceil(left*float64(limit))), reset)
		}
		return http.StatusOK
	}}, name
}

func TestQuotaWithRoomIsNeverMuchSlower(t *testing.T) {
	const calls = 600
	for seed := range uint64(*guessSeeds) {
		server, name := oddServer(seed)
		took, _ := timeCalls(t, calls, callers[seed%2].call, server)
		if took > 2*atFullSpeed(calls)+30*time.Second {
			t.Errorf("seed %d, %s: took %v", seed, name, took.Round(time.Second))
		}
	}
}

// A twoBucketAPI charges a prompt's tokens when it arrives, and the answer's when that ends.
type twoBucketAPI struct {
	prompt, answer int
	work           time.Duration
	input, output  tokenTank

	mu       sync.Mutex
	rejected int
}

// A tokenTank earns its size in a minute.
type tokenTank struct {
	size  int
	spent float64
	at    time.Time
}

func (k *tokenTank) left() int {
	k.spent, k.at = max(k.spent-float64(k.size)*time.Since(k.at).Minutes(), 0), time.Now()
	return k.size - int(math.Ceil(k.spent))
}

func (k *tokenTank) timeToEarn(n int) time.Duration {
	return time.Duration(float64(n) / float64(k.size) * float64(time.Minute))
}

func (a *twoBucketAPI) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}
	time.Sleep(20 * time.Millisecond)
	a.mu.Lock()
	defer a.mu.Unlock()
	wait := max(a.input.timeToEarn(a.prompt-a.input.left()), a.output.timeToEarn(1-a.output.left()))
	if wait > 0 {
		resp.StatusCode, a.rejected = http.StatusTooManyRequests, a.rejected+1
		resp.Header.Set("Retry-After", fmt.Sprint(math.Ceil(wait.Seconds())))
	} else {
		a.input.spent += float64(a.prompt)
		a.mu.Unlock()
		time.Sleep(a.work)
		a.mu.Lock()
		a.output.left()
		a.output.spent += float64(a.answer)
	}
	for kind, k := range map[string]*tokenTank{"Input": &a.input, "Output": &a.output} {
		left := max(k.left(), 0)
		setHeaders(resp.Header, "Anthropic-RateLimit-"+kind+"-Tokens-", "", k.size, left, k.timeToEarn(k.size-left))
	}
	return resp, nil
}

func TestSeparateQuotasOfInputAndOutput(t *testing.T) {
	for _, c := range []struct{ input, output, prompt, answer, jobs, perHost, seconds, mostRejected int }{
		{2e6, 4e5, 50_000, 500, 400, 32, 30, 0},
		{30_000, 8000, 5000, 300, 100, 4, 10, 2},
		{30_000, 8000, 5000, 1300, 100, 4, 2, 2},
		{30_000, 8000, 5000, 2000, 100, 4, 2, 2},
		{30_000, 8000, 200, 1000, 100, 4, 2, 6},
		{2e6, 4e5, 500, 4000, 1000, 32, 10, 23},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := &twoBucketAPI{prompt: c.prompt, answer: c.answer, work: time.Duration(c.seconds) * time.Second, input: tokenTank{size: c.input}, output: tokenTank{size: c.output}}
				client, began := newQuotaClient(api, hostmap.Config{Global: c.perHost, PerHost: c.perHost}).client, time.Now()
				var taken atomic.Int64
				var workers sync.WaitGroup
				for range c.perHost {
					workers.Go(func() {
						req, _ := http.NewRequestWithContext(hostmap.WithCost(t.Context(), c.prompt), http.MethodPost, quotaURL, nil)
						for taken.Add(1) <= int64(c.jobs) {
							for status := 0; status != http.StatusOK; {
								resp, _ := client.Do(req)
								status = resp.StatusCode
							}
						}
					})
				}
				workers.Wait()
				best := max(api.input.timeToEarn(c.jobs*c.prompt-c.input), api.output.timeToEarn(c.jobs*c.answer-c.output)) + api.work
				wantNear(t, fmt.Sprintf("%+v, with %d rejected,", c, api.rejected), time.Since(began), best, 1.1)
				if api.rejected > c.mostRejected {
					t.Error("too many were rejected")
				}
			})
		})
	}
}

var guessSeeds = flag.Int("guesses.seeds", 60, "how many odd servers to try")
