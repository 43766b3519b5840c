package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

func readRefusals(t *transport.Transport) {
	t.Feedback = func(resp *http.Response, err error) hostmap.Feedback {
		f := transport.ReadFeedback(resp, err)
		if err != nil || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusForbidden {
			return f
		}
		body := bufio.NewReaderSize(resp.Body, 4096)
		resp.Body = struct {
			io.Reader
			io.Closer
		}{body, resp.Body}
		text, _ := body.Peek(4096) // the caller still reads the whole body, or its error
		var answer struct {
			Seconds float64 `json:"retry_after"`
		}
		if json.Unmarshal(text, &answer) == nil && answer.Seconds > 0 {
			f.Outcome, f.Pause, f.BackOff = hostmap.Overloaded, time.Duration(min(answer.Seconds, 3600)*float64(time.Second)), false
		} else if (f.Pause == 0 || f.BackOff) && bytes.Contains(text, []byte("secondary rate limit")) {
			f.Outcome, f.Pause, f.BackOff = hostmap.Overloaded, time.Minute, false
		}
		return f
	}
}

func TestHookReadsARefusalAndLeavesItsBody(t *testing.T) {
	const secondary = `{"message": "You have exceeded a secondary rate limit"}`
	for name, c := range map[string]struct {
		status           int
		retryAfter, body string
		wait             time.Duration
	}{
		"a wait":             {429, "", `{"retry_after": 6.5}`, 6500 * time.Millisecond},
		"an absurd wait":     {429, "", `{"retry_after": 1e300}`, time.Hour},
		"no JSON":            {429, "", "slow down", time.Second},
		"no body":            {429, "", "", time.Second},
		"past the bound":     {429, "", strings.Repeat(" ", 5000) + `{"retry_after": 9}`, time.Second},
		"a 403 for load":     {403, "", secondary, time.Minute},
		"a 429 for load":     {429, "", secondary, time.Minute},
		"a 403 with a wait":  {403, "5", secondary, 5 * time.Second},
		"a 403 for a secret": {403, "", `{"message": "Forbidden"}`, 0},
		"no refusal":         {200, "", `{"retry_after": 9}`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(w http.ResponseWriter, _ *http.Request) {
				if c.retryAfter != "" {
					w.Header().Set("Retry-After", c.retryAfter)
				}
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			}, func(t *testing.T, s *site) {
				readRefusals(s.client.Transport.(*transport.Transport))
				start := time.Now()
				s.wantRest(s.get("/").Body, c.body)
				s.wantInFlight(0)
				s.wantRest(s.get("/").Body, c.body)
				if got := time.Since(start); got != c.wait {
					t.Errorf("the next request waited %v, want %v", got, c.wait)
				}
			})
		})
	}
}

func TestHookLeavesTheErrorOfABodyThatStalls(t *testing.T) {
	onFakeClock(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusTooManyRequests)
		flush(w, `{"retry`)
		<-r.Context().Done()
	}, func(t *testing.T, s *site) {
		readRefusals(s.client.Transport.(*transport.Transport))
		text, err := s.fetch(t.Context(), s.url)
		wantStall(t, err)
		if text != `{"retry` {
			t.Errorf("read %q before the error", text)
		}
		s.wantInFlight(0)
	})
}

func leaveAHundred(t *transport.Transport) {
	t.Feedback = func(resp *http.Response, err error) hostmap.Feedback {
		f := transport.ReadFeedback(resp, err)
		f.Remaining, f.Refill = max(f.Remaining-100, 0), 0 // with no Refill, a bucket is left to fill up
		return f
	}
}

// lowWater notes the least that a rule had left, in the header of that name.
type lowWater struct {
	quotaRule
	header string
	least  int
}

func (l *lowWater) decide(now time.Time, req *http.Request, h http.Header) (status int, spent bool) {
	status, spent = l.quotaRule.decide(now, req, h)
	left, _ := strconv.Atoi(h.Get(l.header)) // a missing header gives 0, which fails the test
	l.least = min(l.least, left)
	return status, spent
}

const sharedQuota = 300

func fullAfterWithLimit(h http.Header, remaining int, now, full time.Time) {
	fullAfter(h, remaining, now, full)
	h.Set("X-RateLimit-Limit-Requests", strconv.Itoa(sharedQuota))
}

func TestHookLeavesPartOfAQuota(t *testing.T) {
	const quota = sharedQuota
	for name, rule := range map[string]*lowWater{
		"window": {&windows{limit: quota, length: time.Minute, refusal: 403, tell: resetAfter}, "X-RateLimit-Remaining", quota},
		"bucket": {&tokenBucket{size: quota, interval: time.Minute / quota, tell: fullAfterWithLimit}, "X-RateLimit-Remaining-Requests", quota},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newQuotaClient(newSimulatedNet(newQuotaServer(rule, 0), 1, legJitter), hostmap.Config{})
				leaveAHundred(c.client.Transport.(*transport.Transport))
				start := time.Now()
				if err := c.fromGoroutines(t.Context(), repeat(quotaURL, 1000)); err != nil {
					t.Fatal(err)
				}
				// A thousand calls are five shares of 200, with four waits between them.
				if took := time.Since(start); rule.least < 100 || rule.least > 110 || took > 5*time.Minute {
					t.Errorf("left %d at the least, and took %v; want about 100, within 5m", rule.least, took)
				}
			})
		})
	}
}

func TestHookLeavesADrainedBucketToFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Another program has just drawn the bucket down to 50.
		bucket := &tokenBucket{size: sharedQuota, interval: time.Second, tell: fullAfterWithLimit, full: time.Now().Add(250 * time.Second)}
		c := newQuotaClient(newSimulatedNet(newQuotaServer(bucket, 0), 1, legJitter), hostmap.Config{})
		leaveAHundred(c.client.Transport.(*transport.Transport))
		if err := c.fromGoroutines(t.Context(), repeat(quotaURL, 100)); err != nil {
			t.Fatal(err)
		}
		if left := sharedQuota - int(time.Until(bucket.full)/time.Second); left < 100 {
			t.Errorf("left %d, want at least 100", left)
		}
	})
}

func TestRestFollowsEachDownload(t *testing.T) {
	slow := func(w http.ResponseWriter, _ *http.Request) {
		flush(w, "a")
		time.Sleep(7 * time.Second)
		flush(w, "b")
	}
	synctest.Test(t, func(t *testing.T) {
		limiter := testkit.Limiter(t, hostmap.Config{Global: 2, PerHost: 1})
		s := &site{T: t, client: &http.Client{Transport: &transport.Transport{Limiter: limiter, Base: testkit.HTTP1.ServeInMemory(t, slow)}}}
		ctx, download, start := t.Context(), s.fetch, time.Now()
		urls := append(repeat("http://a.example", 3), repeat("http://b.example", 3)...)

		results := hostmap.Map(ctx, limiter, urls, hostmap.Key, func(ctx context.Context, url string) (string, error) {
			defer limiter.Pause(hostmap.Key(url), 5*time.Second)
			return download(ctx, url)
		})

		for _, r := range results {
			if r.Err != nil || r.Value != "ab" {
				t.Errorf("got %q, %v", r.Value, r.Err)
			}
		}
		if took, want := time.Since(start), (3*7+2*5)*time.Second; took != want {
			t.Errorf("took %v, want %v: three downloads and two rests, on both hosts at once", took, want)
		}
	})
}
