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

// isTimeout reports whether err is one of the transport's own timeouts.
func isTimeout(err error) bool {
	_, ok := err.(*Timeout) //nolint:errorlint // anyCause unwraps
	return ok
}

// isContextDeadline reports whether err is context.DeadlineExceeded itself. errors.Is would
// match the timeout of a dial too.
func isContextDeadline(err error) bool {
	return err == context.DeadlineExceeded //nolint:errorlint // see above
}

// isBadCertificate reports whether the host's certificate failed to verify. A host that sent
// one is alive.
func isBadCertificate(err error) bool {
	_, ok := err.(*tls.CertificateVerificationError) //nolint:errorlint // anyCause unwraps
	return ok
}

// isNotHostFault reports whether the caller, a proxy or this machine plainly caused err.
func isNotHostFault(err error) bool {
	return isCallerFault(err) || isProxyFault(err) || isLocalShortage(err)
}

// isProxyFault reports whether a proxy could not be reached, or rejected the tunnel.
func isProxyFault(err error) bool {
	op, ok := err.(*net.OpError) //nolint:errorlint // anyCause unwraps
	if ok {
		return op.Op == "proxyconnect" || op.Op == "socks connect"
	}
	// For a rejected tunnel, net/http's error is only the text of the proxy's status.
	text := err.Error()
	for status := http.StatusBadRequest; status <= http.StatusNetworkAuthenticationRequired; status++ {
		if text != "" && text == http.StatusText(status) {
			return true
		}
	}
	return false
}

// isBadResponse reports whether err says that a response broke off or was malformed, or that
// a dialer's own deadline passed.
func isBadResponse(err error) bool {
	return errors.Is(err, io.ErrUnexpectedEOF) || isContextDeadline(err) ||
		strings.HasPrefix(err.Error(), "net/http: HTTP/1.x transport connection broken")
}

// isCallerFault reports whether the request was canceled, refused by a limiter, or invalid.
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
		return e.Op != "readfrom" // A readfrom error may come from the request's body.
	case *net.DNSError, tls.RecordHeaderError:
		return true
	}
	// EOF must come from the connection, since from the request's body it is not an error.
	return err == io.EOF || hasAnyPrefix(err, networkPrefixes) //nolint:errorlint // anyCause unwraps
}

// hasAnyPrefix reports whether err wraps no other error, and its text starts with one of the
// prefixes. Only the start is matched, because the rest may quote the server.
func hasAnyPrefix(err error, prefixes []string) bool {
	if errors.Unwrap(err) != nil {
		return false
	}
	text := err.Error()
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(text, p) })
}

// net/http gives these errors no type, so they are matched by their text. The tests provoke
// them from net/http itself, so that a change of wording fails a test.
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
