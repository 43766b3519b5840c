package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// An outcomeTrial is one request, which a case spoils in its own way.
type outcomeTrial struct {
	t       *testing.T
	req     *http.Request
	tr      *transport.Transport
	base    *http.Transport
	arrived func() // runs in the handler of /stall
}

func (o *outcomeTrial) post(body io.Reader, length int64) {
	o.req.Method, o.req.Body, o.req.ContentLength = "POST", io.NopCloser(body), length
}

func (o *outcomeTrial) failDial(cause error) {
	o.base.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: cause}
	}
}

// proxy sends the request through a proxy that answers with this status line.
func (o *outcomeTrial) proxy(status string) {
	server := testkit.HTTP1.Serve(o.t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 "+status+"\r\nContent-Length: 0\r\n\r\n")
	})
	o.base.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: server.Listener.Addr().String()})
}

func (o *outcomeTrial) serve(w http.ResponseWriter, r *http.Request) {
	_, err := io.Copy(io.Discard, r.Body)
	switch {
	case err != nil, r.URL.Path == "/reset":
		panic(http.ErrAbortHandler)
	case r.URL.Path == "/stall":
		o.arrived()
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	}
	status, _ := strconv.Atoi(r.URL.Path[1:])
	w.WriteHeader(status)
}

func failingAfter(err error) io.Reader {
	return io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(err))
}

var errCallers = errors.New("the caller's own")

var outcomeCases = []struct {
	name, path string
	want       hostmap.Outcome
	spoil      func(*outcomeTrial)
	only       testkit.Protocol
	watched    bool // the error misleads unless the body is watched
}{
	{path: "200", want: hostmap.Served},
	{path: "403", want: hostmap.Served},
	{path: "500", want: hostmap.Served},
	{path: "429", want: hostmap.Overloaded},
	{path: "503", want: hostmap.Overloaded},
	{path: "529", want: hostmap.Overloaded},

	{path: "reset", want: hostmap.Unreachable},
	{name: "after an upload", path: "reset", want: hostmap.Unreachable, spoil: func(o *outcomeTrial) { o.post(strings.NewReader("abc"), 3) }},
	{name: "Timeout", path: "stall", want: hostmap.Unreachable, spoil: func(o *outcomeTrial) { o.tr.Timeout = 10 * time.Millisecond }},
	{name: "header timeout", path: "stall", want: hostmap.Unreachable, spoil: func(o *outcomeTrial) { o.base.ResponseHeaderTimeout = time.Millisecond }},
	{name: "look-up", want: hostmap.Unreachable, spoil: func(o *outcomeTrial) { o.failDial(&net.DNSError{IsNotFound: true}) }},
	{name: "dial timeout", want: hostmap.Unreachable, spoil: func(o *outcomeTrial) {
		o.base.DialContext = (&net.Dialer{Deadline: time.Unix(1, 0)}).DialContext
		o.post(strings.NewReader("abc"), 3)
	}},
	{name: "handshake", only: testkit.HTTP1, want: hostmap.Unreachable, spoil: func(o *outcomeTrial) {
		o.req.URL.Scheme, o.base.TLSClientConfig = "https", new(tls.Config)
		o.post(strings.NewReader("abc"), 3)
	}},
	{name: "certificate", only: testkit.HTTP2, want: hostmap.Served, spoil: func(o *outcomeTrial) {
		o.req.URL.Scheme, o.base.TLSClientConfig = "https", new(tls.Config)
		o.post(strings.NewReader("abc"), 3)
	}},

	{path: "407"},
	{name: "out of files", spoil: func(o *outcomeTrial) { o.failDial(os.NewSyscallError("socket", syscall.EMFILE)) }},
	{name: "out of ports", spoil: func(o *outcomeTrial) { o.failDial(os.NewSyscallError("connect", syscall.EADDRNOTAVAIL)) }},
	{name: "look-up out of files", spoil: func(o *outcomeTrial) {
		o.failDial(&net.DNSError{Err: "dial udp: socket: " + syscall.EMFILE.Error()})
	}},
	{name: "Proxy function", spoil: func(o *outcomeTrial) {
		o.base.Proxy = func(*http.Request) (*url.URL, error) { return nil, errCallers }
	}},
	{name: "proxy unreachable", spoil: func(o *outcomeTrial) {
		o.proxy("200 OK")
		o.failDial(syscall.ECONNREFUSED)
	}},
	{name: "tunnel 407", only: testkit.HTTP2, spoil: func(o *outcomeTrial) { o.proxy("407 Proxy Authentication Required") }},
	{name: "tunnel 429", only: testkit.HTTP2, spoil: func(o *outcomeTrial) { o.proxy("429 Slow down") }},
	{name: "own dialer and no proxy", want: hostmap.Unreachable, spoil: func(o *outcomeTrial) {
		o.base.Proxy = http.ProxyURL(nil)
		o.base.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") }
	}},
	{name: "no proxy needed", path: "reset", want: hostmap.Unreachable, spoil: func(o *outcomeTrial) {
		o.base.Proxy = http.ProxyURL(nil)
	}},

	{name: "cancelled", path: "stall", spoil: func(o *outcomeTrial) {
		ctx, cancel := context.WithCancelCause(o.req.Context())
		o.req, o.arrived = o.req.WithContext(ctx), func() { cancel(errCallers) }
		o.tr.Timeout = time.Hour
	}},
	{name: "Request.Cancel", path: "stall", spoil: func(o *outcomeTrial) {
		cancel := make(chan struct{})
		o.req.Cancel, o.arrived = cancel, func() { close(cancel) } //nolint:staticcheck // http.Client.Timeout uses it
	}},
	{name: "scheme", spoil: func(o *outcomeTrial) { o.req.URL.Scheme = "gopher" }},
	{name: "no host", spoil: func(o *outcomeTrial) { o.req.URL.Host = "" }},
	{name: "port", spoil: func(o *outcomeTrial) { o.req.URL.Host = "127.0.0.1:99999" }},
	{name: "query", only: testkit.HTTP1, spoil: func(o *outcomeTrial) { o.req.URL.RawQuery = "\n" }},
	{name: "opaque", only: testkit.HTTP2, spoil: func(o *outcomeTrial) { o.req.URL.Opaque = "x" }},
	{name: "method", spoil: func(o *outcomeTrial) { o.req.Method = "G T" }},
	{name: "nil header", spoil: func(o *outcomeTrial) { o.req.Header = nil }},
	{name: "header", spoil: func(o *outcomeTrial) { o.req.Header.Set("A", "\n") }},
	{name: "trailer", spoil: func(o *outcomeTrial) { o.req.Trailer = http.Header{"a b": nil} }},
	{name: "Host", only: testkit.HTTP2, spoil: func(o *outcomeTrial) { o.req.Host = "a b" }},
	{name: "Connection", only: testkit.HTTP2, spoil: func(o *outcomeTrial) { o.req.Header.Set("Connection", "x") }},
	{name: "no body", only: testkit.HTTP1, spoil: func(o *outcomeTrial) { o.req.ContentLength = 3 }},
	{name: "short body", only: testkit.HTTP1, spoil: func(o *outcomeTrial) { o.post(strings.NewReader("abc"), 9) }},
	{name: "long body", only: testkit.HTTP2, spoil: func(o *outcomeTrial) { o.post(strings.NewReader("abc"), 2) }},
	{name: "failing body", spoil: func(o *outcomeTrial) { o.post(failingAfter(errCallers), 9) }},
	{name: "failing stream", spoil: func(o *outcomeTrial) { o.post(failingAfter(io.ErrUnexpectedEOF), -1) }},
	{name: "failing download as the body", watched: true, spoil: func(o *outcomeTrial) {
		o.post(failingAfter(&net.OpError{Op: "read", Err: errCallers}), 9)
	}},
}

