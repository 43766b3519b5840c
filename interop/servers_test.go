package interop

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"
)

// Each real server has one of these limits.
const atOnce, perSecond = 12, 50

// A realServer is someone else's limiter, in front of a backend of ours.
type realServer struct {
	name   string
	byRate bool // its limit is perSecond, and not atOnce
	start  starter
}

// A starter returns the URL of a server on loopback, which ends with tb.
type starter func(tb testing.TB, backend http.Handler) string

var realServers = []realServer{
	{"nginx-conn-503", false, nginx(fmt.Sprintf("limit_conn conns %d;", atOnce))},
	{"nginx-conn-429", false, nginx(fmt.Sprintf("limit_conn conns %d; limit_conn_status 429;", atOnce))},
	{"nginx-req-503", true, nginx("limit_req zone=reqs;")},
	{"nginx-req-429", true, nginx("limit_req zone=reqs; limit_req_status 429;")},
	{"haproxy-maxconn", false, haproxy("", fmt.Sprint("maxconn ", atOnce))},
	{"haproxy-rate-429", true, haproxy(stickTable("deny_status 429"), "")},
	{"haproxy-rate-403", true, haproxy(stickTable(""), "")},
	{"httprate", true, served(behindHTTPRate)},
	{"ulule", true, served(behindUlule)},
	{"throttled", true, served(behindThrottled)},
}

func serveOnLoopback(tb testing.TB, h http.Handler) *httptest.Server {
	s := httptest.NewServer(h)
	tb.Cleanup(s.Close)
	return s
}

// A middleware is a limiter from a Go library.
type middleware func(tb testing.TB, backend http.Handler) http.Handler

func served(m middleware) starter {
	return func(tb testing.TB, backend http.Handler) string { return serveOnLoopback(tb, m(tb, backend)).URL }
}

func behindHTTPRate(_ testing.TB, backend http.Handler) http.Handler {
	return httprate.NewRateLimiter(perSecond, time.Second).Handler(backend)
}

func behindUlule(_ testing.TB, backend http.Handler) http.Handler {
	store := memory.NewStoreWithOptions(ulule.StoreOptions{}) // the default has a goroutine that never ends
	l := ulule.New(store, ulule.Rate{Period: time.Second, Limit: perSecond})
	return stdlib.NewMiddleware(l).Handler(backend)
}

func behindThrottled(tb testing.TB, backend http.Handler) http.Handler {
	store, err := memstore.NewCtx(0)
	must(tb, err)
	l, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerSec(perSecond), MaxBurst: 5})
	must(tb, err)
	return (&throttled.HTTPRateLimiterCtx{RateLimiter: l}).RateLimit(backend)
}

const nginxConfig = `
daemon off;
pid nginx.pid;
error_log stderr crit;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	limit_conn_zone $binary_remote_addr zone=conns:1m;
	limit_req_zone $binary_remote_addr zone=reqs:1m rate=%dr/s;
	upstream backend { server %s; keepalive 64; }
	server {
		listen %s;
		location / { %s proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection ""; }
	}
}
`

func nginx(rule string) starter {
	return func(tb testing.TB, backend http.Handler) string {
		cmd := program(tb, "nginx", "-p", ".", "-e", "log", "-c", "config")
		cmd.Env = append(os.Environ(), "NGINX=3;") // the sockets that it inherits
		behind := serveOnLoopback(tb, backend).Listener.Addr()
		return startProxy(tb, cmd, func(front net.Addr) string { return fmt.Sprintf(nginxConfig, perSecond, behind, front, rule) })
	}
}

const haproxyConfig = `
global
	nbthread 1
	maxconn 256
listen front
	mode http
	bind fd@3
	timeout connect 1m
	timeout client 1m
	timeout server 1m
	%s
	server backend %s %s
`

// stickTable counts refused requests too, as HAProxy's usual recipe does.
func stickTable(denial string) string {
	return fmt.Sprintf(`stick-table type ip size 10 expire 1m store http_req_rate(1s)
	http-request track-sc0 src
	http-request deny %s if { sc_http_req_rate(0) gt %d }`, denial, perSecond)
}

func haproxy(rules, serverOptions string) starter {
	return func(tb testing.TB, backend http.Handler) string {
		cmd := program(tb, "haproxy", "-db", "-f", "config")
		behind := serveOnLoopback(tb, backend).Listener.Addr()
		return startProxy(tb, cmd, func(net.Addr) string { return fmt.Sprintf(haproxyConfig, rules, behind, serverOptions) })
	}
}

// apacheWorkers is how many connections Apache serves at once. It keeps each alive, and
// leaves the others in the accept queue.
const apacheWorkers = 8

const apacheConfig = `
LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule proxy_module /usr/lib/apache2/modules/mod_proxy.so
LoadModule proxy_http_module /usr/lib/apache2/modules/mod_proxy_http.so
ServerName localhost
User #65534
Group #65534
DefaultRuntimeDir .
PidFile pid
ErrorLog log
KeepAlive On
StartServers %[1]d
MaxRequestWorkers %[1]d
Listen %[2]s
ProxyPass / http://%[3]s/
`

// apache cannot inherit a socket, so it is given a port that was free a moment ago.
func apache(tb testing.TB, backend http.Handler) string {
	dir := tb.TempDir()
	// Apache signals its whole process group when it stops. NO_DETACH gives it its own.
	cmd := program(tb, "apache2", "-D", "NO_DETACH", "-d", dir, "-f", "config")
	behind := serveOnLoopback(tb, backend).Listener.Addr()
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	must(tb, err)
	front := l.Addr().String()
	must(tb, os.WriteFile(filepath.Join(dir, "config"), fmt.Appendf(nil, apacheConfig, apacheWorkers, front, behind), 0o600))
	must(tb, l.Close())
	cmd.Stderr = os.Stderr
	must(tb, cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() }) // its error is that it was stopped
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(10 * time.Millisecond) {
		_, err = os.Stat(filepath.Join(dir, "pid")) // it is written once Apache listens
		if err == nil {
			break
		}
	}
	must(tb, err)
	return "http://" + front
}

// program returns a command that is stopped when tb ends.
func program(tb testing.TB, name string, args ...string) *exec.Cmd {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("HOSTLIMIT_NO_SKIP") == "" {
		tb.Skip(err)
	}
	must(tb, err)
	cmd := exec.CommandContext(tb.Context(), path, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // a kill would leave nginx's worker running
	return cmd
}

// startProxy hands cmd a listening socket as file 3, so that nobody can take its
// port first. The command runs in a directory that holds the file "config".
func startProxy(tb testing.TB, cmd *exec.Cmd, config func(front net.Addr) string) string {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(tb, err)
	defer l.Close()
	socket, err := l.File()
	must(tb, err)
	defer socket.Close()
	cmd.Dir, cmd.ExtraFiles, cmd.Stderr = tb.TempDir(), []*os.File{socket}, os.Stderr
	must(tb, os.WriteFile(filepath.Join(cmd.Dir, "config"), []byte(config(l.Addr())), 0o600))
	must(tb, cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() }) // its error is that it was stopped
	return "http://" + l.Addr().String()
}
