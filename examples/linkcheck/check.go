package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

const (
	userAgent = "hostlimit-linkcheck/1"
	accept    = "text/html,application/xhtml+xml,*/*;q=0.8" // some sites refuse a request with none
	smallBody = 32 << 10
	maxReason = 1000 // a reason can quote a header of any length, and is kept for repeats
)

var errInterrupted = errors.New("interrupted")

func (b browser) check(ctx context.Context, l listing) (status int, err error) {
	if l.Err != nil || l.known {
		return 0, l.Err
	}
	// Earlier rows go first, since the output waits for them.
	resp, err := b.get(hostmap.WithPriority(ctx, -l.row), l.URL)
	if err != nil {
		return 0, explain(ctx, err)
	}
	defer resp.Body.Close()
	if 0 < resp.ContentLength && resp.ContentLength <= smallBody {
		// Reading it lets the connection be reused, which is worth a short wait.
		defer time.AfterFunc(time.Second, func() { _ = resp.Body.Close() }).Stop()
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	return resp.StatusCode, nil
}

// get sends a GET, because many servers answer HEAD wrongly.
func (b browser) get(ctx context.Context, page *url.URL) (*http.Response, error) {
	req := &http.Request{Method: http.MethodGet, URL: page, Header: http.Header{"User-Agent": {userAgent}, "Accept": {accept}}}
	// Some sites set a cookie and redirect, and go on doing so until it comes back.
	jar, _ := cookiejar.New(nil) // which never fails
	resp, err := (&http.Client{Transport: b, Jar: jar}).Do(req.WithContext(ctx))
	return resp, errors.Unwrap(err) // without the URL, which the row shows
}

// explain words an error for its row.
func explain(ctx context.Context, err error) error {
	var refusal *hostmap.NotAdmittedError
	switch {
	case errors.Is(err, ctx.Err()), errors.Is(err, context.Cause(ctx)):
		return errInterrupted
	case errors.As(err, &refusal):
		return fmt.Errorf("not sent: %s asked for a wait until %s, and linkcheck waits at most %v", refusal.Key, refusal.Until.Format(time.DateTime), maxPause)
	}
	reason := err.Error()
	if strings.Contains(reason, "@") { // a bad Location may hold a password
		reason, _, _ = strings.Cut(reason, ` "`)
	}
	return fmt.Errorf("%.*s", maxReason, reason)
}