func TestOutcomes(t *testing.T) {
	ownHook := func(resp *http.Response, err error) hostmap.Feedback {
		if err != nil {
			err = fmt.Errorf("in a hook: %w", err)
		}
		return transport.ReadFeedback(resp, err)
	}
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		for _, c := range outcomeCases {
			for _, mode := range []string{"plain", "pool", "hook"} {
				if c.only != "" && c.only != p || c.watched && mode == "plain" {
					continue
				}
				t.Run(strings.TrimSpace(c.path+" "+c.name)+"/"+mode, func(t *testing.T) {
					released := make(chan hostmap.Outcome, 1)
					l := testkit.Limiter(t, hostmap.Config{Observe: func(_ context.Context, e hostmap.Event) {
						if e.Kind == hostmap.Released {
							released <- e.Outcome
						}
					}})
					o := &outcomeTrial{t: t, arrived: func() {}}
					server := p.Serve(t, o.serve)
					o.base = server.Client().Transport.(*http.Transport)
					o.tr = &transport.Transport{Base: o.base, Limiter: l}
					switch mode {
					case "pool":
						trusting := o.base.TLSClientConfig
						o.tr = transport.NewClient(l).Transport.(*transport.Transport)
						o.base = o.tr.Base.(*http.Transport)
						o.base.TLSClientConfig, o.base.Proxy = trusting, nil
					case "hook":
						o.tr.Feedback = ownHook
					}
					defer o.tr.CloseIdleConnections()
					o.req, _ = http.NewRequestWithContext(t.Context(), "GET", server.URL+"/"+c.path, nil)
					if c.spoil != nil {
						c.spoil(o)
					}
					err := closed(o.tr.RoundTrip(o.req))
					if got := <-released; got != c.want {
						t.Errorf("%v, want %v; the error is %v", got, c.want, err)
					}
				})
			}
		}
	})
}
