package interop

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"golang.org/x/sync/errgroup"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

const gitHubQuota = 8

// gitHubServer allows gitHubQuota requests in a window, which opens with the first
// of them and ends on a whole second.
type gitHubServer struct {
	window time.Duration

	mu            sync.Mutex
	reset         time.Time
	left, refused int
}

func (s *gitHubServer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !now.Before(s.reset) {
		s.reset, s.left = now.Add(s.window).Truncate(time.Second), gitHubQuota
	}
	status, body := http.StatusOK, `{"login": "someone"}`
	if s.left == 0 {
		s.refused++
		status, body = http.StatusForbidden, `{"message": "API rate limit exceeded"}`
	} else {
		s.left--
	}
	w.Header().Set("X-RateLimit-Limit", strconv.Itoa(gitHubQuota))
	w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(s.left))
	w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(s.reset.Unix(), 10))
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func (s *gitHubServer) refusals() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused
}

// start returns the options that point a client at s.
func (s *gitHubServer) start(t *testing.T) []github.ClientOptionsFunc {
	base := serveOnLoopback(t, s).URL + "/"
	return []github.ClientOptionsFunc{github.WithURLs(&base, &base), github.WithAuthToken("dummy")}
}

// overspend makes twice as many calls as one window allows, and returns the first error.
func overspend(t *testing.T, client *github.Client, workers int) error {
	calls, ctx := errgroup.WithContext(t.Context())
	calls.SetLimit(workers)
	for range 2 * gitHubQuota {
		calls.Go(func() error {
			user, _, err := client.Users.Get(ctx, "someone")
			if err == nil && user.GetLogin() != "someone" {
				return fmt.Errorf("got the user %v", user)
			}
			return err
		})
	}
	return calls.Wait()
}

func TestGitHubWaitsForTheReset(t *testing.T) {
	server := &gitHubServer{window: 2 * time.Second}
	options, limiter := server.start(t), new(hostmap.Limiter)

	capped := &transport.Transport{Limiter: limiter, Timeout: time.Minute, Feedback: transport.ReadFeedback}
	client, err := github.NewClient(append(options, github.WithTransport(capped), github.WithDisableRateLimitCheck())...)

	must(t, err)
	must(t, overspend(t, client, 4))
	if n := server.refusals(); n != 0 {
		t.Errorf("the server refused %d calls", n)
	}
}

func TestGitHubsOwnCheckFailsACallThatCouldWait(t *testing.T) {
	server := &gitHubServer{window: time.Minute}
	capped := &transport.Transport{Feedback: transport.ReadFeedback, QueueTimeout: 5 * time.Second}
	client, err := github.NewClient(append(server.start(t), github.WithTransport(capped))...)
	must(t, err)

	err = overspend(t, client, 1)
	var spent *github.RateLimitError
	if !errors.As(err, &spent) || server.refusals() != 0 {
		t.Errorf("got %v after %d refusals, want a RateLimitError that the client made itself", err, server.refusals())
	}
}
