package blame

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/hostlimit/hostlimit/hostmap"
)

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
	_, ok := err.(*Timeout) //nolint:errorlint // anyCause unwraps
	return ok
}

// isContextDeadline avoids errors.Is, which the timeout of a dial matches too.
func isContextDeadline(err error) bool {
	return err == context.DeadlineExceeded //nolint:errorlint // see above
}

// isBadCertificate finds an answer of a kind, which shows that the host is alive.
func isBadCertificate(err error) bool {
	_, ok := err.(*tls.CertificateVerificationError) //nolint:errorlint // anyCause unwraps
	return ok
}

// isNotHostFault reports whether err is plainly not the host's doing.
func isNotHostFault(err error) bool {
	return isCallerFault(err) || isProxyFault(err) || isLocalShortage(err)
}

func isProxyFault(err error) bool {
	op, ok := err.(*net.OpError) //nolint:errorlint // anyCause unwraps
	if ok {
		return op.Op == "proxyconnect" || op.Op == "socks connect"
	}
	// Of a refused tunnel, net/http gives the status's text and no more.
	text := err.Error()
	for status := http.StatusBadRequest; status <= http.StatusNetworkAuthenticationRequired; status++ {
		if text != "" && text == http.StatusText(status) {
			return true
		}
	}
	return false
}

// isBadResponse reports whether err is an answer that is broken off or malformed, or
// a dialer's timeout.
func isBadResponse(err error) bool {
	return errors.Is(err, io.ErrUnexpectedEOF) || isContextDeadline(err) ||
		strings.HasPrefix(err.Error(), "net/http: HTTP/1.x transport connection broken")
}

// isCallerFault reports whether err says that the request was withdrawn or unfit to send.
func isCallerFault(err error) bool {
	if errors.Is(err, context.Canceled) || errors.Is(err, hostmap.ErrNotAdmitted) {
		return true
	}
	_, badAddress := err.(*net.AddrError) //nolint:errorlint // anyCause unwraps
	if badAddress {
		return strings.HasSuffix(err.Error(), "invalid port")
	}
	return hasAnyPrefix(err, callerPrefixes)
}

// isNetworkError reports whether err is of a kind that a connection gives.
func isNetworkError(err error) bool {
	switch e := err.(type) { //nolint:errorlint // anyCause unwraps
	case *net.OpError:
		return e.Op != "readfrom" // which wraps the errors of both sides of a copy
	case *net.DNSError, tls.RecordHeaderError:
		return true
	}
	// To a body, EOF is no error.
	return err == io.EOF || hasAnyPrefix(err, networkPrefixes) //nolint:errorlint // anyCause unwraps
}

// hasAnyPrefix looks only at the start of an innermost error, since the rest may
// quote the server.
func hasAnyPrefix(err error, words []string) bool {
	if errors.Unwrap(err) != nil {
		return false
	}
	text := err.Error()
	return slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(text, w) })
}

// net/http gives these errors no type. The tests draw them from the real thing,
// so that a change of wording shows.
var (
	callerPrefixes = []string{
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
	networkPrefixes = []string{
		"net/http: ", "http: server ", "malformed HTTP ", "tls: ", "http2: ", "stream error: ", "connection error: ",
	}
)
