package main

import (
	"cmp"
	"net"
	"net/http"
	"time"

	"github.com/hostlimit/hostlimit/examples/linkcheck/internal/linkfile"
	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

const (
	maxPause      = 5 * time.Minute      // the longest that a link waits for a paused host
	maxRetryAfter = 365 * 24 * time.Hour // outlasts any run, so that maxPause decides
)

// A browser gives a rejected request a second try, and escapes each Location
// before the client follows it.
type browser struct{ *transport.Transport }

func newBrowser(limiter *hostmap.Limiter, timeout time.Duration) browser {
	capped := transport.NewClient(limiter).Transport.(*transport.Transport)
	capped.Timeout, capped.MaxRetryAfter = timeout, maxRetryAfter
	capped.Feedback = func(resp *http.Response, _ error) hostmap.Feedback { return hostmap.Feedback{Pause: pause(resp)} }
	// The pool's own limits on connecting would cut a longer timeout short.
	base := capped.Base.(*http.Transport)
	base.DialContext, base.TLSHandshakeTimeout = (&net.Dialer{Timeout: timeout}).DialContext, timeout
	return browser{capped}
}

func (b browser) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.Transport.RoundTrip(req)
	wait := pause(resp)
	if 0 < wait && wait <= maxPause {
		resp.Body.Close()
		resp, err = b.Transport.RoundTrip(req) // The limiter holds it until the pause ends.
	}
	if err == nil && resp.Header.Get("Location") != "" {
		resp.Header.Set("Location", cmp.Or(linkfile.Escape(resp.Header.Get("Location")), "#"))
	}
	return resp, err
}

// pause returns how long to leave a response's host alone. A 429 is about this
// client. A 503 may be about one page, so its long wait must not fail the others.
func pause(resp *http.Response) time.Duration {
	if resp == nil || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	wait := max(transport.ReadFeedback(resp, nil).Pause, time.Second)
	backSoon := resp.Header.Get("Retry-After") != "" && wait <= maxPause
	if backSoon || resp.StatusCode == http.StatusTooManyRequests {
		return wait
	}
	return 0
}
