package transport_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

type hook = func(*http.Response, error) hostmap.Feedback

// waitAfter returns how long a request waits behind one that got resp.
func waitAfter(t *testing.T, resp *http.Response, feedback hook, bound time.Duration) (wait time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		tr := capped(t, func(*http.Request) (*http.Response, error) { return resp, nil })
		tr.Feedback, tr.MaxRetryAfter = feedback, bound
		start := time.Now()
		send(t, tr, request())
		send(t, tr, request())
		wait = time.Since(start)
	})
	return wait
}

func TestWaitAfterFeedback(t *testing.T) {
	const spent = "RateLimit-Remaining: 0 | RateLimit-Reset: 24h"
	read := transport.ReadFeedback
	own := func(*http.Response, error) hostmap.Feedback { return hostmap.Feedback{Pause: 24 * time.Hour} }
	silent := func(*http.Response, error) hostmap.Feedback { return hostmap.Feedback{} }
	for i, c := range []struct {
		lines       string
		feedback    hook
		bound, want time.Duration
	}{
		{"", nil, time.Hour, 0}, {spent, nil, time.Hour, 0}, {"Retry-After-Ms: 5", nil, time.Hour, 5 * time.Millisecond},
		{"", read, 0, time.Second}, {"Retry-After: 24h", read, 0, time.Hour},
		{spent, read, 0, time.Hour}, {spent, read, -1, time.Hour}, {spent, read, 2 * time.Hour, 2 * time.Hour},
		{"", own, 0, time.Hour}, {"", own, time.Minute, time.Minute}, {"Retry-After: 5", silent, time.Hour, 0},
	} {
		if got := waitAfter(t, responseWith(429, c.lines), c.feedback, c.bound); got != c.want {
			t.Errorf("case %d: waited %v, want %v", i, got, c.want)
		}
	}
}

func TestPanickingHookLosesNothing(t *testing.T) {
	for _, err := range []error{nil, io.EOF} {
		body := text("abc")
		tr := capped(t, func(*http.Request) (*http.Response, error) { return &http.Response{Body: body}, err })
		tr.Feedback = func(*http.Response, error) hostmap.Feedback {
			wantInFlight(t, tr, 1)
			panic("hook")
		}
		if got := testkit.Panic(func() { _, _ = tr.RoundTrip(request()) }); got != "hook" || body.closes != 1 {
			t.Errorf("panicked with %v, after %d closes", got, body.closes)
		}
		wantInFlight(t, tr, 0)
	}
}

func TestWrapCopiesFeedback(t *testing.T) {
	first := capped(t, nil)
	first.Feedback = transport.ReadFeedback
	if transportOf(transport.Wrap(&http.Client{Transport: first}, first.Limiter)).Feedback == nil {
		t.Error("Feedback was dropped")
	}
}

func TestReadFeedbackOfAnErrorAlone(t *testing.T) {
	for err, want := range map[error]hostmap.Outcome{
		nil:                    hostmap.NoOutcome,
		context.Canceled:       hostmap.NoOutcome,
		hostmap.ErrNotAdmitted: hostmap.NoOutcome,
		&url.Error{Err: context.DeadlineExceeded}: hostmap.NoOutcome,
		&net.DNSError{IsTimeout: true}:            hostmap.Unreachable,
		errors.Join(io.EOF, io.ErrUnexpectedEOF):  hostmap.Unreachable,
	} {
		if got := transport.ReadFeedback(nil, err); got != (hostmap.Feedback{Outcome: want}) {
			t.Errorf("%v: got %+v, want %v", err, got, want)
		}
	}
}

func TestBasesOwnDeadlineIsUnreachable(t *testing.T) {
	tr := capped(t, func(*http.Request) (*http.Response, error) { return nil, context.DeadlineExceeded })
	var got hostmap.Feedback
	tr.Feedback = func(resp *http.Response, err error) hostmap.Feedback {
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the hook got %v", err)
		}
		got = transport.ReadFeedback(resp, err)
		return got
	}
	_, err := tr.RoundTrip(request())
	if err != context.DeadlineExceeded || got.Outcome != hostmap.Unreachable { //nolint:errorlint // it must be unchanged
		t.Errorf("got %v and %+v", err, got)
	}
}

func TestUploadLeavesTheRequestAlone(t *testing.T) {
	for _, feedback := range []hook{nil, transport.ReadFeedback} {
		req, body := request(), text("abc")
		req.Body = body
		tr := capped(t, func(r *http.Request) (*http.Response, error) {
			return &http.Response{Request: r}, r.Body.Close()
		})
		tr.Feedback = feedback
		if resp := send(t, tr, req); resp.Request != req || req.Body != body || body.closes != 1 {
			t.Errorf("request %+v, after %d closes", resp.Request, body.closes)
		}
	}
}

func TestWhoseDeadlineEndedTheRequest(t *testing.T) {
	for timeout, want := range map[time.Duration]hostmap.Outcome{time.Millisecond: hostmap.Unreachable, time.Hour: hostmap.NoOutcome} {
		synctest.Test(t, func(t *testing.T) {
			tr := capped(t, func(r *http.Request) (*http.Response, error) {
				<-r.Context().Done()
				return nil, io.EOF // a base may say it in any words
			})
			got := hostmap.Feedback{Outcome: hostmap.Served}
			tr.Timeout, tr.Feedback = timeout, func(resp *http.Response, err error) hostmap.Feedback {
				got = transport.ReadFeedback(resp, err)
				return got
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := tr.RoundTrip(request().WithContext(ctx)); got.Outcome != want {
				t.Errorf("Timeout %v: %v after %v", timeout, got.Outcome, err)
			}
		})
	}
}

func TestBodyThatTheBaseClosedIsNotToBlame(t *testing.T) {
	tr := capped(t, func(r *http.Request) (*http.Response, error) {
		_ = r.Body.Close() // as net/http does when the connection fails during a Read
		_, _ = r.Body.Read(make([]byte, 1))
		return nil, io.EOF
	})
	var got hostmap.Feedback
	tr.Feedback = func(resp *http.Response, err error) hostmap.Feedback {
		got = transport.ReadFeedback(resp, err)
		return got
	}
	req := request()
	req.Body, _ = io.Pipe()
	if _, err := tr.RoundTrip(req); got.Outcome != hostmap.Unreachable {
		t.Errorf("%v after %v", got.Outcome, err)
	}
}

// http.DefaultTransport has a Proxy function, whether or not there is a proxy.
func TestMalformedHeadersAreTheHostsFault(t *testing.T) {
	for _, header := range []string{"no colon", "Content-Length: x", "Transfer-Encoding: x"} {
		server := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+header+"\r\n\r\n")
		})
		var got hostmap.Feedback
		tr := &transport.Transport{Base: &http.Transport{Proxy: http.ProxyURL(nil)}}
		tr.Feedback = func(resp *http.Response, err error) hostmap.Feedback {
			got = transport.ReadFeedback(resp, err)
			return got
		}
		_, err := (&http.Client{Transport: tr}).Get(server.URL)
		if got.Outcome != hostmap.Unreachable {
			t.Errorf("%v after %v", got.Outcome, err)
		}
	}
}
