package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

// maxRetryAfter is the longest wait that a host may ask for.
const maxRetryAfter = 5 * time.Minute

// A cutoff gives up on a host that asks for a longer wait. It sits above the
// limiter, which pauses such a host before another request can slip through.
type cutoff struct {
	*transport.Transport

	mu     sync.Mutex
	shut   map[string]shutError
	queued map[*queued]bool
}

// A shutError says why a request was not sent.
type shutError struct {
	host  string
	wait  time.Duration
	until time.Time
}

func (e shutError) Error() string {
	return fmt.Sprintf("not sent: %s asked for a wait of %v, and linkcheck waits at most %v", e.host, e.wait, maxRetryAfter)
}

// A queued is a request that waits for its slot.
type queued struct {
	host   string
	cancel context.CancelCauseFunc
}

func newCutoff(next *transport.Transport) *cutoff {
	return &cutoff{Transport: next, shut: map[string]shutError{}, queued: map[*queued]bool{}}
}

func (c *cutoff) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context()) // which ends with the link's check
	q := &queued{hostmap.URLKey(req.URL), cancel}
	c.enter(q)
	defer c.leave(q)
	// A request that has been admitted must run its course.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { c.leave(q) }})

	resp, err := c.Transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		var shut shutError
		if errors.As(context.Cause(ctx), &shut) {
			return nil, shut
		}
		return nil, err
	}
	c.leave(q)
	wait := transport.ReadFeedback(resp, nil).Pause
	if wait > maxRetryAfter && resp.StatusCode != http.StatusForbidden { // a 403 may be for one page
		c.close(shutError{q.host, wait, time.Now().Add(wait)})
	} else if wait > 0 && c.isShut(q.host) { // a late answer has paused it again
		c.Limiter.Resume(q.host)
	}
	return resp, nil
}

func (c *cutoff) enter(q *queued) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queued[q] = true
	if time.Now().Before(c.shut[q.host].until) {
		q.cancel(c.shut[q.host])
	}
}

func (c *cutoff) isShut(host string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Before(c.shut[host].until)
}

func (c *cutoff) leave(q *queued) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.queued, q)
}

func (c *cutoff) close(reason shutError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reason.until.After(c.shut[reason.host].until) {
		c.shut[reason.host] = reason
	}
	for q := range c.queued {
		if q.host == reason.host {
			q.cancel(reason)
		}
	}
	// The host's tasks may now start, only to be cut off, and need keep no interval.
	c.Limiter.Resume(reason.host)
	c.Limiter.SetRule(reason.host, hostmap.Rule{Interval: time.Nanosecond})
	time.AfterFunc(reason.wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.shut[reason.host] == reason { // and not one that lasts longer
			delete(c.shut, reason.host)
			c.Limiter.SetRule(reason.host, hostmap.Rule{})
		}
	})
}
