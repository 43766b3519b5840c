package transport

import (
	"math/bits"
	"net/http"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport/internal/blame"
	"github.com/hostlimit/hostlimit/transport/internal/ratehdr"
)

// ReadFeedback keeps a client to the limits that a server states in its response
// headers. Use it as [Transport.Feedback], or call it from a function of your own
// and adjust the result.
//
// The common headers for what remains and when it resets become quotas: one of
// requests, and one of costs for tokens. docs/http.md lists them. On a rejection,
// Retry-After and its millisecond forms become a pause. A 429 that states neither a
// wait nor a spent quota pauses its host for a second, with BackOff.
//
// The outcome of a 429, 503 or 529 is Overloaded. So is that of a 403 or 418
// with a Retry-After, and of a 403 with a spent quota. A proxy's 407 is NoOutcome.
// Any other response is Served, with Failed for a 403, 500, 502, 504 or 520 to 524.
//
// With no response, the outcome is NoOutcome if the caller, a proxy or this machine
// caused err, Served for a certificate that fails to verify, and otherwise
// Unreachable. If you call ReadFeedback from your own function, pass on the error that
// you were given. It carries what the Transport knows of the request's context and body.
//
// ReadFeedback ignores a value that it cannot read, and never touches the body.
// The times that it returns have no bound: the Transport applies MaxRetryAfter.
func ReadFeedback(resp *http.Response, err error) hostmap.Feedback {
	if resp == nil {
		return hostmap.Feedback{Outcome: blame.Outcome(err)}
	}
	return ratehdr.Read(resp)
}

// defaultMaxRetryAfter applies if there is a Feedback and no MaxRetryAfter. A longer time
// would obey more long quotas, and let one wrong header block a host for longer.
const defaultMaxRetryAfter = time.Hour

// responseFeedback returns the feedback for a response, before MaxRetryAfter bounds it.
func (t *Transport) responseFeedback(resp *http.Response) hostmap.Feedback {
	if t.Feedback != nil {
		return t.Feedback(resp, nil)
	}
	f := ratehdr.ReadWait(resp)
	if t.MaxRetryAfter <= 0 {
		f.Pause = 0
	}
	return f
}

// errorFeedback returns the feedback for a failed request whose outcome is already known.
func (t *Transport) errorFeedback(err error, outcome hostmap.Outcome) hostmap.Feedback {
	if t.Feedback == nil {
		return hostmap.Feedback{Outcome: outcome}
	}
	return t.Feedback(nil, blame.WithOutcome(err, outcome))
}

// report bounds the feedback, and gives it to the limiter. A nested call has no slot to
// report on, so if its Transport reads rate-limit headers, it passes the result to the outer
// call. That one uses it unless its own Transport reads them too.
func (c *call) report(t *Transport, asked hostmap.Feedback) {
	readsHeaders := t.Feedback != nil || t.MaxRetryAfter > 0
	inner := c.innerFeedback.Load()
	r := boundedFeedback{feedback: t.bounded(asked)}
	r.askedWait = askedWait(asked, r.feedback)
	switch {
	case readsHeaders && c.forwardsOuter():
		passed := r // The copy keeps r off the heap in the usual case.
		c.outer.innerFeedback.Store(&passed)
	case !readsHeaders && inner != nil:
		r = *inner
	}
	c.activity.AskedWait = r.askedWait
	c.slot.Report(r.feedback)
}

// A boundedFeedback is feedback to which MaxRetryAfter has been applied.
type boundedFeedback struct {
	feedback  hostmap.Feedback
	askedWait time.Duration // for the log; see the function askedWait
}

// bounded cuts each wait in f to MaxRetryAfter.
func (t *Transport) bounded(f hostmap.Feedback) hostmap.Feedback {
	bound := t.MaxRetryAfter
	if bound <= 0 {
		bound = defaultMaxRetryAfter
	}
	f.Pause = min(f.Pause, bound)
	f.Refill, f.Reset = boundReset(f.Refill, f.Reset, bound)
	f.CostRefill, f.CostReset = boundReset(f.CostRefill, f.CostReset, bound)
	return f
}

// askedWait returns the wait that the server asked for if the bound has shortened it, and
// otherwise zero.
func askedWait(asked, bounded hostmap.Feedback) time.Duration {
	switch {
	case asked.Pause > bounded.Pause:
		return asked.Pause
	case asked.Reset > bounded.Reset && asked.Remaining == 0:
		return asked.Reset
	case asked.CostReset > bounded.CostReset:
		return asked.CostReset
	}
	return 0
}

// boundReset cuts a quota's reset to bound, and returns the new refill and reset. A bucket
// keeps its rate, so its refill shrinks in proportion. The refill stays at least one,
// because zero would mean a fixed window.
func boundReset(refill int, reset, bound time.Duration) (int, time.Duration) {
	if refill <= 0 || reset <= bound {
		return refill, min(reset, bound)
	}
	hi, lo := bits.Mul64(uint64(refill), uint64(bound))
	earned, _ := bits.Div64(hi, lo, uint64(reset)) // The quotient is less than refill, so it fits.
	return max(int(earned), 1), bound
}
