package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

const socketBound = 250

// A web is a NewClient whose dialer takes every host to one loopback server.
type web struct {
	*site
	base    *http.Transport
	server  *httptest.Server
	sockets testkit.Peaks
}

type countedConn struct {
	net.Conn
	leave func()
}

func (c countedConn) Close() error {
	defer c.leave()
	return c.Conn.Close()
}

func newWeb(t *testing.T, p testkit.Protocol, c hostmap.Config, h http.HandlerFunc) *web {
	server, l := p.Serve(t, h), testkit.Limiter(t, c)
	client := transport.NewClient(l)
	tr := client.Transport.(*transport.Transport)
	w := &web{site: &site{t, server.URL, client, tr, l}, base: tr.Base.(*http.Transport), server: server}
	w.base.Proxy, w.base.DialContext = nil, w.dialer(server.Listener)
	w.base.TLSClientConfig = &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
	t.Cleanup(client.CloseIdleConnections)
	return w
}

func (w *web) dialer(to net.Listener) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", to.Addr().String())
		if err != nil {
			return nil, err
		}
		return countedConn{conn, w.sockets.Enter(addr)}, nil
	}
}

// neverAnswer is a dialer whose host drops every packet.
func (w *web) neverAnswer(ctx context.Context, _, addr string) (net.Conn, error) {
	defer w.sockets.Enter(addr)()
	select {
	case <-ctx.Done():
	case <-w.Context().Done():
	}
	return nil, errors.New("no answer")
}

func (w *web) hosts(from, to int) (urls []string) {
	scheme, _, _ := strings.Cut(w.url, ":")
	for i := from; i < to; i++ {
		urls = append(urls, fmt.Sprintf("%s://host%d.test", scheme, i))
	}
	return urls
}

func (w *web) awaitSockets(n int) {
	w.Helper()
	testkit.Await(w, fmt.Sprint(n, " sockets are open"), func() bool { now, _ := w.sockets.Count(); return now == n })
}

func (w *web) dials() int { _, total := w.sockets.Count(); return total }

func (w *web) wantBounded() {
	w.Helper()
	peak, _ := w.sockets.Max()
	w.Logf("a peak of %d sockets, in %d dials", peak, w.dials())
	w.sockets.Within(w, socketBound, socketBound)
}

// abandon sends a request, and cancels it once the client has got stuck.
func (w *web) abandon(ctx context.Context, url string, stuck func()) {
	w.Helper()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { _, err := w.fetch(ctx, url); done <- err }()
	stuck()
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		w.Errorf("the request ended with %v", err)
	}
}

// silent returns a listener that accepts nothing, so no handshake finishes.
func silent(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func sayOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

func TestSocketsAreBoundedOverManyHosts(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		w := newWeb(t, p, hostmap.Config{}, sayOK)
		w.client = transport.Wrap(w.client, w.limiter) // a copy shares the bound
		var wg sync.WaitGroup
		for _, url := range w.hosts(0, 300) {
			wg.Go(func() { // a body that cannot be sent twice must survive the closing of others
				resp, err := w.client.Post(url, "", io.MultiReader(strings.NewReader("once")))
				if err != nil {
					t.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close()
			})
		}
		wg.Wait()
		w.wantBounded()
	})
}

func TestSocketsAreBoundedBehindAWrapper(t *testing.T) {
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
	wrapper := struct{ http.RoundTripper }{w.transport}
	w.client = transport.Wrap(&http.Client{Transport: wrapper}, testkit.Limiter(t, hostmap.Config{}))
	w.fetchAll(w.hosts(0, 260)...)()
	w.wantBounded()
}

func TestSocketsOfAUsersBaseAreLeftAlone(t *testing.T) {
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
	w.transport.Base = w.base.Clone()
	w.fetchAll(w.hosts(0, 110)...)()
	w.awaitSockets(110)
}

func TestSocketsAreReusedUnderAHigherCap(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		w := newWeb(t, p, hostmap.Config{Global: 120}, sayOK)
		for range 2 {
			w.fetchAll(w.hosts(0, 110)...)()
		}
		if w.dials() != 110 {
			t.Errorf("%d dials for 110 hosts", w.dials())
		}
	})
}

func TestSocketsThatClosedTakeNoRoom(t *testing.T) {
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "host0.test" {
			w.Header().Set("Connection", "close")
		}
	})
	for _, url := range w.hosts(0, 220) {
		w.fetchAll(url)()
		w.awaitSockets(1)
	}
	w.fetchAll(w.hosts(0, 1)...)()
	if w.dials() != 220 {
		t.Errorf("%d dials for 220 hosts", w.dials())
	}
}

