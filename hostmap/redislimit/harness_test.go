package redislimit_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// serverPath is empty if the tests have to make do with miniredis.
var serverPath string

func TestMain(m *testing.M) {
	logging.Disable()
	if job := os.Getenv(jobVariable); job != "" {
		runJob(job)
		return
	}
	names, required := []string{"redis-server", "valkey-server"}, os.Getenv("HOSTLIMIT_NO_SKIP") != ""
	if name := os.Getenv("HOSTLIMIT_SERVER"); name != "" {
		names, required = []string{name}, true
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			serverPath = path
		}
	}
	if serverPath == "" && required {
		fmt.Printf("FAIL: HOSTLIMIT_SERVER or HOSTLIMIT_NO_SKIP is set, and none of %q is on the PATH\n", names)
		os.Exit(1)
	}
	testkit.Main(m)
}

// A server is a real one on a free loopback port, or else miniredis.
type server struct {
	tb    testing.TB
	addr  string
	args  []string
	cmd   *exec.Cmd
	mini  *miniredis.Miniredis
	admin *redis.Client
}

// givenPorts keeps two servers that start together from getting the same port.
var givenPorts sync.Map

func freePort(tb testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	defer l.Close()
	port := strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
	if _, given := givenPorts.LoadOrStore(port, true); given {
		return freePort(tb)
	}
	return port
}

// realServer is for what miniredis cannot show.
func realServer(tb testing.TB, args ...string) *server {
	if serverPath == "" {
		fmt.Printf("skipped %s: it needs redis-server or valkey-server on the PATH\n", tb.Name())
		tb.SkipNow()
	}
	port := freePort(tb)
	s := &server{tb: tb, addr: "127.0.0.1:" + port}
	s.args = append([]string{"--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", tb.TempDir()}, args...)
	tb.Cleanup(s.stop)
	s.admin = s.client()
	s.start()
	return s
}

func anyServer(tb testing.TB) *server {
	if serverPath != "" {
		return realServer(tb)
	}
	s := &server{tb: tb, mini: miniredis.RunT(tb)}
	s.addr = s.mini.Addr()
	s.admin = s.client()
	ctx, cancel := context.WithCancel(context.Background())
	tb.Cleanup(cancel)
	go func() { // its keys expire only when it is told that time has passed
		for last := time.Now(); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			passed := time.Since(last)
			s.mini.FastForward(passed)
			last = last.Add(passed)
		}
	}()
	return s
}

func (s *server) start() {
	s.cmd = exec.Command(serverPath, s.args...)
	must(s.tb, s.cmd.Start())
	testkit.Await(s.tb, "the server listens", func() bool {
		conn, err := net.Dial("tcp", s.addr)
		return err == nil && conn.Close() == nil
	})
}

func (s *server) stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}

// client has go-redis's defaults, which retry and ignore deadlines.
func (s *server) client() *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: s.addr})
	s.tb.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *server) limiter(o redislimit.Options) *hostmap.Limiter {
	return limiterOn(s.tb, s.client(), o)
}

func limiterOn(tb testing.TB, c redis.UniversalClient, o redislimit.Options) *hostmap.Limiter {
	return testkit.Limiter(tb, hostmap.Config{Coordinator: redislimit.New(c, o)})
}

// tryLease asks for one lease, as a limiter with the default caps would. Its Release
// is sent at once.
func tryLease(c hostmap.Coordinator, r hostmap.LeaseRequest) hostmap.LeaseReply {
	from := &hostmap.Member{Global: hostmap.DefaultGlobal, PerHost: hostmap.DefaultPerHost, Resumed: func(hostmap.Target) {}}
	c.Join(from)
	reply := c.Exchange(hostmap.Batch{From: from, Requests: []hostmap.LeaseRequest{r}, Room: map[int]int{r.Level: 1}})[0]
	if release := reply.Release; release != nil {
		reply.Release = func() {
			release()
			c.Exchange(hostmap.Batch{From: from})
		}
	}
	return reply
}

const prefix = "hostlimit:v1:{hostlimit}:"

// leases returns how many Acquire callers the server counts, expired or not.
func (s *server) leases() int64 {
	n, err := s.admin.ZCard(context.Background(), prefix+"fleet:0").Result()
	if err != nil {
		return -1
	}
	return n
}

func (s *server) awaitLeases(n int64) {
	s.tb.Helper()
	testkit.Await(s.tb, fmt.Sprint("the server counts ", n, " leases"), func() bool { return s.leases() == n })
}

func (s *server) keys() []string {
	keys, err := s.admin.Keys(context.Background(), "*").Result()
	must(s.tb, err)
	return keys
}

// A hook wraps each script that a client runs.
type hook func(run func() error) error

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if name := cmd.Name(); name != "evalsha" && name != "eval" {
			return next(ctx, cmd)
		}
		return h(func() error { return next(ctx, cmd) })
	}
}

// counted returns a limiter and the number of its round trips.
func (s *server) counted(o redislimit.Options) (*hostmap.Limiter, *atomic.Int64) {
	c, trips := s.client(), new(atomic.Int64)
	c.AddHook(hook(func(run func() error) error { defer trips.Add(1); return run() }))
	return limiterOn(s.tb, c, o), trips
}

// atOnce runs a subtest for each name. They mostly wait, so they all run together,
// where t.Parallel would allow one for each core.
func atOnce(t *testing.T, names []string, test func(t *testing.T, name string)) {
	var wg sync.WaitGroup
	for _, name := range names {
		wg.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	wg.Wait()
}

var must = testkit.Must

func acquire(tb testing.TB, l *hostmap.Limiter, key string) hostmap.Slot {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	slot, err := l.Acquire(ctx, key)
	must(tb, err)
	return slot
}

// wantClosed fails if key is admitted within d.
func wantClosed(tb testing.TB, l *hostmap.Limiter, key string, d time.Duration) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	if slot, err := l.Acquire(ctx, key); err == nil || ctx.Err() == nil {
		slot.Release()
		tb.Errorf("Acquire(%q) = %v, want it to wait", key, err)
	}
}

const moment = 150 * time.Millisecond
