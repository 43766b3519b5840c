package e2e

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

func wantStall(t *testing.T, err error) {
	t.Helper()
	wantTimeout(t, err, false)
	if err == nil || !strings.Contains(err.Error(), "the server stalled") {
		t.Errorf("error = %v, want a stall", err)
	}
}

// onFakeClock runs test against net/http's server and client, with a StallTimeout of 2 s.
func onFakeClock(t *testing.T, h http.HandlerFunc, test func(*testing.T, *site)) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		synctest.Test(t, func(t *testing.T) {
			tr := &transport.Transport{Base: p.ServeInMemory(t, h), Limiter: testkit.Limiter(t, capsOfOne), StallTimeout: 2 * time.Second}
			client := transport.Wrap(&http.Client{Transport: tr}, tr.Limiter)
			test(t, &site{t, "http://a.example", client, tr, tr.Limiter})
		})
	})
}

func TestSlowDownloadIsNoStall(t *testing.T) {
	onFakeClock(t, func(w http.ResponseWriter, _ *http.Request) {
		for range 60 {
			time.Sleep(time.Second)
			flush(w, "x")
		}
	}, func(_ *testing.T, s *site) { s.wantRest(s.get("/").Body, strings.Repeat("x", 60)) })
}

func TestStallFailsOnTimeAndFreesTheSlot(t *testing.T) {
	onFakeClock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			time.Sleep(time.Second)
			flush(w, "x")
		}
		<-r.Context().Done()
	}, func(t *testing.T, s *site) {
		for path, want := range map[string]time.Duration{"/headers": 2 * time.Second, "/body": 3 * time.Second} {
			start := time.Now()
			_, err := s.fetch(t.Context(), s.url+path)
			wantStall(t, err)
			s.wantInFlight(0)
			if time.Since(start) != want {
				t.Errorf("%s failed after %v, want %v", path, time.Since(start), want)
			}
		}
	})
}

// A dawdler waits before each of its reads.
type dawdler struct {
	io.Reader
	wait time.Duration
}

func (d dawdler) Read(p []byte) (int, error) {
	time.Sleep(d.wait)
	return d.Reader.Read(p)
}

func TestSlowCallerIsNoStall(t *testing.T) {
	onFakeClock(t, func(w http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		_, _ = w.Write(text)
	}, func(_ *testing.T, s *site) {
		text := strings.Repeat("x", 100_000)
		resp, err := s.client.Post(s.url, "text/plain", dawdler{strings.NewReader(text), 10 * time.Second})
		s.must(err)
		defer resp.Body.Close()
		s.wantRest(dawdler{resp.Body, 10 * time.Second}, text)
	})
}

func TestUploadStallsOnlyIfTheServerStopsReading(t *testing.T) {
	onFakeClock(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stop" {
			time.Sleep(time.Minute)
		}
		_, _ = io.Copy(io.Discard, dawdler{r.Body, time.Second / 10})
	}, func(t *testing.T, s *site) {
		post := func(path string) error {
			return closed(s.client.Post(s.url+path, "text/plain", bytes.NewReader(make([]byte, 4<<20))))
		}
		s.must(post("/slow"))
		wantStall(t, post("/stop"))
		time.Sleep(time.Hour) // for the handler
	})
}

func TestStallOnLoopback(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		t.Parallel()
		s := newSite(t, p, capsOfOne, stall(nil))
		s.transport.StallTimeout = 300 * time.Millisecond
		_, err := s.fetch(t.Context(), s.url)
		wantStall(t, err)
		s.wantInFlight(0)
	})
}

// A deafListener's connections stop reading once deaf is closed, until over is.
type deafListener struct {
	net.Listener
	deaf, over chan struct{}
}

func (l deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return deafConn{conn, l}, err
}

type deafConn struct {
	net.Conn
	l deafListener
}

func (c deafConn) Read(p []byte) (int, error) {
	select {
	case <-c.l.deaf:
		<-c.l.over
	default:
	}
	return c.Conn.Read(p)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

// A small window stops the upload by flow control, and a large one in the socket's write.
func TestAnswerDuringAStuckUploadKeepsToTheTimeouts(t *testing.T) {
	for name, set := range timeouts {
		for blocked, window := range map[string]int{"window": 1 << 16, "socket": 1 << 30} {
			t.Run(name+"/"+blocked, func(t *testing.T) {
				l := deafListener{deaf: make(chan struct{}), over: make(chan struct{})}
				var once sync.Once
				server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					flush(w, strings.Repeat("x", 20_000))
					once.Do(func() { close(l.deaf) })
					<-l.over
				}))
				l.Listener = server.Listener
				server.Listener, server.EnableHTTP2 = l, true
				server.Config.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerConnection: window, MaxReceiveBufferPerStream: window}
				server.StartTLS()
				defer server.Close()
				defer close(l.over)

				tr := &transport.Transport{Base: server.Client().Transport, Limiter: testkit.Limiter(t, capsOfOne)}
				set(tr, 400*time.Millisecond)
				resp, err := (&http.Client{Transport: tr}).Post(server.URL, "text/plain", endless{})
				if err == nil { // a busy machine may time out before the headers
					_, err = io.ReadAll(resp.Body)
					_ = resp.Body.Close()
				}
				wantTimeout(t, err, false)
			})
		}
	}
}

// A stuck upload blocks every write on its HTTP/2 connection, and a Read of a download must
// write to open its window. The pool closes that connection once its requests have timed out.
func TestDownloadBesideAStuckUploadKeepsToTheTimeouts(t *testing.T) {
	for name, set := range timeouts {
		t.Run(name, func(t *testing.T) {
			l, uploading := deafListener{deaf: make(chan struct{}), over: make(chan struct{})}, make(chan struct{})
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					close(l.deaf)
					close(uploading)
				} else {
					flush(w, "x")
					<-uploading
					_, _ = io.Copy(w, endless{})
				}
				<-l.over
			}))
			l.Listener = server.Listener
			server.Listener, server.EnableHTTP2 = l, true
			server.Config.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerConnection: 1 << 30, MaxReceiveBufferPerStream: 1 << 30}
			server.StartTLS()
			defer server.Close()
			defer close(l.over)

			client := transport.NewClient(testkit.Limiter(t, hostmap.Config{}))
			tr := client.Transport.(*transport.Transport)
			tr.Base.(*http.Transport).TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
			set(tr, time.Second)
			download, err := client.Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			defer download.Body.Close()
			var upload sync.WaitGroup
			defer upload.Wait()
			upload.Go(func() {
				_, err := client.Post(server.URL, "text/plain", endless{})
				wantTimeout(t, err, false)
			})
			for err == nil { // It reads slowly, so that the upload fills the socket first.
				_, err = download.Body.Read(make([]byte, 16<<10))
				time.Sleep(5 * time.Millisecond)
			}
			wantTimeout(t, err, false)
		})
	}
}

func TestStallEndsAHookThatReadsTheBody(t *testing.T) {
	onFakeClock(t, func(w http.ResponseWriter, r *http.Request) {
		flush(w, "x")
		select {
		case <-r.Context().Done():
		case <-time.After(time.Minute):
		}
	}, func(t *testing.T, s *site) {
		tr := s.client.Transport.(*transport.Transport)
		tr.ReleaseAtHeaders = func(resp *http.Response) bool {
			_, _ = io.Copy(io.Discard, resp.Body)
			return false
		}
		start := time.Now()
		body := s.get("/").Body
		defer body.Close()
		_, err := io.ReadAll(body)
		wantStall(t, err)
		if time.Since(start) != 2*time.Second {
			t.Errorf("failed after %v", time.Since(start))
		}
	})
}
