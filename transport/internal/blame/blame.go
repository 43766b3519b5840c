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

// Error names the limit that ran out.
func (e *Timeout) Error() string { return fmt.Sprintf(e.Format, e.Limit) }

// Unwrap returns context.DeadlineExceeded.
func (e *Timeout) Unwrap() error { return context.DeadlineExceeded }

// Timeout implements net.Error.
func (e *Timeout) Timeout() bool { return true }

// Temporary implements net.Error.
func (e *Timeout) Temporary() bool { return true }

// Facts are what the transport knows of a failed request, besides its error.
type Facts struct {
	Request    *http.Request // as the caller passed it
	BodyFailed bool          // the request's own body returned an error
	SilentFor  time.Duration // how long it had waited for the server without progress

	ProxyFailed bool              // the built-in pool saw it fail at its proxy
	Base        http.RoundTripper // what sent it; nil if the built-in pool did
}

// longSilence is how long a host must have been silent to be blamed for the caller's
// deadline. A shorter time would blame healthy hosts for callers who had little time left,
// and a longer one would miss dead hosts under short deadlines.
const longSilence = 2 * time.Second

// proxied reports whether Base sent the request through a proxy, or failed to choose one. It
// calls the user's Proxy function a second time, so Outcome tries it last.
func (f Facts) proxied() bool {
	base, ok := f.Base.(*http.Transport)
	if !ok || base.Proxy == nil {
		return false
	}
	proxy, err := base.Proxy(f.Request)
	return proxy != nil || err != nil
}

// Outcome returns Unreachable if err is the host's fault, Served if it shows that the host
// is alive, and otherwise NoOutcome.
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
		// The request is malformed, but net/http may report only that it closed the connection.
		return hostmap.NoOutcome
	case !anyCause(err, isNetworkError) && !anyCause(err, isBadResponse) && f.proxied():
		// The error of a Proxy function, or a proxy's rejection, has no type to know it by.
		// So behind a proxy, an error of no known kind is taken for the proxy's.
		return hostmap.NoOutcome
	}
	return hostmap.Unreachable
}

// Outcome is like Facts.Outcome, for a caller that has only the error.
func Outcome(err error) hostmap.Outcome {
	var known *outcomeError
	switch {
	case err == nil:
		return hostmap.NoOutcome
	case errors.As(err, &known):
		return known.outcome
	case anyCause(err, isTimeout):
		return hostmap.Unreachable
	case anyCause(err, isNotHostFault), anyCause(err, isContextDeadline):
		return hostmap.NoOutcome
	case anyCause(err, isBadCertificate):
		return hostmap.Served
	}
	return hostmap.Unreachable
}

// WithOutcome returns err, wrapped if need be so that Outcome returns outcome for it.
func WithOutcome(err error, outcome hostmap.Outcome) error {
	if Outcome(err) == outcome {
		return err
	}
	return &outcomeError{err, outcome}
}

// An outcomeError carries an outcome through the user's Feedback function to ReadFeedback,
// for a case in which the error alone would give a different one. The request's caller never
// gets one.
type outcomeError struct {
	error
	outcome hostmap.Outcome
}

func (e *outcomeError) Unwrap() error { return e.error }

// pastDeadline reports whether ctx's deadline has passed. It checks the clock and not
// ctx.Err, because a base that copies the deadline to its socket can fail just before the
// context's timer fires.
func pastDeadline(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return has && !time.Now().Before(deadline)
}
