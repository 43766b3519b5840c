package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// large is too much to read ahead.
var large = bytes.Repeat([]byte("0123456789"), 60_000)

// A farm is any number of hosts behind net/http's server, and a capped client for them,
// on synctest's clock.
type farm struct {
	*site
	base            *http.Transport
	global, perHost int
	peaks           testkit.Peaks // as the server sees them
	began           time.Time
}

// latency is how long a farm's hosts take before they deal with a request.
const latency = 20 * time.Millisecond

func onFarm(t *testing.T, p testkit.Protocol, c hostmap.Config, h http.HandlerFunc, test func(*farm)) {
	synctest.Test(t, func(t *testing.T) {
		f := &farm{began: time.Now(), global: hostmap.DefaultGlobal, perHost: hostmap.DefaultPerHost}
		if c.PerHost > 0 {
			f.perHost = c.PerHost
		}
		f.base = p.ServeInMemory(t, func(w http.ResponseWriter, r *http.Request) {
			// The last request's handler may still be returning, but it takes no time for that.
			time.Sleep(time.Nanosecond)
			defer f.peaks.Enter(r.Host)()
			time.Sleep(latency - time.Nanosecond)
			h(w, r)
		})
		// With HTTP/2's usual window, a server would be rid of a large body at once.
		f.base.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
		l := testkit.Limiter(t, c)
		tr := &transport.Transport{Base: f.base, Limiter: l}
		f.site = &site{t, "http://a.example", &http.Client{Transport: tr}, tr, l}
		test(f)
		time.Sleep(time.Second) // for the read-aheads and the handlers to end
	})
}

// onEveryFarm runs a test on both protocols, at the default caps and with PerHost 1.
func onEveryFarm(t *testing.T, h http.HandlerFunc, test func(*farm)) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		for _, perHost := range []int{0, 1} {
			t.Run(fmt.Sprint("PerHost", perHost), func(t *testing.T) { onFarm(t, p, hostmap.Config{PerHost: perHost}, h, test) })
		}
	})
}

// crowd is how many callers most tests have.
const crowd = 50

// run calls a program on so many goroutines at once, and returns how long they took.
func (f *farm) run(n int, program func(caller int) error) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			err := program(i)
			if err != nil {
				f.Errorf("caller %d: %v", i, err)
			}
		})
	}
	hang := time.AfterFunc(24*time.Hour, func() { panic("the program hangs") })
	defer hang.Stop()
	wg.Wait()
	return time.Since(start)
}

func (f *farm) wantTime(took, least, most time.Duration) {
	f.Helper()
	f.Logf("took %v", took)
	if took < least || took > most {
		f.Errorf("took %v, want between %v and %v", took, least, most)
	}
}

// put uploads a body, which the server checks.
func (f *farm) put(url string, body io.Reader) error {
	req, err := http.NewRequestWithContext(context.Background(), http.MethodPut, url, body)
	if err != nil {
		return err
	}
	resp, err := f.client.Do(req)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the upload got %s", resp.Status)
	}
	return closed(resp, err)
}

// store serves blob to a GET, and expects it in a PUT.
func store(blob []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			_, _ = w.Write(blob)
			return
		}
		got := &matcher{rest: blob}
		_, err := io.Copy(got, r.Body)
		if err != nil || len(got.rest) > 0 {
			w.WriteHeader(http.StatusBadRequest)
		}
	}
}

// A matcher takes only the bytes that it expects.
type matcher struct{ rest []byte }

func (m *matcher) Write(p []byte) (int, error) {
	rest, found := bytes.CutPrefix(m.rest, p)
	if !found {
		return 0, io.ErrShortWrite
	}
	m.rest = rest
	return len(p), nil
}
