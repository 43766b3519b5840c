package redislimit_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

var oneSlot = redislimit.Options{PerHost: 1, LeaseTTL: 1500 * time.Millisecond}

// hang makes the server accept scripts and answer none, until resume.
func (s *server) hang() (resume func()) {
	must(s.tb, s.admin.Do(context.Background(), "CLIENT", "PAUSE", 60_000, "WRITE").Err())
	return func() { must(s.tb, s.admin.ClientUnpause(context.Background()).Err()) }
}

func (s *server) crash() (restart func()) {
	s.stop()
	return s.start
}

var outages = map[string]func(*server) func(){"hang": (*server).hang, "crash": (*server).crash}

func TestScriptFlush(t *testing.T) {
	s := anyServer(t)
	l := s.limiter(oneSlot)
	slot := acquire(t, l, "a")
	must(t, s.admin.ScriptFlush(t.Context()).Err())
	wantClosed(t, l, "a", oneSlot.LeaseTTL+moment)
	must(t, s.admin.ScriptFlush(t.Context()).Err())
	slot.Release()
	if n := s.leases(); n != 0 {
		t.Errorf("%d leases after the release", n)
	}
	acquire(t, l, "a").Release()
}

func TestRestartWritesLiveLeasesAgain(t *testing.T) {
	s := realServer(t)
	slot := acquire(t, s.limiter(oneSlot), "a")
	s.crash()()
	s.awaitLeases(1)
	other := s.limiter(oneSlot)
	wantClosed(t, other, "a", moment)
	slot.Release()
	acquire(t, other, "a").Release()
}

func TestOutageRefusesAndThenResumes(t *testing.T) {
	for name, begin := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, o := realServer(t), redislimit.Options{PerHost: 1, LeaseTTL: 3 * time.Second, MaxOutage: 3 * time.Second}
			l := s.limiter(o)
			kept, freed := acquire(t, l, "kept"), acquire(t, l, "freed")
			end := begin(s)
			freed.Release() // these return although the server never answers
			l.Pause("paused", time.Millisecond)

			start := time.Now()
			_, err := l.Acquire(t.Context(), "a")
			var dial *net.OpError
			if !errors.Is(err, hostmap.ErrNotAdmitted) || name == "crash" && !errors.As(err, &dial) || time.Since(start) < o.MaxOutage {
				t.Errorf("got %v after %v", err, time.Since(start))
			}

			var wg sync.WaitGroup
			wg.Go(func() { acquire(t, l, "freed").Release() })
			testkit.AwaitSlots(t, l, 1, 1)
			end()
			wg.Wait()
			wantClosed(t, s.limiter(o), "kept", moment)
			kept.Release()
			s.awaitLeases(0)
		})
	}
}

func TestFailOpenRunsUnderTheLocalCaps(t *testing.T) {
	for name, begin := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, o := realServer(t), oneSlot
			o.FailOpen = true
			l := s.limiter(o)
			acquire(t, l, "a").Release() // a first call is given longer
			end := begin(s)
			for range 200 { // acquire would give up if each of these waited for the server
				acquire(t, l, "a").Release()
			}
			for range hostmap.DefaultPerHost {
				defer acquire(t, l, "a").Release()
			}
			wantClosed(t, l, "a", moment)

			end()
			s.awaitLeases(hostmap.DefaultPerHost)
			testkit.Await(t, "the fleet's cap holds again", func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), moment)
				defer cancel()
				first, _ := l.Acquire(t.Context(), "b")
				defer first.Release()
				second, err := l.Acquire(ctx, "b")
				second.Release()
				return err != nil
			})
		})
	}
}

// flaky returns a limiter whose scripts fail, without being sent, while down is set.
func flaky(s *server, o redislimit.Options) (l *hostmap.Limiter, down *atomic.Bool) {
	c, down := s.client(), new(atomic.Bool)
	c.AddHook(hook(func(run func() error) error {
		if down.Load() {
			return io.ErrClosedPipe
		}
		return run()
	}))
	return limiterOn(s.tb, c, o), down
}

// With this TTL no regular renewal comes, so only the recovery writes the leases.
func TestFailedOpenLeasesAreWrittenAtOnce(t *testing.T) {
	s := anyServer(t)
	l, down := flaky(s, redislimit.Options{FailOpen: true, LeaseTTL: time.Hour})
	defer acquire(t, l, "before").Release()
	down.Store(true)
	defer acquire(t, l, "a").Release()
	down.Store(false)
	s.awaitLeases(2)

	down.Store(true)
	l.Pause("p", time.Millisecond)
	down.Store(false)
	defer acquire(t, l, "b").Release() // starts the probe, which does not include it
	s.awaitLeases(3)
}