func TestSocketsInUseSurviveACrawl(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		gate := make(testkit.Gate)
		w := newWeb(t, p, hostmap.Config{}, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/held", "/events":
				flush(w, "")
				gate.Wait(r)
			case "/upgrade":
				conn, _, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n")
				gate.Wait(r)
				_, _ = io.WriteString(conn, "ok")
				return
			}
			sayOK(w, r)
		})
		w.transport.ReleaseAtHeaders = func(r *http.Response) bool { return r.Request.URL.Path == "/events" }
		paths := []string{"/held", "/events", "/unread"}
		if p == testkit.HTTP1 {
			paths = append(paths, "/upgrade")
		}
		var open []*http.Response
		for i, host := range w.hosts(0, len(paths)) {
			req, _ := http.NewRequest(http.MethodGet, host+paths[i], nil)
			if paths[i] == "/upgrade" {
				req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"test"}}
			}
			resp, err := w.client.Do(req)
			w.must(err)
			defer resp.Body.Close()
			open = append(open, resp)
		}
		w.fetchAll(w.hosts(10, 230)...)()
		gate.Open()
		for _, resp := range open {
			w.wantRest(resp.Body, "ok")
		}
	})
}

// An HTTP/1.1 connection turns idle just before a response with no body is handed over.
func TestSocketsThatAreClosedLoseNoResponseOnItsWay(t *testing.T) {
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
	plain := testkit.HTTP1.Serve(t, sayOK)
	toTLS, toPlain := w.base.DialContext, w.dialer(plain.Listener)
	w.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == "plain.test:80" {
			return toPlain(ctx, network, addr)
		}
		return toTLS(ctx, network, addr)
	}
	crawl := w.hosts(0, 220)
	trace := &httptrace.ClientTrace{PutIdleConn: func(error) { w.fetchAll(crawl...)() }}
	w.url = "http://plain.test"
	w.open(httptrace.WithClientTrace(t.Context(), trace), "HEAD", "/")
}

func TestSocketsOfAnAbandonedDialClose(t *testing.T) {
	for name, setUp := range map[string]func(*web){
		"dial":      func(w *web) { w.base.DialContext = w.neverAnswer },
		"TLS dial":  func(w *web) { w.base.DialTLSContext = w.neverAnswer },
		"handshake": func(w *web) { w.base.DialContext = w.dialer(silent(w.T)) },
		"handshake after a TLS dial": func(w *web) {
			dial := w.dialer(silent(w.T))
			w.base.DialTLSContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := dial(ctx, network, addr)
				return tls.Client(conn, w.base.TLSClientConfig), err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
			w.base.TLSHandshakeTimeout = 0
			setUp(w)
			for i := range 10 { // four may go on, and the fifth ends them all
				w.abandon(t.Context(), w.url, func() { w.awaitSockets(i%5 + 1) })
				w.awaitSockets((i + 1) % 5)
			}
		})
	}
}

func TestSocketsToAStuckProxyClose(t *testing.T) {
	for name, start := range map[string]func(http.Handler) *httptest.Server{"http": httptest.NewServer, "https": httptest.NewTLSServer} {
		t.Run(name, func(t *testing.T) {
			asked := make(chan struct{})
			proxy := start(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				close(asked)
				<-r.Context().Done()
			}))
			defer proxy.Close()
			defer proxy.CloseClientConnections()
			w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
			w.base.Proxy, w.base.DialContext = http.ProxyURL(&url.URL{Scheme: name, Host: "proxy.test"}), w.dialer(proxy.Listener)
			w.abandon(t.Context(), w.url, func() { <-asked })
			w.client.CloseIdleConnections()
			w.awaitSockets(0)
		})
	}
}

func TestSocketsOfANilBaseClose(t *testing.T) {
	listener := silent(t)
	w := &web{site: &site{T: t, client: &http.Client{Transport: new(transport.Transport)}}}
	var ended atomic.Pointer[error]
	started := make(chan struct{})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		TLSHandshakeStart: func() { close(started) },
		TLSHandshakeDone:  func(_ tls.ConnectionState, err error) { ended.Store(&err) },
	})
	w.abandon(ctx, "https://"+listener.Addr().String(), func() { <-started })
	w.client.CloseIdleConnections()
	testkit.Await(t, "the handshake ends", func() bool { return ended.Load() != nil })
	if err := *ended.Load(); !errors.As(err, new(*net.OpError)) {
		t.Errorf("the handshake ran until %v", err)
	}
}

