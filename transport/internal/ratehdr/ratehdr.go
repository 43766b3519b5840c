// Package ratehdr turns a response's status and headers into feedback. It keeps no
// state, and takes time in proportion to the size of the headers.
package ratehdr

import (
	"net/http"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// statusOverloaded is in no standard, but some APIs send it.
const statusOverloaded = 529

// defaultWait is used when a server wants a wait and gives no length for it. A shorter one
// would draw more rejections, and a longer one would waste time after a brief limit.
const defaultWait = time.Second

// statusFeedback returns the feedback for a status code, without regard to headers.
func statusFeedback(status int) hostmap.Feedback {
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, statusOverloaded:
		return hostmap.Feedback{Outcome: hostmap.Overloaded}
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout, http.StatusForbidden,
		520, 521, 522, 523, 524: // Cloudflare sends these when the server behind it fails.
		return hostmap.Feedback{Outcome: hostmap.Served, Failed: true}
	case http.StatusProxyAuthRequired: // The host never saw the request.
		return hostmap.Feedback{}
	}
	return hostmap.Feedback{Outcome: hostmap.Served}
}

// ReadWait returns the outcome, and as Pause any wait that a rejection states. It leaves out
// quotas.
func ReadWait(resp *http.Response) hostmap.Feedback {
	f := statusFeedback(resp.StatusCode)
	if f.Outcome != hostmap.Overloaded && resp.StatusCode != http.StatusTeapot {
		return f
	}
	all, statedWait := read(resp)
	return hostmap.Feedback{Outcome: all.Outcome, Pause: statedWait}
}

// Read returns what the status and the headers say together.
func Read(resp *http.Response) hostmap.Feedback {
	f, _ := read(resp)
	return f
}

// read implements Read. It also returns the wait that a rejection states, or zero. That
// differs from f.Pause when the pause is only defaultWait.
func read(resp *http.Response) (f hostmap.Feedback, statedWait time.Duration) {
	h, status := headers{fields: resp.Header}, resp.StatusCode
	f = statusFeedback(status)
	if f.Outcome == hostmap.NoOutcome {
		return f, 0
	}
	q := h.quotas(status == http.StatusTooManyRequests)
	wait, hasRetryAfter := h.retryAfter()
	spent := q.requests.spent() || q.costs.spent()
	// Some services reject with a 418 or a 403. The headers tell those from other uses of the
	// same status.
	tooMany := status == http.StatusTooManyRequests || (status == http.StatusTeapot && hasRetryAfter)
	forbiddenByLimit := status == http.StatusForbidden && (hasRetryAfter || spent || q.spentWithoutReset)
	if tooMany || forbiddenByLimit {
		f = hostmap.Feedback{Outcome: hostmap.Overloaded}
	}
	rejected := f.Outcome == hostmap.Overloaded
	f.WholeGroup = rejected && (h.hasValue("X-Ratelimit-Global", "true") || h.hasValue("X-Ratelimit-Scope", "global"))
	switch {
	case rejected && !f.WholeGroup && h.waitIsInMilliseconds(wait, q.requests):
		statedWait = wait / 1000
		f.Pause, f.BackOff = statedWait, true // If the guess is wrong, further rejections lengthen the pause.
	case rejected && wait > 0:
		f.Pause, statedWait = wait, wait
		q.requests.endBy(wait)
		q.costs.endBy(wait)
	case q.spentWithoutReset, tooMany && !spent:
		// Nothing says how long to wait. If a 429 states a quota that has room, it is about
		// some other limit.
		f.Pause, f.BackOff = defaultWait, true
	}
	f.Remaining, f.Refill, f.Reset = q.requests.remaining, q.requests.refill, q.requests.reset
	f.CostRemaining, f.CostRefill, f.CostReset = q.costs.remaining, q.costs.refill, q.costs.reset
	return f, statedWait
}

// retryAfter returns the wait that the headers ask for, and whether any could be read.
func (h *headers) retryAfter() (d time.Duration, readable bool) {
	plain, hasPlain := longest(h.fields["Retry-After-Ms"], parseMilliseconds)
	azure, hasAzure := longest(h.fields["X-Ms-Retry-After-Ms"], parseMilliseconds)
	if plain > 0 || azure > 0 { // These are more precise than Retry-After, so they win.
		return max(plain, azure), true
	}
	d, readable = longest(h.fields["Retry-After"], h.parseWait)
	return d, readable || hasPlain || hasAzure
}

// waitIsInMilliseconds reports whether Retry-After, which was read as seconds to give wait,
// was meant as milliseconds, as Discord's unversioned webhooks send it. The sign is that it
// then equals the Reset-After of a spent window, which may be rounded up to a second.
func (h *headers) waitIsInMilliseconds(wait time.Duration, window quota) bool {
	return window.spent() && len(h.fields["X-Ratelimit-Reset-After"]) > 0 && wait/100 >= window.reset &&
		wait/1000 <= window.reset && window.reset < wait/1000+time.Second
}