func TestReleaseDoesNotWaitForAServerKnownToHang(t *testing.T) {
	s, hang, gate := anyServer(t), new(atomic.Bool), make(chan struct{})
	c := s.client()
	c.AddHook(hook(func(run func() error) error {
		if hang.Load() {
			<-gate
		}
		return run()
	}))
	l := testkit.Limiter(t, hostmap.Config{Global: 100, Coordinator: redislimit.New(c, redislimit.Options{Global: 100, LeaseTTL: time.Hour})})
	var slots []hostmap.Slot
	for i := range 100 {
		slots = append(slots, acquire(t, l, strconv.Itoa(i)))
	}
	hang.Store(true)
	go func() {
		for _, slot := range slots {
			slot.Release()
		}
	}()
	testkit.AwaitSlots(t, l, 0, 0) // gives up long before 100 timeouts
	close(gate)
	s.awaitLeases(0)
}

// A lossyConn loses the reply to a script when told to, after the server ran it.
type lossyConn struct {
	net.Conn
	toLose       *atomic.Int64
	losing, lost bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	c.losing = bytes.Contains(p, []byte("evalsha")) && c.toLose.CompareAndSwap(1, 0)
	return c.Conn.Write(p)
}

func (c *lossyConn) Read(p []byte) (int, error) {
	if c.lost {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(p)
	if c.lost = c.losing; c.lost {
		return 0, io.EOF
	}
	return n, err
}

func TestLostReply(t *testing.T) {
	for name, retries := range map[string]int{"sent again by the client": 3, "lost for good": -1} {
		t.Run(name, func(t *testing.T) {
			s, toLose := anyServer(t), new(atomic.Int64)
			c := redis.NewClient(&redis.Options{Addr: s.addr, MaxRetries: retries, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
				conn, err := net.Dial(network, addr)
				return &lossyConn{Conn: conn, toLose: toLose}, err
			}})
			defer c.Close()
			// No lease expires during the test, so none may be left to.
			for _, perHost := range []int{1, 2} {
				l := limiterOn(t, c, redislimit.Options{PerHost: perHost, LeaseTTL: time.Hour})
				acquire(t, l, "a").Release() // loads the scripts
				toLose.Store(1)
				slot := acquire(t, l, "a")
				s.awaitLeases(1)
				if toLose.Swap(1) != 0 {
					t.Fatal("no reply was lost")
				}
				slot.Release()
				s.awaitLeases(0)
				toLose.Store(0)
			}
		})
	}
}

// gated returns a limiter whose next script, once armed, is held back until the
// gate opens.
func gated(s *server, o redislimit.Options) (l *hostmap.Limiter, arm func(), reached, gate chan struct{}, returned *atomic.Int64) {
	c, armed := s.client(), new(atomic.Bool)
	reached, gate, returned = make(chan struct{}), make(chan struct{}), new(atomic.Int64)
	c.AddHook(hook(func(run func() error) error {
		if armed.CompareAndSwap(true, false) {
			close(reached)
			<-gate
			defer returned.Add(1)
		}
		return run()
	}))
	return limiterOn(s.tb, c, o), func() { armed.Store(true) }, reached, gate, returned
}

func TestCallerThatGivesUpLeavesNoLease(t *testing.T) {
	s := anyServer(t)
	l, arm, reached, gate, returned := gated(s, redislimit.Options{LeaseTTL: time.Hour})
	acquire(t, l, "a").Release()
	arm()
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-reached; cancel() }()
	if _, err := l.Acquire(ctx, "a"); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	close(gate)
	testkit.Await(t, "the lease was granted", func() bool { return returned.Load() == 1 })
	s.awaitLeases(0)
}

func TestLateRenewalDoesNotBringALeaseBack(t *testing.T) {
	s := anyServer(t)
	l, arm, reached, gate, returned := gated(s, redislimit.Options{LeaseTTL: 3 * time.Second})
	slot := acquire(t, l, "a")
	first := s.admin.ZRangeWithScores(t.Context(), prefix+"fleet:0", 0, 0).Val()[0]
	testkit.Await(t, "a renewal has loaded its script", func() bool {
		return s.admin.ZScore(t.Context(), prefix+"fleet:0", first.Member.(string)).Val() > first.Score
	})
	arm()
	<-reached
	slot.Release()
	must(t, s.admin.ZAdd(t.Context(), prefix+"fleet:0", redis.Z{Score: first.Score * 2, Member: "other:1"}).Err())
	must(t, s.admin.PExpire(t.Context(), prefix+"fleet:0", time.Hour).Err()) // so that only a release can remove ours
	close(gate)
	testkit.Await(t, "the renewal has run", func() bool { return returned.Load() == 1 })
	s.awaitLeases(1)
}
