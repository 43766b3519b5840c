package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestURLIsEscapedAsInABrowser(t *testing.T) {
	for raw, want := range map[string]string{
		"/s?q=städte":      "/s?q=st%C3%A4dte",
		`/s?q="a"`:         "/s?q=%22a%22",
		"/s?q=<'b'>&r=%41": "/s?q=%3C%27b%27%3E&r=%41",
		"/s?q=[a|b]+{5%}":  "/s?q=[a|b]+{5%}",
		"/a%2Fb/ä {c}":     "/a%2Fb/%C3%A4%20%7Bc%7D",
	} {
		site := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI == "/moved" {
				w.Header().Set("Location", raw)
				w.WriteHeader(http.StatusFound)
			} else if r.RequestURI != want {
				t.Errorf("%s was sent as %s", raw, r.RequestURI)
			}
		}).URL
		if _, stdout, _ := check(t.Context(), site+raw+"\n"+site+"/moved"); stdout != "200\t"+site+raw+"\n200\t"+site+"/moved\n" {
			t.Error(stdout)
		}
	}
}

// checkInMemory checks one link through base's dialer, and says how long that took.
func checkInMemory(t *testing.T, base *http.Transport, link string) (status int, took time.Duration, err error) {
	b := newBrowser(hostmap.NewLimiter(hostmap.Config{MaxPause: maxPause}), 30*time.Second)
	defer b.CloseIdleConnections()
	pool := b.Base.(*http.Transport)
	pool.Proxy, pool.DialContext, pool.TLSClientConfig = nil, base.DialContext, base.TLSClientConfig
	var l listing
	l.URL, _ = url.Parse(link)
	start := time.Now()
	status, err = b.check(t.Context(), l)
	return status, time.Since(start), err
}

func TestRejectedLinkIsTriedOnceMore(t *testing.T) {
	for _, c := range []struct {
		status           int
		retryAfter       string
		rejections, want int
		took             time.Duration
	}{
		{429, "1", 1, 200, time.Second},
		{429, "", 1, 200, time.Second},
		{503, "0", 1, 200, time.Second},
		{503, "300", 1, 200, maxPause},
		{429, "7", 2, 429, 7 * time.Second},
		{429, "301", 1, 429, 0},
		{503, "301", 1, 503, 0},
		{503, "", 1, 503, 0},
		{403, "1", 1, 403, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var requests atomic.Int64
			base := testkit.HTTP1.ServeInMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				if int(requests.Add(1)) <= c.rejections {
					w.Header().Set("Retry-After", c.retryAfter)
					w.WriteHeader(c.status)
				}
			})
			if status, took, err := checkInMemory(t, base, "http://a.example/"); status != c.want || took != c.took {
				t.Errorf("%+v: %d, %v after %v", c, status, err, took)
			}
		})
	}
}

func TestOnePageThatIsDownForLongFailsNoOther(t *testing.T) {
	site := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" {
			w.Header().Set("Retry-After", "1500")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}).URL
	input := site + "/down\n"
	for i := range 40 {
		input += fmt.Sprintf("%s/%d\n", site, i)
	}
	if code, stdout, _ := check(t.Context(), input); code != 1 || !strings.HasPrefix(stdout, "503\t") || strings.Count(stdout, "\n200\t") != 40 {
		t.Errorf("exit %d\n%s", code, stdout)
	}
}

func TestSlowHandshakeGetsTheWholeTimeout(t *testing.T) {
	server := testkit.HTTP2.Serve(t, nil) // for its certificate
	trust := &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	synctest.Test(t, func(t *testing.T) {
		dial := func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			time.AfterFunc(12*time.Second, func() {
				defer far.Close()
				conn := tls.Server(far, &tls.Config{Certificates: server.TLS.Certificates})
				_, _ = http.ReadRequest(bufio.NewReader(conn))
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
			})
			return near, nil
		}
		if status, took, err := checkInMemory(t, &http.Transport{DialContext: dial, TLSClientConfig: trust}, server.URL); status != 200 {
			t.Errorf("%v after %v", err, took)
		}
	})
}
