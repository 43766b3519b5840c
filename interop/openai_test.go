package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

// An openAIBucket holds size units, and takes fillTime to fill from empty.
type openAIBucket struct {
	size     int
	fillTime time.Duration
	full     time.Time
}

func (b *openAIBucket) perUnit() time.Duration { return b.fillTime / time.Duration(b.size) }

func (b *openAIBucket) untilFull(now time.Time) time.Duration { return max(b.full.Sub(now), 0) }

func (b *openAIBucket) left(now time.Time) int {
	return int((b.fillTime - b.untilFull(now)) / b.perUnit())
}

func (b *openAIBucket) take(now time.Time, n int) {
	b.full = now.Add(b.untilFull(now) + time.Duration(n)*b.perUnit())
}

func (b *openAIBucket) tell(now time.Time, h http.Header, unit string) {
	h.Set("X-RateLimit-Limit-"+unit, strconv.Itoa(b.size))
	h.Set("X-RateLimit-Remaining-"+unit, strconv.Itoa(b.left(now)))
	h.Set("X-RateLimit-Reset-"+unit, b.untilFull(now).Round(time.Millisecond).String())
}

// openAIServer charges each call one request, and its max_completion_tokens.
type openAIServer struct {
	mu               sync.Mutex
	requests, tokens openAIBucket
}

func newOpenAIServer(requests, tokens int, fillTime time.Duration) *openAIServer {
	return &openAIServer{
		requests: openAIBucket{size: requests, fillTime: fillTime},
		tokens:   openAIBucket{size: tokens, fillTime: fillTime},
	}
}

func (s *openAIServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Tokens int `json:"max_completion_tokens"`
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	status, body := http.StatusTooManyRequests, `{"error": {"code": "rate_limit_exceeded"}}`
	if s.requests.left(now) >= 1 && s.tokens.left(now) >= call.Tokens {
		s.requests.take(now, 1)
		s.tokens.take(now, call.Tokens)
		status, body = http.StatusOK, `{"choices": [{"message": {"content": "hello"}}]}`
	}
	w.Header().Set("Content-Type", "application/json")
	s.requests.tell(now, w.Header(), "Requests")
	s.tokens.tell(now, w.Header(), "Tokens")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

// start returns the options that point a client at s.
func (s *openAIServer) start(t *testing.T) []option.RequestOption {
	return []option.RequestOption{option.WithBaseURL(serveOnLoopback(t, s).URL), option.WithAPIKey("dummy")}
}

func openAIRecipe(limiter *hostmap.Limiter, options []option.RequestOption) openai.Client {
	capped := &transport.Transport{Limiter: limiter, StallTimeout: 10 * time.Minute, Feedback: transport.ReadFeedback}
	options = append(options, option.WithHTTPClient(&http.Client{Transport: capped}), option.WithMaxRetries(0))
	client := openai.NewClient(options...)
	return client
}

func chat(ctx context.Context, client openai.Client, tokens int) error {
	params := openai.ChatCompletionNewParams{
		Model:               "any",
		Messages:            []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")},
		MaxCompletionTokens: openai.Int(int64(tokens)),
	}
	answer, err := client.Chat.Completions.New(hostmap.WithCost(ctx, tokens), params)
	if err == nil && (len(answer.Choices) != 1 || answer.Choices[0].Message.Content != "hello") {
		return fmt.Errorf("got the answer %s", answer.RawJSON())
	}
	return err
}

// refusedOfABatch makes 32 calls at once, which cost 11,192 tokens in all.
func refusedOfABatch(t *testing.T, client openai.Client) int64 {
	var refused atomic.Int64
	var calls sync.WaitGroup
	for i := range 32 {
		calls.Go(func() {
			err := chat(t.Context(), client, []int{9, 90, 400, 900}[i%4])
			var answer *openai.Error
			if errors.As(err, &answer) && answer.StatusCode == http.StatusTooManyRequests {
				refused.Add(1)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	return refused.Load()
}

// In each of these, the batch needs nearly three times what one of the buckets holds.
var openAILimits = map[string]struct{ requests, tokens int }{
	"requests": {12, 100_000},
	"tokens":   {1000, 4000},
	"both":     {12, 4000},
}

func TestOpenAIKeepsToItsBuckets(t *testing.T) {
	for name, limit := range openAILimits {
		t.Run(name, func(t *testing.T) {
			server := newOpenAIServer(limit.requests, limit.tokens, time.Second)
			// A call that is held up on a loaded machine can reach the server beside a later one.
			if n := refusedOfABatch(t, openAIRecipe(new(hostmap.Limiter), server.start(t))); n > 1 {
				t.Errorf("%d calls were refused", n)
			}
		})
	}
}

func TestOpenAIIsRefusedWithTheCapsAlone(t *testing.T) {
	for name, limit := range openAILimits {
		client := openai.NewClient(append(newOpenAIServer(limit.requests, limit.tokens, time.Minute).start(t),
			option.WithHTTPClient(transport.NewClient(new(hostmap.Limiter))), option.WithMaxRetries(0))...)
		if n := refusedOfABatch(t, client); n < 5 {
			t.Errorf("%s: only %d calls were refused, so the server limits too little", name, n)
		}
	}
}

func TestOpenAIsOwnRetriesRepeatTheLimitersRefusal(t *testing.T) {
	var refusals atomic.Int64
	limiter := hostmap.NewLimiter(hostmap.Config{Observe: func(context.Context, hostmap.Event) { refusals.Add(1) }})
	limiter.Pause("api", time.Hour)
	capped := &transport.Transport{Limiter: limiter, QueueTimeout: time.Millisecond, Key: func(*http.Request) string { return "api" }}
	options := append(newOpenAIServer(1, 1, time.Second).start(t), option.WithHTTPClient(&http.Client{Transport: capped}))

	for want, client := range map[int64]openai.Client{
		3: openai.NewClient(options...),
		1: openai.NewClient(append(options, option.WithMaxRetries(0))...),
	} {
		err := chat(t.Context(), client, 1)
		if got := refusals.Swap(0); got != want || !errors.Is(err, hostmap.ErrNotAdmitted) {
			t.Errorf("got %v after %d refusals, want ErrNotAdmitted after %d", err, got, want)
		}
	}
}
