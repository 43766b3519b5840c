package testkit

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
)

// A Protocol is a version of HTTP.
type Protocol string

// The protocols: plain HTTP/1.1, and HTTP/2 over TLS.
const (
	HTTP1 Protocol = "HTTP1"
	HTTP2 Protocol = "HTTP2"
)

// Protocols runs a subtest for each protocol.
func Protocols(t *testing.T, test func(*testing.T, Protocol)) {
	for _, p := range []Protocol{HTTP1, HTTP2} {
		t.Run(string(p), func(t *testing.T) { test(t, p) })
	}
}

// Serve starts a loopback server for the length of the test. Its Client can
// reach every server of the same protocol.
func (p Protocol) Serve(tb testing.TB, h http.HandlerFunc) *httptest.Server {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (r.ProtoMajor == 2) != (p == HTTP2) {
			tb.Errorf("a request came over %s, want %s", r.Proto, p)
		}
		h(w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0) // tests abandon handshakes on purpose
	if p == HTTP2 {
		s.EnableHTTP2 = true
		s.StartTLS()
	} else {
		s.Start()
	}
	tb.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

// A RoundTripFunc is a function that stands in for a transport.
type RoundTripFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A Gate holds handlers back until it is opened.
type Gate chan struct{}

// Open lets everyone through, now and later.
func (g Gate) Open() { close(g) }

// Wait returns when the gate opens or the client has gone.
func (g Gate) Wait(r *http.Request) {
	select {
	case <-g:
	case <-r.Context().Done():
	}
}
