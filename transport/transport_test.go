package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// These tests use mock bases and a fake clock, for exact order and times. The
// tests in the module's root cover the same rules against real servers.
func TestMain(m *testing.M) { testkit.Main(m) }

type baseFunc = testkit.RoundTripFunc

func answer(status int, length int64, body io.ReadCloser) baseFunc {
	return func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, ContentLength: length, Body: body, Request: r}, nil
	}
}

type mockBody struct {
	io.Reader
	closes  int
	onClose func()
}

func text(s string) *mockBody { return &mockBody{Reader: strings.NewReader(s)} }

func (b *mockBody) Close() error {
	if b.closes++; b.onClose != nil {
		b.onClose()
	}
	return nil
}

// capped returns a transport with one slot.
func capped(t *testing.T, base baseFunc) *transport.Transport {
	return &transport.Transport{Base: base, Limiter: testkit.Limiter(t, hostmap.Config{Global: 1})}
}

func request() *http.Request { return httptest.NewRequest("GET", "http://a.example/", nil) }

func send(t *testing.T, rt http.RoundTripper, req *http.Request) *http.Response {
	t.Helper()
	resp, err := rt.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func wantInFlight(t *testing.T, tr *transport.Transport, n int) {
	t.Helper()
	if got := tr.Limiter.Stats().InFlight; got != n {
		t.Errorf("%d in flight, want %d", got, n)
	}
}

func TestReadsThatEndTheBody(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		length int64
		rest   io.Reader
		err    error
	}{
		"EOF":       {-1, strings.NewReader(""), io.EOF},
		"error":     {9, iotest.ErrReader(broken), broken},
		"last byte": {2, strings.NewReader("b"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			tr := capped(t, answer(200, c.length, io.NopCloser(io.MultiReader(strings.NewReader("a"), c.rest))))
			tr.Timeout = time.Hour
			body := send(t, tr, request()).Body
			defer body.Close()
			_, _ = body.Read(make([]byte, 1))
			wantInFlight(t, tr, 1)
			if _, err := body.Read(make([]byte, 1)); err != c.err { //nolint:errorlint // it must be unchanged
				t.Errorf("error = %v, want %v", err, c.err)
			}
			wantInFlight(t, tr, 0)
		})
	}
}

func TestCloseFreesTheSlotLast(t *testing.T) {
	base := text("abc")
	tr := capped(t, answer(200, 3, base))
	base.onClose = func() {
		wantInFlight(t, tr, 1)
		panic("even so")
	}
	body := send(t, tr, request()).Body
	_ = testkit.Panic(func() { _ = body.Close() })
	wantInFlight(t, tr, 0)
	if err := body.Close(); err != nil || base.closes != 1 {
		t.Errorf("second Close = %v, after %d closes of the base", err, base.closes)
	}
}

func TestCloseEndsABlockedRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe, _ := io.Pipe()
		tr := capped(t, answer(200, -1, pipe))
		body, read := send(t, tr, request()).Body, make(chan error)
		go func() { _, err := io.ReadAll(body); read <- err }()
		synctest.Wait()
		if err := body.Close(); err != nil || !errors.Is(<-read, io.ErrClosedPipe) {
			t.Errorf("Close = %v, or the Read did not fail", err)
		}
	})
}

func TestBodyIsPassedOnWhenItHoldsNoSlot(t *testing.T) {
	for _, c := range []struct {
		method string
		status int
		length int64
		body   io.ReadCloser
	}{
		{"HEAD", 200, 9, text("")}, {"GET", 204, -1, text("")}, {"GET", 304, 9, text("")}, {"GET", 200, 0, text("")},
		{"GET", 200, -1, nil}, {"GET", 200, -1, http.NoBody}, {"GET", 101, -1, text("")},
	} {
		tr := capped(t, answer(c.status, c.length, c.body))
		if resp := send(t, tr, httptest.NewRequest(c.method, "/", nil)); resp.Body != c.body {
			t.Errorf("%+v: the body became %T", c, resp.Body)
		}
		wantInFlight(t, tr, 0)
	}
}

