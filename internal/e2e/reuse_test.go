package e2e

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

func TestNewClientKeepsABurstsConnections(t *testing.T) {
	const burst = 120 // above both of go-cleanhttp's idle limits
	var peers sync.Map
	var dials atomic.Int64
	var arrived [3]sync.WaitGroup
	s := newSite(t, testkit.HTTP1, hostmap.Config{Global: burst, PerHost: burst}, func(w http.ResponseWriter, r *http.Request) {
		if _, seen := peers.LoadOrStore(r.RemoteAddr, true); !seen {
			dials.Add(1)
		}
		round, _ := strconv.Atoi(r.URL.Path[1:])
		arrived[round].Done()
		arrived[round].Wait()
		_, _ = io.WriteString(w, "ok")
	})
	s.client = transport.NewClient(s.limiter)
	for round, want := range []int64{burst, burst, 2 * burst} {
		if round == 2 {
			s.client.CloseIdleConnections()
		}
		arrived[round].Add(burst)
		s.fetchAll(repeat(s.url+"/"+strconv.Itoa(round), burst)...)()
		if got := dials.Load(); got != want {
			t.Errorf("%d connections after round %d, want %d", got, round, want)
		}
	}
}

// asDefault makes a web's settings, with net/http's limits on idle connections, those of
// http.DefaultTransport.
func (w *web) asDefault() {
	old, base := http.DefaultTransport, http.DefaultTransport.(*http.Transport).Clone()
	base.Proxy, base.DialContext, base.TLSClientConfig = nil, w.base.DialContext, w.base.TLSClientConfig
	http.DefaultTransport = base
	w.client = transport.Wrap(new(http.Client), w.limiter)
	w.Cleanup(func() {
		w.client.CloseIdleConnections()
		http.DefaultTransport = old
	})
}

func TestWrapOfAnEmptyClientBoundsItsSockets(t *testing.T) {
	w := newWeb(t, testkit.HTTP2, hostmap.Config{}, sayOK)
	w.asDefault()
	w.fetchAll(w.hosts(0, 300)...)()
	w.wantBounded()
}

func TestWrapOfAnEmptyClientKeepsABurstsConnections(t *testing.T) {
	var arrived [50]sync.WaitGroup
	w := newWeb(t, testkit.HTTP1, hostmap.Config{}, func(w http.ResponseWriter, r *http.Request) {
		round, _ := strconv.Atoi(r.URL.RawQuery)
		arrived[round].Done()
		arrived[round].Wait()
		sayOK(w, r)
	})
	w.asDefault()
	for round := range arrived {
		w.client = transport.Wrap(new(http.Client), w.limiter) // which shares the last one's pool
		arrived[round].Add(4)
		w.fetchAll(repeat(w.url+"?"+strconv.Itoa(round), 4)...)()
	}
	t.Logf("%d dials", w.dials())
	if w.dials() > 8 {
		t.Errorf("%d dials", w.dials())
	}
}

func TestPlainURLsShareTheConnectionsToAProxy(t *testing.T) {
	w := newWeb(t, testkit.HTTP1, capsOfOne, sayOK)
	var asked atomic.Int64
	w.base.Proxy = func(*http.Request) (*url.URL, error) {
		asked.Add(1)
		return url.Parse("http://proxy.test")
	}
	w.fetchAll(w.hosts(0, 50)...)()
	if w.dials() != 1 || asked.Load() != 50 {
		t.Errorf("%d dials, and %d calls of Proxy", w.dials(), asked.Load())
	}
}

func TestOtherSchemesGoToBase(t *testing.T) {
	w := newWeb(t, testkit.HTTP1, capsOfOne, sayOK)
	w.base.RegisterProtocol("file", http.NewFileTransportFS(fstest.MapFS{"a": {Data: []byte("text")}}))
	if text, err := w.fetch(t.Context(), "file:///a"); text != "text" {
		t.Errorf("read %q, %v", text, err)
	}
}
