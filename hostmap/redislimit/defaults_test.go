package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// configured returns a limiter whose coordinator has no options.
func (s *server) configured(c hostmap.Config) *hostmap.Limiter {
	c.Coordinator = redislimit.New(s.client(), redislimit.Options{})
	return testkit.Limiter(s.tb, c)
}

func TestFleetTakesItsCapsFromTheConfig(t *testing.T) {
	for _, c := range []struct {
		config hostmap.Config
		want   int
	}{
		{hostmap.Config{}, 4},
		{hostmap.Config{PerHost: 1}, 1},
		{hostmap.Config{PerHost: 16}, 16},
		{hostmap.Config{MaxPerHost: 7}, 7},
		{hostmap.Config{Global: 3}, 3},
		{hostmap.Config{Global: 30, PerHost: 99}, 30},
	} {
		s := anyServer(t)
		var slots []hostmap.Slot
		for range c.want {
			slots = append(slots, acquire(t, s.configured(c.config), "a"))
		}
		wantClosed(t, s.configured(c.config), "a", moment)
		for _, slot := range slots {
			slot.Release()
		}
	}
}

func TestProcessWithALowerCapGetsItsTurn(t *testing.T) {
	for _, low := range []hostmap.Config{{PerHost: 1}, {Global: 1}} {
		s := anyServer(t)
		ctx, cancel := context.WithCancel(t.Context())
		var busy sync.WaitGroup
		var running, served atomic.Int64
		for range 2 {
			l := s.configured(hostmap.Config{PerHost: 8})
			for i := range 16 {
				busy.Go(func() {
					for {
						slot, err := l.Acquire(ctx, "a")
						if err != nil {
							return
						}
						running.Add(1)
						time.Sleep(time.Duration(20+i) * time.Millisecond)
						running.Add(-1)
						served.Add(1)
						slot.Release()
					}
				})
			}
		}
		l := s.configured(low)
		for range 3 {
			before := served.Load()
			testkit.Await(t, "the others are busy", func() bool { return served.Load() > before+16 && running.Load() >= 6 })
			acquire(t, l, "a").Release()
		}
		cancel()
		busy.Wait()
	}
}

func TestPauseOfAnotherProcessIsShown(t *testing.T) {
	s, log := anyServer(t), new(testkit.Log)
	other := s.configured(hostmap.Config{})
	l := s.configured(hostmap.Config{MaxPause: time.Minute, Logger: slog.New(slog.NewTextHandler(log, nil))})
	other.Pause("a", time.Hour)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	_, err := l.Acquire(ctx, "a")
	var refusal *hostmap.NotAdmittedError
	if !errors.As(err, &refusal) || ctx.Err() != nil || time.Until(refusal.Until).Round(time.Minute) != time.Hour {
		t.Fatalf("the error is %v", err)
	}
	if a := l.Hosts()["a"]; time.Until(a.PausedUntil).Round(time.Minute) != time.Hour {
		t.Errorf("the host is %+v", a)
	}
	testkit.Await(t, "the pause is logged", func() bool { return log.Count("paused") > 0 })

	other.Resume("a")
	testkit.Await(t, "the pause has gone", func() bool { return l.Hosts()["a"].PausedUntil.IsZero() })
	acquire(t, l, "a").Release()
}

func TestFailingOpenIsLoggedOnce(t *testing.T) {
	s, log := realServer(t, "--requirepass", "right"), new(testkit.Log)
	client := redis.NewClient(&redis.Options{Addr: s.addr, Password: "wrong"})
	defer client.Close()
	l := testkit.Limiter(t, hostmap.Config{
		Coordinator: redislimit.New(client, redislimit.Options{FailOpen: true}),
		Logger:      slog.New(slog.NewTextHandler(log, nil)),
	})
	for range 50 {
		acquire(t, l, "a").Release()
	}
	testkit.Await(t, "the cause is logged", func() bool { return log.Count("WRONGPASS") > 0 })
	if n := log.Count("level=WARN"); n != 1 {
		t.Errorf("%d warnings", n)
	}
}

func TestShortLeasesLeaveThePatienceAlone(t *testing.T) {
	s := realServer(t)
	l := s.limiter(redislimit.Options{LeaseTTL: 100 * time.Millisecond})
	s.stop()
	wantClosed(t, l, "a", 2*time.Second)
}

// An argumentCounter notes the most arguments of any call.
type argumentCounter struct {
	hook
	most *atomic.Int64
}

func (c argumentCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.most.Store(max(c.most.Load(), int64(len(cmd.Args())))) // a coordinator has one call open
		return next(ctx, cmd)
	}
}

func TestNoCallHasOverThreeThousandArguments(t *testing.T) {
	const hosts = 2000
	s, most := realServer(t), new(atomic.Int64)
	client := s.client()
	client.AddHook(argumentCounter{most: most})
	l := testkit.Limiter(t, hostmap.Config{
		Global: hosts, Group: func(key string) string { return "of " + key },
		Coordinator: redislimit.New(client, redislimit.Options{LeaseTTL: 3 * time.Second}),
	})
	all := func(do func(key string)) {
		var wg sync.WaitGroup
		for i := range hosts {
			wg.Go(func() { do(fmt.Sprint("host", i)) })
		}
		wg.Wait()
	}
	var slots sync.Map
	all(func(key string) { slots.Store(key, acquire(t, l, key)) })
	must(t, s.admin.FlushAll(t.Context()).Err())
	s.awaitLeases(hosts) // all have been renewed
	all(func(key string) { l.Pause(key, time.Minute) })
	all(func(key string) {
		slot, _ := slots.Load(key)
		slot.(hostmap.Slot).Release()
	})
	s.awaitLeases(0)
	all(l.Resume)
	if t.Log("the most is", most.Load()); most.Load() > 3000 {
		t.Fail()
	}
}

func TestLowerCapThatWaitsHoldsUpNobody(t *testing.T) {
	s := anyServer(t)
	high, low := s.configured(hostmap.Config{Global: 100}), s.configured(hostmap.Config{Global: 1})
	defer acquire(t, high, "stream").Release()
	var waiting sync.WaitGroup
	var served atomic.Bool
	waiting.Go(func() {
		acquire(t, low, "a").Release()
		served.Store(true)
	})
	testkit.Await(t, "both are served", func() bool {
		acquire(t, high, "b").Release()
		return served.Load()
	})
	waiting.Wait()
}

func TestPauseOfAnotherProcessIsCheckedAfterAnOutage(t *testing.T) {
	s := realServer(t)
	client, cut, failed := s.client(), new(atomic.Bool), new(atomic.Bool)
	client.AddHook(hook(func(run func() error) error {
		if cut.Load() {
			failed.Store(true)
			return errors.New("cut off")
		}
		return run()
	}))
	l := limiterOn(t, client, redislimit.Options{})
	must(t, s.admin.Set(t.Context(), prefix+"pause:a", "1", time.Hour).Err())
	wantClosed(t, l, "a", moment)
	cut.Store(true)
	testkit.Await(t, "a call has failed", failed.Load)
	must(t, s.admin.Del(t.Context(), prefix+"pause:a").Err())
	cut.Store(false)
	acquire(t, l, "a").Release()
}
