package redislimit_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
)

// unplugged returns a limiter whose scripts are never sent, and end as run does. It is
// for a synctest bubble, and lets the coordinator fall silent before that ends.
func unplugged(t *testing.T, o redislimit.Options, run func() error) *hostmap.Limiter {
	c := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	c.AddHook(hook(func(func() error) error { return run() }))
	t.Cleanup(func() {
		_ = c.Close()
		time.Sleep(5 * time.Minute)
	})
	return limiterOn(t, c, o)
}

func TestWorkIsRefusedAfterMaxOutage(t *testing.T) {
	for _, c := range []struct{ ttl, maxOutage, want time.Duration }{
		{0, 0, time.Minute},
		{-1, -1, time.Minute},
		{15 * time.Second, 0, time.Minute},
		{3 * time.Second, -1, time.Minute},
		{time.Millisecond, 0, time.Minute},
		{0, 2 * time.Second, 2 * time.Second},
		{time.Second, 90 * time.Second, 90 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := unplugged(t, redislimit.Options{LeaseTTL: c.ttl, MaxOutage: c.maxOutage}, func() error { return io.ErrClosedPipe })
			start := time.Now()
			_, err := l.Acquire(t.Context(), "a")
			took := time.Since(start)
			if !errors.Is(err, hostmap.ErrNotAdmitted) || !errors.Is(err, io.ErrClosedPipe) || took < c.want || took > c.want+moment {
				t.Errorf("%+v: got %v after %v", c, err, took)
			}
		})
	}
}

func TestWorkAndPausesOutlastLeaseTTLWithMaxOutage(t *testing.T) {
	t.Parallel()
	s, o := anyServer(t), redislimit.Options{LeaseTTL: 100 * time.Millisecond, MaxOutage: time.Hour}
	l, down := flaky(s, o)
	down.Store(true)
	l.Pause("paused", time.Hour)
	time.AfterFunc(5*o.LeaseTTL, func() { down.Store(false) })
	acquire(t, l, "a").Release()
	wantClosed(t, s.limiter(o), "paused", moment)
}

func TestSlowFirstConnectionIsNoOutage(t *testing.T) {
	t.Parallel()
	s, faults := anyServer(t), new(faultLog)
	defer acquire(t, s.limiter(lasting), "taken").Release()
	c := redis.NewClient(&redis.Options{Addr: s.addr, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
		time.Sleep(1500 * time.Millisecond) // longer than any later call may take
		return net.Dial(network, addr)
	}})
	defer c.Close()
	l := limiterOn(t, c, redislimit.Options{PerHost: 1, FailOpen: true, OnError: faults.add})
	wantClosed(t, l, "taken", 2*time.Second)
	acquire(t, l, "free").Release()
	if errs := faults.all(); len(errs) > 0 {
		t.Errorf("OnError was told %v", errs)
	}
}

func TestFirstCallThatHangsIsAnOutage(t *testing.T) {
	for maxOutage, want := range map[time.Duration]time.Duration{0: 5 * time.Second, 2 * time.Second: 2 * time.Second, 1: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			l := unplugged(t, redislimit.Options{FailOpen: true, MaxOutage: maxOutage}, func() error {
				time.Sleep(time.Minute)
				return io.ErrClosedPipe
			})
			start := time.Now()
			slot := acquire(t, l, "a")
			if took := time.Since(start); took != want {
				t.Errorf("MaxOutage %v: work started after %v, want %v", maxOutage, took, want)
			}
			slot.Release()
		})
	}
}