// Each time, the host serves one connection, and never answers another dial.
func TestSocketsOfServedRequestsAreBounded(t *testing.T) {
	w := newWeb(t, testkit.HTTP1, hostmap.Config{Global: 3}, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(large) })
	var answers atomic.Bool
	first := w.base.DialContext
	w.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if answers.Load() {
			return first(ctx, network, addr)
		}
		return w.neverAnswer(ctx, network, addr)
	}
	for range 20 {
		answers.Store(true)
		held, dials := w.get("/"), w.dials()
		answers.Store(false)
		wait := w.fetchAll(w.url)
		testkit.Await(t, "the second request dials", func() bool { return w.dials() > dials })
		w.wantRest(held.Body, string(large))
		wait()
	}
	w.sockets.Within(t, 10, 10)
}

func TestStreamsReleasedAtHeadersAreUncapped(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		var streams testkit.Peaks
		w := newWeb(t, p, capsOfOne, func(w http.ResponseWriter, r *http.Request) {
			defer streams.Enter("")()
			flush(w, "token")
			<-r.Context().Done()
		})
		w.transport.ReleaseAtHeaders = func(*http.Response) bool { return true }
		for range 5 {
			w.get("/")
		}
		streams.Want(t, 5, 5)
	})
}

func TestUploadGoesOnAfterAnEarlyAnswer(t *testing.T) {
	received := make(chan string, 1)
	w := newWeb(t, testkit.HTTP2, capsOfOne, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "2")
		flush(w, "ok")
		text, _ := io.ReadAll(r.Body)
		received <- string(text)
	})
	body, upload := io.Pipe()
	resp, err := w.client.Post(w.url, "", body)
	w.must(err)
	defer resp.Body.Close()
	_, err = io.ReadFull(resp.Body, make([]byte, 2))
	w.must(err)
	w.wantInFlight(0)
	_, _ = io.WriteString(upload, "late")
	_ = upload.Close()
	if got := <-received; got != "late" {
		t.Errorf("the server got %q", got)
	}
}

func TestConnectTunnelHoldsASlot(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		w := newWeb(t, p, capsOfOne, stall(make(testkit.Gate)))
		tunnel := w.open(t.Context(), "CONNECT", "")
		w.wantInFlight(1)
		_ = tunnel.Body.Close()
		w.wantInFlight(0)
	})
}

func TestRequestCancelIsNotSeenInTheQueue(t *testing.T) {
	w := newWeb(t, testkit.HTTP1, capsOfOne, stall(make(testkit.Gate)))
	held := w.get("/")
	req, err := http.NewRequest("GET", w.url, nil)
	w.must(err)
	cancelled := make(chan struct{})
	close(cancelled)
	req.Cancel = cancelled //nolint:staticcheck // the deprecated field is the subject
	done := make(chan error, 1)
	go func() {
		resp, err := w.client.Do(req)
		if err == nil {
			_ = resp.Body.Close()
		}
		done <- err
	}()
	testkit.AwaitSlots(t, w.limiter, 1, 1)
	_ = held.Body.Close()
	if err := <-done; errors.Is(err, hostmap.ErrNotAdmitted) {
		t.Errorf("the queue refused it: %v", err)
	}
}

func TestDialThatIsSlowerThanTheTimeoutServesALaterRequest(t *testing.T) {
	w, gate := newWeb(t, testkit.HTTP1, hostmap.Config{}, sayOK), make(chan struct{})
	dial := w.base.DialContext
	var dials atomic.Int64
	w.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dials.Add(1) > 1 {
			return w.neverAnswer(ctx, network, addr)
		}
		<-gate
		return dial(ctx, network, addr)
	}
	w.transport.Timeout = 50 * time.Millisecond
	wantTimeout(t, closed(w.client.Get(w.url)), false)
	close(gate)
	w.transport.Timeout = 10 * time.Second
	w.fetchAll(w.url)()
}

func TestOpenStreamsKeepNoIdleSockets(t *testing.T) {
	const hosts, burst = 80, 4
	var arrived sync.WaitGroup
	w := newWeb(t, testkit.HTTP1, hostmap.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			arrived.Done()
			arrived.Wait()
		}
		eventsOrCall(w, r)
	})
	for _, host := range w.hosts(0, hosts) {
		w.url = host
		w.get("/events")
		arrived.Add(burst)
		w.fetchAll(repeat(host, burst)...)()
	}
	w.sockets.Within(t, hosts+socketBound, burst+1)
}
