// Package blame says whether a request that got no response was the host's fault.
// Only then is its outcome Unreachable.
package blame

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A Timeout says that the server took too long. It is a net.Error, as the error
// for http.Client.Timeout is.
type Timeout struct {
	Format string // has one verb, for Limit
	Limit  time.Duration
}

func (e *Timeout) Error() string { return fmt.Sprintf(e.Format, e.Limit) }
func (e *Timeout) Unwrap() error { return context.DeadlineExceeded }

// Timeout implements net.Error.
func (e *Timeout) Timeout() bool { return true }

// Temporary implements net.Error.
func (e *Timeout) Temporary() bool { return true }

// Facts are what the transport knows of a failed request, besides its error.
type Facts struct {
	Request    *http.Request
	BodyFailed bool
	SilentFor  time.Duration // how long it had waited for the server

	ProxyFailed bool              // as far as the built-in pool saw
	Base        http.RoundTripper // unless the built-in pool sent the request
}

// longSilence tells a mute host from a caller who had little time left for a healthy one.
const longSilence = 2 * time.Second

// proxied asks the base's Proxy function once more, so it comes last.
func (f Facts) proxied() bool {
	base, ok := f.Base.(*http.Transport)
	if !ok || base.Proxy == nil {
		return false
	}
	proxy, err := base.Proxy(f.Request)
	return proxy != nil || err != nil
}

// Outcome says whose fault err is.
func (f Facts) Outcome(err error) hostmap.Outcome {
	switch {
	case f.ProxyFailed:
		return hostmap.NoOutcome
	case anyCause(err, isTimeout), f.SilentFor >= longSilence && pastDeadline(f.Request.Context()):
		return hostmap.Unreachable
	case f.Request.Context().Err() != nil, pastDeadline(f.Request.Context()), anyCause(err, isNotHostFault), f.BodyFailed:
		return hostmap.NoOutcome
	case anyCause(err, isBadCertificate):
		return hostmap.Served
	case f.Request.Body == nil && f.Request.ContentLength != 0:
		return hostmap.NoOutcome // net/http may report only that it closed the connection
	// net/http puts no mark on the error of a Proxy function, or on a proxy's refusal.
	case !anyCause(err, isNetworkError) && !anyCause(err, isBadResponse) && f.proxied():
		return hostmap.NoOutcome
	}
	return hostmap.Unreachable
}

// Outcome says whose fault err is, from the error alone.
func Outcome(err error) hostmap.Outcome {
	var judged *outcomeError
	switch {
	case err == nil:
		return hostmap.NoOutcome
	case errors.As(err, &judged):
		return judged.outcome
	case anyCause(err, isTimeout):
		return hostmap.Unreachable
	case anyCause(err, isNotHostFault), anyCause(err, isContextDeadline):
		return hostmap.NoOutcome
	case anyCause(err, isBadCertificate):
		return hostmap.Served
	}
	return hostmap.Unreachable
}

// WithOutcome returns an error like err, for which Outcome gives this outcome.
func WithOutcome(err error, outcome hostmap.Outcome) error {
	if Outcome(err) == outcome {
		return err
	}
	return &outcomeError{err, outcome}
}

// A outcomeError takes an outcome through a hook to ReadFeedback, where the error
// alone would mislead. The request's caller never gets one.
type outcomeError struct {
	error
	outcome hostmap.Outcome
}

func (e *outcomeError) Unwrap() error { return e.error }

// pastDeadline goes by the clock, since a base that copies the deadline to its
// socket can fail just before the context's timer fires.
func pastDeadline(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return has && !time.Now().Before(deadline)
}
