package transport_test

import (
	"net/http"
	"net/http/cookiejar"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

func transportOf(c *http.Client) *transport.Transport { return c.Transport.(*transport.Transport) }

func TestZeroTransportWorks(t *testing.T) {
	server := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) })
	client := &http.Client{Transport: new(transport.Transport)}
	resp, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	// Wrap shares the limiter that the transport made for itself.
	if got := transportOf(transport.Wrap(client, nil)).Limiter.Stats(); got != (hostmap.Stats{Limit: 20, InFlight: 1}) {
		t.Errorf("Stats = %+v", got)
	}
}

func TestNewClientRaisesIdleLimits(t *testing.T) {
	for global, c := range map[int]*http.Client{
		20:  transport.NewClient(nil),
		500: transport.Wrap(nil, hostmap.NewLimiter(hostmap.Config{Global: 500})),
	} {
		base := transportOf(c).Base.(*http.Transport)
		if base.MaxIdleConns < max(global, 100) || base.MaxIdleConnsPerHost < global || base.MaxConnsPerHost != 0 {
			t.Errorf("under a cap of %d: %+v", global, base)
		}
	}
}

func TestWrapCopies(t *testing.T) {
	jar, _ := cookiejar.New(nil)
	l := new(hostmap.Limiter)
	c := &http.Client{Jar: jar, Timeout: time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return nil }}
	w := transport.Wrap(c, l)
	if c.Transport != nil || c.Timeout != time.Second {
		t.Errorf("the original became %+v", c)
	}
	if w.Jar != jar || w.CheckRedirect == nil || w.Timeout != 0 {
		t.Errorf("the copy is %+v", w)
	}
	if tr := transportOf(w); tr.Base != http.DefaultTransport || tr.Limiter != l || tr.Timeout != time.Second {
		t.Errorf("its transport is %+v", tr)
	}
}

func TestWrapTwiceTakesOneSlot(t *testing.T) {
	first := capped(t, answer(200, 1<<20, text("a")))
	first.Key, first.ReleaseAtHeaders = func(*http.Request) string { return "k" }, func(*http.Response) bool { return false }
	first.Timeout, first.QueueTimeout, first.MaxRetryAfter, first.StrictCaps = time.Hour, time.Second, time.Minute, true

	tr := transportOf(transport.Wrap(&http.Client{Transport: first}, first.Limiter))
	if tr == first || tr.Key == nil || tr.ReleaseAtHeaders == nil || !tr.StrictCaps ||
		tr.Timeout != time.Hour || tr.QueueTimeout != time.Second || tr.MaxRetryAfter != time.Minute {
		t.Errorf("not a whole copy: %+v", tr)
	}
	defer send(t, tr, request()).Body.Close()
	wantInFlight(t, first, 1)

	if other := transportOf(transport.Wrap(&http.Client{Transport: first}, new(hostmap.Limiter))); other.Base != first {
		t.Error("another limiter's transport was dropped")
	}
}

func TestWrapSeesACappedDefaultTransport(t *testing.T) {
	first := capped(t, answer(200, 1, text("a")))
	defer func(rt http.RoundTripper) { http.DefaultTransport = rt }(http.DefaultTransport)
	http.DefaultTransport = first
	if transportOf(transport.Wrap(new(http.Client), first.Limiter)).Base == first {
		t.Error("a request would take two slots")
	}
}

type idleCloser struct {
	baseFunc
	calls int
}

func (c *idleCloser) CloseIdleConnections() { c.calls++ }

func TestCloseIdleConnectionsIsForwarded(t *testing.T) {
	capped(t, nil).CloseIdleConnections() // a base without the method
	base := new(idleCloser)
	transport.Wrap(&http.Client{Transport: base}, nil).CloseIdleConnections()
	if base.calls != 1 {
		t.Errorf("%d calls", base.calls)
	}
}
