package e2e

import (
	"context"
	"crypto/tls"
	"go/version"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// The HTTP/2 frames that the servers below use.
const (
	dataFrame     = 0
	headersFrame  = 1
	settingsFrame = 4
	goAwayFrame   = 7
	windowFrame   = 8
)

func writeFrame(w io.Writer, kind, flags, stream byte, payload ...byte) {
	_, _ = w.Write(append([]byte{0, 0, byte(len(payload)), kind, flags, 0, 0, 0, stream}, payload...))
}

// serveFrames takes w's dials to an HTTP/2 server with the widest windows, which
// calls answer for the first request on each connection.
func (w *web) serveFrames(answer func(net.Conn)) {
	l := silent(w.T)
	w.base.DialContext = w.dialer(l)
	serve := func(raw net.Conn) {
		defer raw.Close()
		conn := tls.Server(raw, w.server.TLS)
		_, _ = io.CopyN(io.Discard, conn, 24) // the preface
		writeFrame(conn, settingsFrame, 0, 0, 0, 4, 0x7f, 0, 0, 0)
		writeFrame(conn, windowFrame, 0, 0, 0x7f, 0, 0, 0)
		for head := make([]byte, 9); head[3] != headersFrame; {
			_, err := io.ReadFull(conn, head)
			if err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(head[1])<<8|int64(head[2]))
		}
		answer(conn)
	}
	go func() {
		for {
			raw, err := l.Accept()
			if err != nil {
				return
			}
			go serve(raw)
		}
	}()
}

func TestSocketsThatAlwaysGoAwayGetAFewRequests(t *testing.T) {
	for _, wrapped := range []bool{false, true} {
		if wrapped && version.Compare(runtime.Version(), "go1.27") < 0 {
			continue // net/http speaks HTTP/2 only over a bare *tls.Conn
		}
		w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
		w.serveFrames(func(conn net.Conn) {
			writeFrame(conn, goAwayFrame, 0, 0, make([]byte, 8)...)
			_, _ = io.Copy(io.Discard, conn)
		})
		if wrapped {
			w.base.DialTLSContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := w.base.DialContext(ctx, network, addr)
				return struct{ *tls.Conn }{tls.Client(conn, w.base.TLSClientConfig)}, err
			}
		}
		w.transport.Timeout = 10 * time.Second
		_, err := w.fetch(t.Context(), w.url)
		if err == nil || !strings.Contains(err.Error(), "turned the request away") || w.dials() > 4 {
			t.Errorf("wrapped %v: after %d dials: %v", wrapped, w.dials(), err)
		}
	}
}

// A jammedConn blocks its first large write until it is closed. It stands in for
// full socket buffers, which would take megabytes for each host.
type jammedConn struct {
	net.Conn
	jam, unjam func()
	closed     chan struct{}
}

func (c jammedConn) Write(p []byte) (int, error) {
	if len(p) > 4096 {
		c.jam()
		<-c.closed
	}
	return c.Conn.Write(p)
}

func (c jammedConn) Close() error {
	defer c.unjam()
	return c.Conn.Close()
}

func TestSocketsOfJammedUploadsAreBounded(t *testing.T) {
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
	w.serveFrames(func(conn net.Conn) {
		writeFrame(conn, headersFrame, 4, 1, 0x88) // 200
		writeFrame(conn, dataFrame, 0, 1, 'o', 'k')
		<-t.Context().Done()
	})
	var jammed sync.Map // of hosts
	dial := w.base.DialContext
	w.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		closed := make(chan struct{})
		c := jammedConn{conn, func() { jammed.Store("https://"+addr, true) }, sync.OnceFunc(func() { close(closed) }), closed}
		t.Cleanup(func() { _ = c.Close() })
		return c, nil
	}
	upload := make([]byte, 16<<10)
	var wg sync.WaitGroup
	for _, url := range w.hosts(0, 300) {
		wg.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			body, feed := io.Pipe()
			req, _ := http.NewRequestWithContext(ctx, "POST", url, body)
			_, err := w.client.Do(req) //nolint:bodyclose // the context ends it
			if err != nil {
				t.Error(err)
				return
			}
			_, _ = feed.Write(upload)
			testkit.Await(t, "the upload jams", func() bool { _, ok := jammed.Load(url + ":443"); return ok })
		})
	}
	wg.Wait()
	w.wantBounded()
}

// A mutedConn loses all that is written to it, once it is muted.
type mutedConn struct {
	net.Conn
	muted *atomic.Bool
}

func (c mutedConn) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestSocketsThatGoSilentAreReplaced(t *testing.T) {
	const limit = 100 * time.Millisecond
	for name, fetch := range map[string]func(*web) error{
		"Timeout": func(w *web) error {
			w.transport.Timeout = limit
			defer func() { w.transport.Timeout = 0 }()
			return closed(w.client.Get(w.url))
		},
		"StallTimeout": func(w *web) error {
			w.transport.StallTimeout = limit
			defer func() { w.transport.StallTimeout = 0 }()
			return closed(w.client.Get(w.url))
		},
		"deadline": func(w *web) error {
			return closed((&http.Client{Transport: w.transport, Timeout: limit}).Get(w.url))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
			var muted atomic.Bool
			dial := w.base.DialContext
			w.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := dial(ctx, network, addr)
				if err != nil || muted.Load() {
					return conn, err
				}
				return mutedConn{conn, &muted}, nil
			}
			w.fetchAll(w.url)()
			muted.Store(true)
			wantTimeout(t, fetch(w), false)
			w.fetchAll(w.url)()
			w.awaitSockets(1)
		})
	}
}

func TestSocketThatGoesSilentDuringABodyIsReplaced(t *testing.T) {
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, stall(nil))
	w.transport.StallTimeout = 300 * time.Millisecond
	for range 2 {
		_, err := w.fetch(t.Context(), w.url)
		wantStall(t, err)
	}
	if w.dials() != 2 {
		t.Errorf("%d dials", w.dials())
	}
}

func TestCancelledRequestsCostNoConnection(t *testing.T) {
	arrived := make(chan struct{})
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	})
	for range 10 {
		w.abandon(t.Context(), w.url, func() { <-arrived })
	}
	if w.dials() != 1 {
		t.Errorf("%d dials", w.dials())
	}
}

// A pausingConn takes a pause before it reads, once that is set.
type pausingConn struct {
	net.Conn
	pause *atomic.Int64
}

func (c pausingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(c.pause.Swap(0)))
	return n, err
}

func TestDownloadOutlastsAStalledNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inMemory := testkit.HTTP2.ServeInMemory(t, func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "first")
			time.Sleep(time.Second)
			flush(w, "last")
		})
		var pause atomic.Int64
		client := transport.NewClient(nil)
		defer client.CloseIdleConnections()
		base := client.Transport.(*transport.Transport).Base.(*http.Transport)
		base.Proxy, base.Protocols = nil, inMemory.Protocols
		base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := inMemory.DialContext(ctx, network, addr)
			return pausingConn{conn, &pause}, err
		}
		s := &site{T: t, url: "http://a.example", client: client}
		resp := s.get("/")
		synctest.Wait()
		pause.Store(int64(time.Minute))
		s.wantRest(resp.Body, "firstlast")
	})
}
