package pool

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/hostlimit/hostlimit/internal/testkit"
)

func mustGet(t *testing.T, p *Pool, url string) {
	t.Helper()
	_, err := get(t.Context(), p, url)
	if err != nil {
		t.Fatal(err)
	}
}

// countDials passes each of p's connections through wrap, which may be nil.
func countDials(p *Pool, wrap func(net.Conn) net.Conn) *atomic.Int64 {
	dials, next := new(atomic.Int64), p.Base.DialContext
	p.Base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials.Add(1)
		conn, err := next(ctx, network, addr)
		if err == nil && wrap != nil {
			conn = wrap(conn)
		}
		return conn, err
	}
	return dials
}

func TestFailedHostsAreForgotten(t *testing.T) {
	server := testkit.HTTP2.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			t.Errorf("the request came by %s", r.Proto)
		}
	})
	p := newPool(t, server.Listener.Addr())
	var sockets testkit.Peaks
	countDials(p, func(conn net.Conn) net.Conn { return hookedConn{Conn: conn, closed: sockets.Enter("")} })
	dial := p.Base.DialContext
	p.Base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == "well.test:443" {
			return dial(ctx, network, addr)
		}
		return refuse(ctx, network, addr)
	}
	before := testkit.LiveHeap()
	for i := range 30_000 { // 16 MB, if net/http kept them
		_, _ = get(t.Context(), p, fmt.Sprintf("https://host%d.test", i))
		if i%1000 == 0 {
			mustGet(t, p, "https://well.test")
		}
	}
	testkit.Await(t, "the heap shrinks", func() bool { return testkit.LiveHeap()-before < 1<<20 })
	t.Logf("the heap grew by %d bytes", testkit.LiveHeap()-before)
	mustGet(t, p, "https://well.test")
	testkit.Await(t, "every clone's sockets close", func() bool {
		p.CloseIdleConnections()
		open, _ := sockets.Count()
		return open == 0
	})
}

func TestSocketsInUseLeaveRoomForOthers(t *testing.T) {
	gate := make(testkit.Gate)
	defer gate.Open()
	server := testkit.HTTP2.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			_ = http.NewResponseController(w).Flush()
			gate.Wait(r)
		}
	})
	p := newPool(t, server.Listener.Addr())
	dials := countDials(p, nil)
	for i := range 210 {
		req, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("https://host%d.test/events", i), nil)
		r := newRequest()
		defer r.End()
		resp, _, err := p.RoundTrip(r, req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
	}
	for _, host := range []string{"a", "b", "a", "b"} {
		mustGet(t, p, "https://"+host+".test")
	}
	if dials.Load() != 212 {
		t.Errorf("%d dials for 212 hosts", dials.Load())
	}
}

type hookedConn struct {
	net.Conn
	closed func()
}

func (c hookedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