func TestLeakedBodyHoldsItsSlotUntilADeadline(t *testing.T) {
	for _, byContext := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			tr, req := capped(t, answer(200, 1<<20, text("too large to read ahead"))), request()
			if byContext {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				req = req.WithContext(ctx)
			} else {
				tr.Timeout = time.Hour
			}
			send(t, tr, req)
			time.Sleep(time.Hour - 1)
			testkit.LiveHeap() // no finalizer frees it
			wantInFlight(t, tr, 1)
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			wantInFlight(t, tr, 0)
		})
	}
}

func TestTimeoutContextLivesAsLongAsTheBody(t *testing.T) {
	var seen context.Context
	tr := capped(t, func(r *http.Request) (*http.Response, error) {
		seen = r.Context()
		return answer(200, 1, text("a"))(r)
	})
	tr.Timeout = time.Hour
	req := request()
	before := req.Clone(req.Context())
	resp := send(t, tr, req)
	_, _ = resp.Body.Read(make([]byte, 1))
	if seen.Err() != nil {
		t.Error("the early release ended the base's context")
	}
	if _ = resp.Body.Close(); seen.Err() == nil {
		t.Error("Close left the base's context alive")
	}
	if resp.Request != req || !reflect.DeepEqual(req, before) {
		t.Error("the caller's request was changed or replaced")
	}
}

// A watched context counts the callbacks that are registered on it.
type watched struct {
	context.Context
	callbacks int
}

func (*watched) Value(any) any { return nil } // or package context would find the parent

func (w *watched) AfterFunc(func()) func() bool {
	w.callbacks++
	return func() bool { w.callbacks--; return true }
}

func TestEndedBodyLeavesNothingOnTheContext(t *testing.T) {
	for _, length := range []int64{1, -1} { // the last byte, and Close
		synctest.Test(t, func(t *testing.T) {
			ctx := &watched{Context: t.Context()}
			body := send(t, capped(t, answer(200, length, text("a"))), request().WithContext(ctx)).Body
			before := ctx.callbacks
			if _, _ = body.Read(make([]byte, 1)); length < 0 {
				_ = body.Close()
			} else {
				time.Sleep(time.Second) // for the read-ahead to find the end
				synctest.Wait()
			}
			if before == 0 || ctx.callbacks != 0 {
				t.Errorf("length %d: %d callbacks and then %d", length, before, ctx.callbacks)
			}
		})
	}
}

func TestTimeoutAppliesToABodyThatHoldsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := capped(t, func(r *http.Request) (*http.Response, error) {
			pipe, w := io.Pipe()
			context.AfterFunc(r.Context(), func() { w.CloseWithError(errors.New("in other words")) })
			return answer(200, -1, pipe)(r)
		})
		tr.Timeout, tr.ReleaseAtHeaders = time.Hour, func(*http.Response) bool { return true }
		if _, err := io.ReadAll(send(t, tr, request()).Body); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error = %v", err)
		}
	})
}

func TestBaseFailuresPassThrough(t *testing.T) {
	failure := errors.New("failure")
	for _, want := range []error{failure, nil} { // a broken mock may return neither
		tr := capped(t, func(*http.Request) (*http.Response, error) { return nil, want })
		tr.Timeout = time.Hour
		if resp, err := tr.RoundTrip(request()); resp != nil || err != want { //nolint:errorlint // it must be unchanged
			t.Errorf("RoundTrip = %v, %v; want nil, %v", resp, err, want)
		}
		wantInFlight(t, tr, 0)
	}
}

func TestPanicsLoseNothing(t *testing.T) {
	upload, download := text("up"), text("down")
	ok := answer(200, 4, download)
	for name, tr := range map[string]*transport.Transport{
		"Base":             {Base: baseFunc(func(*http.Request) (*http.Response, error) { panic("Base") })},
		"Key":              {Base: ok, Key: func(*http.Request) string { panic("Key") }},
		"ReleaseAtHeaders": {Base: ok, ReleaseAtHeaders: func(*http.Response) bool { panic("ReleaseAtHeaders") }},
	} {
		tr.Limiter = testkit.Limiter(t, hostmap.Config{})
		if got := testkit.Panic(func() { _, _ = tr.RoundTrip(httptest.NewRequest("POST", "/", upload)) }); got != name {
			t.Errorf("panic = %v, want %s", got, name)
		}
	}
	if upload.closes != 1 || download.closes != 1 {
		t.Errorf("closed the unsent body %d times and the lost one %d, want 1 and 1", upload.closes, download.closes)
	}
}

func TestTimeoutsCountFromTheirOwnStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := capped(t, func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, fmt.Errorf("in other words: %w", hostmap.ErrNotAdmitted)
		})
		tr.Timeout, tr.QueueTimeout = 10*time.Second, 3*time.Second
		for _, c := range []struct {
			pause, took time.Duration
			refused     bool
		}{{2 * time.Second, 12 * time.Second, false}, {time.Minute, 3 * time.Second, true}} {
			tr.Limiter.Pause("a.example", c.pause)
			start, upload := time.Now(), text("up")
			_, err := (&http.Client{Transport: tr}).Post("http://a.example/", "text/plain", upload)
			var urlErr *url.Error
			if !errors.As(err, &urlErr) || !urlErr.Timeout() || !errors.Is(err, context.DeadlineExceeded) ||
				errors.Is(err, hostmap.ErrNotAdmitted) != c.refused || (upload.closes == 1) != c.refused || time.Since(start) != c.took {
				t.Errorf("%+v: got %v after %v, with %d closes", c, err, time.Since(start), upload.closes)
			}
		}
	})
}

func TestNilURLIsNamed(t *testing.T) {
	upload := text("up")
	_, err := new(transport.Transport).RoundTrip(&http.Request{Body: upload})
	if err == nil || !strings.Contains(err.Error(), "URL is nil") || upload.closes != 1 {
		t.Errorf("error = %v, with %d closes", err, upload.closes)
	}
}

func TestKey(t *testing.T) {
	for want, key := range map[string]func(*http.Request) string{
		"a.example":     nil,
		"other.example": func(r *http.Request) string { return r.Host },
	} {
		tr, req := capped(t, answer(200, 1<<20, text("a"))), request()
		tr.Key, req.Host = key, "other.example"
		resp := send(t, tr, req)
		if hosts := tr.Limiter.Hosts(); hosts[want].InFlight != 1 {
			t.Errorf("Hosts = %v, want %s", hosts, want)
		}
		_ = resp.Body.Close()
	}
}

func TestTenAllocationsMoreThanTheBase(t *testing.T) {
	base, req := answer(200, 3, io.NopCloser(strings.NewReader(""))), request().WithContext(t.Context())
	var resp *http.Response
	allocs := func(rt http.RoundTripper) float64 {
		return testing.AllocsPerRun(100, func() {
			resp, _ = rt.RoundTrip(req)
			_ = resp.Body.Close()
		})
	}
	if bare, ours := allocs(base), allocs(capped(t, base)); ours > bare+10 {
		t.Errorf("%v allocations, and the base has %v", ours, bare)
	}
}

func TestObserverPanicAtCancellationReachesTheBodysOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := &transport.Transport{Base: answer(200, 1<<20, text("too large to read ahead")), Timeout: time.Second}
		tr.Limiter = testkit.Limiter(t, hostmap.Config{Observe: func(_ context.Context, e hostmap.Event) {
			if e.Kind == hostmap.Released {
				panic("observer")
			}
		}})
		resp := send(t, tr, request())
		time.Sleep(time.Minute)
		wantInFlight(t, tr, 0)
		if got := testkit.Panic(func() { _ = resp.Body.Close() }); !strings.Contains(fmt.Sprint(got), "slot: observer") {
			t.Errorf("Close panicked with %v", got)
		}
	})
}

func TestNamesAreMeasuredInTheirASCIIForm(t *testing.T) {
	for host, fits := range map[string]bool{
		strings.Repeat("a.", 127) + ":8080":                     true,
		strings.Repeat("a.", 127) + "a":                         false,
		strings.Repeat(strings.Repeat("日", 40)+".", 4) + "test": true,
		strings.Repeat("é.", 100):                               false,
		"a.example:" + strings.Repeat("0", 2000):                false,
	} {
		req := request()
		req.URL.Host = host
		if _, err := capped(t, answer(204, 0, nil)).RoundTrip(req); (err == nil) != fits {
			t.Errorf("%.20s: error = %v", host, err)
		}
	}
}
