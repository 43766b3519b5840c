package interop

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// pooled returns a client with the built-in pool, and that pool's settings.
func pooled(tb testing.TB, c hostmap.Config) (*http.Client, *http.Transport) {
	client := transport.NewClient(hostmap.NewLimiter(c))
	tb.Cleanup(client.CloseIdleConnections)
	base := client.Transport.(*transport.Transport).Base.(*http.Transport)
	base.Proxy, base.TLSClientConfig = nil, &tls.Config{InsecureSkipVerify: true}
	return client, base
}

// grpc-go closes a connection that pings it while a call is quiet.
func TestQuietCallToAGRPCServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := bufconn.Listen(1 << 16)
		server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
			time.Sleep(5 * time.Minute)
			return call.SendMsg(new(emptypb.Empty))
		}))
		go func() { _ = server.Serve(l) }()
		defer server.Stop()
		client, base := pooled(t, hostmap.Config{})
		base.Protocols = new(http.Protocols)
		base.Protocols.SetUnencryptedHTTP2(true)
		base.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return l.DialContext(ctx) }
		_, err := connect.NewClient[emptypb.Empty, emptypb.Empty](client, "http://a.example/a.Service/Wait", connect.WithGRPC()).
			CallUnary(t.Context(), connect.NewRequest(new(emptypb.Empty)))
		must(t, err)
	})
}

func cpuTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// BenchmarkPool sends 6,000 requests to 100 hosts in a random order, from 20 workers. The
// processor's time includes the server's, which plays the proxy too.
func BenchmarkPool(b *testing.B) {
	for _, route := range []string{"HTTP2", "HTTP1", "proxy"} {
		for _, way := range []string{"hostlimit", "bare"} {
			b.Run(route+"/"+way, func(b *testing.B) {
				p, scheme := testkit.HTTP1, "http"
				if route == "HTTP2" {
					p, scheme = testkit.HTTP2, "https"
				}
				server, rng := p.Serve(b, hello), rand.New(rand.NewPCG(0, 0))
				var dials atomic.Int64
				began := cpuTime()
				for b.Loop() {
					client, base := pooled(b, hostmap.Config{})
					base.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
						dials.Add(1)
						return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
					}
					if route == "proxy" {
						base.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test"})
					}
					if way == "bare" {
						client.Transport = base
					}
					urls := make(chan string, 6000)
					for range cap(urls) {
						urls <- fmt.Sprintf("%s://host%d.test", scheme, rng.IntN(100))
					}
					close(urls)
					get := download(client.Transport)
					must(b, each(make([]string, global), func(string) error {
						for url := range urls {
							_, err := get(b.Context(), url)
							if err != nil {
								return err
							}
						}
						return nil
					}))
					client.CloseIdleConnections()
				}
				b.ReportMetric(float64(dials.Load())/float64(b.N), "dials")
				b.ReportMetric(float64((cpuTime()-began).Milliseconds())/float64(b.N), "cpu-ms")
			})
		}
	}
}

const nginxUploads = `
daemon off;
user root;
pid nginx.pid;
error_log stderr crit;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server {
		listen %s ssl http2;
		ssl_certificate %[2]s; ssl_certificate_key %[2]s;
		location / { proxy_pass %s; }
	}
}
`

// slowLink returns a dialer whose connections send 2 Mbit/s between them, from buffers
// that are as deep as a kernel's.
func slowLink(tb testing.TB) func(context.Context, string, string) (net.Conn, error) {
	const part = 4 << 10
	link := rate.NewLimiter(2e6/8, part)
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		c := queuedConn{conn, make(chan []byte, 256)}
		go func() {
			for {
				select {
				case <-tb.Context().Done():
					return
				case p := <-c.queue:
					for chunk := range slices.Chunk(p, part) {
						_ = link.WaitN(tb.Context(), len(chunk))
						_, _ = conn.Write(chunk)
					}
				}
			}
		}()
		return c, nil
	}
}

type queuedConn struct {
	net.Conn
	queue chan []byte
}

func (c queuedConn) Write(p []byte) (int, error) {
	c.queue <- bytes.Clone(p)
	return len(p), nil
}

// BenchmarkSlowUploads sends 20 uploads of 600 kB at once to nginx on HTTP/2, over a slow link.
func BenchmarkSlowUploads(b *testing.B) {
	backend := serveOnLoopback(b, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	cert, file := testkit.HTTP2.Serve(b, hello).TLS.Certificates[0], filepath.Join(b.TempDir(), "cert.pem")
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must(b, err)
	must(b, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	), 0o600))
	cmd := program(b, "nginx", "-p", ".", "-e", "log", "-c", "config")
	cmd.Env = append(os.Environ(), "NGINX=3;")
	front := startProxy(b, cmd, func(front net.Addr) string { return fmt.Sprintf(nginxUploads, front, file, backend.URL) })
	client, base := pooled(b, hostmap.Config{PerHost: 20})
	base.DialContext = slowLink(b)
	var served atomic.Int64
	for b.Loop() {
		err := each(make([]string, 20), func(string) error {
			resp, err := client.Post("https"+front[len("http"):], "", bytes.NewReader(make([]byte, 600_000)))
			if err != nil {
				return err
			}
			if resp.StatusCode == http.StatusOK && resp.ProtoMajor == 2 {
				served.Add(1)
			}
			return resp.Body.Close()
		})
		if err != nil {
			b.Error(err)
		}
	}
	b.ReportMetric(float64(served.Load())/float64(b.N), "served")
}
