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

// defaultWait is for a server that wants a wait and gives no length for it.
const defaultWait = time.Second

// statusFeedback returns what a status says by itself.
func statusFeedback(status int) hostmap.Feedback {
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, statusOverloaded:
		return hostmap.Feedback{Outcome: hostmap.Overloaded}
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout, http.StatusForbidden,
		520, 521, 522, 523, 524: // Cloudflare's words for an origin in trouble
		return hostmap.Feedback{Outcome: hostmap.Served, Failed: true}
	case http.StatusProxyAuthRequired: // the host never saw the request
		return hostmap.Feedback{}
	}
	return hostmap.Feedback{Outcome: hostmap.Served}
}

// ReadWait returns the outcome and any wait that a rejection names, and ignores quotas.
func ReadWait(resp *http.Response) hostmap.Feedback {
	f := statusFeedback(resp.StatusCode)
	if f.Outcome != hostmap.Overloaded && resp.StatusCode != http.StatusTeapot {
		return f
	}
	all, named := read(resp)
	return hostmap.Feedback{Outcome: all.Outcome, Pause: named}
}

// Read returns what the status and the headers say together.
func Read(resp *http.Response) hostmap.Feedback {
	f, _ := read(resp)
	return f
}

// read also returns the wait that a rejection names, or zero.
func read(resp *http.Response) (f hostmap.Feedback, named time.Duration) {
	h, status := headers{fields: resp.Header}, resp.StatusCode
	f = statusFeedback(status)
	if f.Outcome == hostmap.NoOutcome {
		return f, 0
	}
	q := h.quotas(status == http.StatusTooManyRequests)
	wait, readable := h.retryAfter()
	spent := q.requests.spent() || q.costs.spent()
	tooMany := status == http.StatusTooManyRequests || readable && status == http.StatusTeapot
	if tooMany || status == http.StatusForbidden && (readable || spent || q.spentWithoutReset) {
		f = hostmap.Feedback{Outcome: hostmap.Overloaded}
	}
	rejected := f.Outcome == hostmap.Overloaded
	f.WholeGroup = rejected && (h.hasValue("X-Ratelimit-Global", "true") || h.hasValue("X-Ratelimit-Scope", "global"))
	switch {
	case rejected && !f.WholeGroup && h.waitIsInMilliseconds(wait, q.requests):
		named = wait / 1000
		f.Pause, f.BackOff = named, true // if that is wrong, the next rejections lengthen it
	case rejected && wait > 0:
		f.Pause, named = wait, wait
		q.requests.endBy(wait)
		q.costs.endBy(wait)
	case q.spentWithoutReset, tooMany && !spent: // a quota with room describes another limit
		f.Pause, f.BackOff = defaultWait, true
	}
	f.Remaining, f.Refill, f.Reset = q.requests.remaining, q.requests.refill, q.requests.reset
	f.CostRemaining, f.CostRefill, f.CostReset = q.costs.remaining, q.costs.refill, q.costs.reset
	return f, named
}
