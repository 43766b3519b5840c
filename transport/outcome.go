package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// statusOverloaded is not in any standard, but some APIs send it.
const statusOverloaded = 529

func statusOutcome(status int) hostmap.Outcome {
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, statusOverloaded:
		return hostmap.Overloaded
	}
	return hostmap.Served
}

// failureOutcome says whose fault err is, with the request to go by as well.
// watched is nil unless the base read the request's body through it.
func failureOutcome(req *http.Request, watched *upload, err error) hostmap.Outcome {
	switch {
	case anyCause(err, isTimeout):
		return hostmap.Unreachable
	case ended(req.Context()), anyCause(err, isCallers), watched.caused(err):
		return hostmap.NoOutcome
	case watched == nil && hasBody(req) && !anyCause(err, isNetworks):
		return hostmap.NoOutcome // net/http returns a body's error with no mark on it
	}
	return hostmap.Unreachable
}

// errorOutcome says whose fault err is, from the error alone.
func errorOutcome(err error) hostmap.Outcome {
	var judged *judgedError
	switch {
	case err == nil:
		return hostmap.NoOutcome
	case errors.As(err, &judged):
		return judged.outcome
	case anyCause(err, isTimeout):
		return hostmap.Unreachable
	case anyCause(err, isCallers), anyCause(err, isContextDeadline):
		return hostmap.NoOutcome
	}
	return hostmap.Unreachable
}

// A judgedError takes an outcome through a hook to ReadFeedback, where the error
// alone would mislead. The request's caller never gets one.
type judgedError struct {
	error
	outcome hostmap.Outcome
}

func (e *judgedError) Unwrap() error { return e.error }

// ended also goes by the clock, since a base that copies the deadline to its
// socket can fail just before the context's timer fires.
func ended(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return ctx.Err() != nil || has && !time.Now().Before(deadline)
}

// anyCause reports whether err, or an error that it wraps, matches.
func anyCause(err error, match func(error) bool) bool {
	if err == nil {
		return false
	}
	if match(err) {
		return true
	}
	switch e := err.(type) { //nolint:errorlint // this is the unwrapping
	case interface{ Unwrap() error }:
		return anyCause(e.Unwrap(), match)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), func(err error) bool { return anyCause(err, match) })
	}
	return false
}

func isTimeout(err error) bool {
	_, ok := err.(*timeoutError) //nolint:errorlint // anyCause unwraps
	return ok
}

// isContextDeadline avoids errors.Is, which the timeout of a dial matches too.
func isContextDeadline(err error) bool {
	return err == context.DeadlineExceeded //nolint:errorlint // see above
}

// isCallers reports whether err says that the request was withdrawn or unfit to send.
func isCallers(err error) bool {
	if errors.Is(err, context.Canceled) || errors.Is(err, hostmap.ErrNotAdmitted) {
		return true
	}
	_, badAddress := err.(*net.AddrError) //nolint:errorlint // anyCause unwraps
	if badAddress {
		return strings.HasSuffix(err.Error(), "invalid port")
	}
	return beginsWith(err, callersWords)
}

// isNetworks reports whether err is of a kind that a connection gives.
func isNetworks(err error) bool {
	switch e := err.(type) { //nolint:errorlint // anyCause unwraps
	case *net.OpError:
		return e.Op != "readfrom" // which wraps the errors of both sides of a copy
	case *net.DNSError, *tls.CertificateVerificationError, tls.RecordHeaderError:
		return true
	}
	// To a body, EOF is no error.
	return err == io.EOF || beginsWith(err, networksWords) //nolint:errorlint // anyCause unwraps
}

// beginsWith looks only at the start of an innermost error, since the rest may
// quote the server.
func beginsWith(err error, words []string) bool {
	if errors.Unwrap(err) != nil {
		return false
	}
	text := err.Error()
	return slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(text, w) })
}

// net/http gives these errors no type. The tests draw them from the real thing,
// so that a change of wording shows.
var (
	callersWords = []string{
		// Either protocol.
		"http: nil Request.", "http: no Host in request URL", "unsupported protocol scheme",
		"net/http: invalid header ", "net/http: invalid trailer ", "net/http: invalid method ",
		"net/http: request canceled", "invalid Trailer key", "idna: ",
		// HTTP/1.
		"http: invalid Host header", "net/http: can't write control character in Request.URL",
		"http: ContentLength=", "http: Request.ContentLength=",
		// HTTP/2.
		"invalid Host header", "invalid request :path", "invalid :protocol header", "invalid HTTP header",
		"invalid HTTP trailer", "invalid Upgrade request header", "invalid Transfer-Encoding request header",
		"invalid Connection request header", "request header list larger than",
		"http2: request body larger than",
	}
	networksWords = []string{
		"net/http: ", "http: server ", "malformed HTTP ", "tls: ", "http2: ", "stream error: ", "connection error: ",
	}
)
