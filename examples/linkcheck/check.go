package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

const (
	userAgent     = "hostlimit-linkcheck/1"
	maxRetryAfter = 5 * time.Minute
	smallBody     = 32 << 10
)

var errInterrupted = errors.New("interrupted")

type checker struct{ client *http.Client }

func newChecker(limiter *hostmap.Limiter, timeout time.Duration) checker {
	return checker{&http.Client{
		Transport: &transport.Transport{Limiter: limiter, Timeout: timeout, MaxRetryAfter: maxRetryAfter},
	}}
}

// check uses GET, because many servers answer HEAD wrongly.
func (c checker) check(ctx context.Context, l link) (status int, err error) {
	if l.err != nil {
		return 0, l.err
	}
	// Earlier lines go first, since the output waits for them.
	req, err := http.NewRequestWithContext(hostmap.WithPriority(ctx, -l.line), http.MethodGet, l.url.String(), nil)
	if err != nil {
		return 0, withoutURL(err)
	}
	req.Header.Set("User-Agent", userAgent)
	resp, err := c.client.Do(req)
	if err != nil {
		if ctx.Err() != nil {
			return 0, errInterrupted
		}
		err = withoutURL(err)
		if reason := err.Error(); strings.Contains(reason, "@") { // a bad Location may hold a password
			reason, _, _ = strings.Cut(reason, ` "`)
			return 0, errors.New(reason)
		}
		return 0, err
	}
	defer resp.Body.Close()
	if 0 < resp.ContentLength && resp.ContentLength <= smallBody {
		// Reading it lets the connection be reused, which is worth a short wait.
		defer time.AfterFunc(time.Second, func() { _ = resp.Body.Close() }).Stop()
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	return resp.StatusCode, nil
}

// withoutURL drops what the row already shows.
func withoutURL(err error) error {
	if urlErr := new(url.Error); errors.As(err, &urlErr) {
		return urlErr.Err
	}
	return err
}
