package interop

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// An origin is a loopback server that counts its peaks, and a limiter that must
// be idle when the test ends.
type origin struct {
	*testing.T
	url     string
	limiter *hostmap.Limiter
	peaks   testkit.Peaks
	gate    testkit.Gate

	whileFull func()        // may be nil
	fullFor   time.Duration // the least that those beyond the cap have waited
}

// newOrigin holds each request for /held until crowd lets it go.
func newOrigin(t *testing.T, l *hostmap.Limiter, h http.HandlerFunc) *origin {
	o := &origin{T: t, limiter: l, gate: make(testkit.Gate)}
	t.Cleanup(func() { testkit.Idle(t, l) })
	o.url = testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		defer o.peaks.Enter(r.Host)()
		if r.URL.Path == "/held" {
			o.gate.Wait(r)
		}
		h(w, r)
	}).URL
	return o
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

const crowdSize = 12

// crowd makes many calls at once, and sees the server reach the cap and no more.
func (o *origin) crowd(limit int, call func(url string) error) {
	o.Helper()
	var wg sync.WaitGroup
	for range crowdSize {
		wg.Go(func() {
			if err := call(o.url + "/held"); err != nil {
				o.Error(err)
			}
		})
	}
	o.letGo(limit)
	wg.Wait()
	o.peaks.Want(o, limit, limit)
}

func (o *origin) letGo(limit int) {
	o.Helper()
	testkit.AwaitSlots(o, o.limiter, limit, crowdSize-limit)
	testkit.Await(o, "the server is at the cap", func() bool { now, _ := o.peaks.Count(); return now >= limit })
	full := time.Now()
	if o.whileFull != nil {
		o.whileFull()
	}
	o.fullFor = time.Since(full)
	o.gate.Open()
}

func getWith(client *http.Client) func(url string) error {
	return func(url string) error {
		resp, err := client.Get(url)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode == http.StatusOK {
			return err
		}
		return errors.New(resp.Status)
	}
}

var must = testkit.Must
