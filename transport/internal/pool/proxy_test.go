package pool

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/hashicorp/go-cleanhttp"
)

// newPool returns a pool at the default cap, whose every dial goes to addr.
func newPool(t *testing.T, addr net.Addr) *Pool {
	p := New(cleanhttp.DefaultPooledTransport())
	p.Base.Proxy = nil
	p.Base.TLSClientConfig = &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
	p.Base.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	}
	t.Cleanup(p.CloseIdleConnections)
	return p
}

func newRequest() *Request { return &Request{Global: func() int { return 20 }} }

func get(ctx context.Context, p *Pool, url string) (proxyAtFault bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false, err
	}
	r := newRequest()
	defer r.End()
	resp, proxyAtFault, err := p.RoundTrip(r, req)
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
	return proxyAtFault, err
}

// listen serves each connection on loopback, and then closes it.
func listen(t *testing.T, serve func(net.Conn)) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
	return l
}

func TestProxyAtFault(t *testing.T) {
	// Each proxy hangs up after its answer, as if the host had.
	web := func(scheme string, status int) net.Addr {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodConnect {
				w.WriteHeader(status)
				_ = http.NewResponseController(w).Flush()
			}
			panic(http.ErrAbortHandler)
		}))
		s.Config.ErrorLog = log.New(io.Discard, "", 0)
		t.Cleanup(s.Close)
		if scheme == "https" {
			s.StartTLS()
		} else {
			s.Start()
		}
		return s.Listener.Addr()
	}
	socks := func(reply byte) net.Addr {
		return listen(t, func(conn net.Conn) {
			for _, answer := range [][]byte{{5, 0}, {5, reply, 0, 1, 0, 0, 0, 0, 0, 0}, nil} {
				_, _ = conn.Read(make([]byte, 4096))
				_, _ = conn.Write(answer)
			}
		}).Addr()
	}
	rude := listen(t, func(net.Conn) {}).Addr()
	for name, c := range map[string]struct {
		proxy, host string   // schemes
		addr        net.Addr // nil if the dial fails
		want        bool
	}{
		"no proxy":               {"", "https", nil, false},
		"function fails":         {"fail", "https", nil, true},
		"unreachable":            {"http", "https", nil, true},
		"unreachable, no tunnel": {"http", "http", nil, true},
		"its handshake fails":    {"https", "https", rude, true},
		"the same, no tunnel":    {"https", "http", rude, true},
		"407":                    {"http", "https", web("http", 407), true},
		"429 over TLS":           {"https", "https", web("https", 429), true},
		"SOCKS refuses":          {"socks5", "https", socks(2), true},
		"host fails":             {"http", "https", web("http", 200), false},
		"host fails over TLS":    {"https", "https", web("https", 200), false},
		"host fails, no tunnel":  {"http", "http", web("http", 200), false},
		"host fails over SOCKS":  {"socks5", "https", socks(0), false},
		"plain host over SOCKS":  {"socks5", "http", socks(0), false},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t, c.addr)
			if c.addr == nil {
				p.Base.DialContext = refuse
			}
			p.Base.Proxy = func(*http.Request) (*url.URL, error) {
				switch c.proxy {
				case "":
					return nil, nil
				case "fail":
					return nil, errors.New("no proxy is left")
				}
				return &url.URL{Scheme: c.proxy, Host: "proxy.test:1"}, nil
			}
			got, err := get(t.Context(), p, c.host+"://host.test")
			if err == nil || got != c.want {
				t.Errorf("proxyAtFault is %v for %v", got, err)
			}
		})
	}
}

func refuse(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }
