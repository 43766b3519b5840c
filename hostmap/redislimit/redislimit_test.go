package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestFullHostBlocksNoOther(t *testing.T) {
	s, o := anyServer(t), redislimit.Options{Global: 2, PerHost: 1}
	held := acquire(t, s.limiter(o), "full")
	l := testkit.Limiter(t, hostmap.Config{Global: 1, Coordinator: redislimit.New(s.client(), o)})
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { acquire(t, l, "full").Release() })
	}
	testkit.AwaitSlots(t, l, 0, 20)
	acquire(t, l, "other").Release()
	acquire(t, s.limiter(o), "other").Release()
	testkit.AwaitSlots(t, l, 0, 20)
	held.Release()
	wg.Wait()
}

func TestExpiredLeaseFreesItsGlobalSlot(t *testing.T) {
	s, ctx := anyServer(t), t.Context()
	o := redislimit.Options{Global: 2, LeaseTTL: time.Hour}
	defer acquire(t, s.limiter(o), "a").Release() // keeps the set alive
	must(t, s.admin.ZAdd(ctx, prefix+"fleet:0", redis.Z{Score: 1, Member: "dead:1"}).Err())
	o.LeaseTTL = time.Second
	defer acquire(t, s.limiter(o), "b").Release()
	if left := s.admin.PTTL(ctx, prefix+"fleet:0").Val(); left < time.Minute {
		t.Errorf("a shorter TTL cut the set's life to %v", left)
	}
}

func TestClaims(t *testing.T) {
	s, ctx := anyServer(t), t.Context()
	c := redislimit.New(s.client(), redislimit.Options{Global: 2, PerHost: 1})
	now := s.admin.Time(ctx).Val().UnixMilli()

	// A paced host has one start to give, whatever its limit.
	must(t, s.admin.HSet(ctx, prefix+"hostline:0:paced", "other", fmt.Sprint(now-1000, " ", now+60_000)).Err())
	if r := tryLease(c, hostmap.LeaseRequest{Key: "paced", Limit: 9, Interval: time.Second}); r.Release != nil {
		t.Fatal("another's turn was taken")
	}

	// A process that finds its host full drops its claim on a global slot.
	defer tryLease(c, hostmap.LeaseRequest{Key: "a"}).Release()
	defer tryLease(c, hostmap.LeaseRequest{Key: "b"}).Release()
	if !tryLease(c, hostmap.LeaseRequest{Key: "c"}).FleetFull || tryLease(c, hostmap.LeaseRequest{Key: "a"}).FleetFull {
		t.Fatal("the fleet and the host were not told apart")
	}
	var joined, claim int64
	_, err := fmt.Sscan(s.admin.HVals(ctx, prefix+"fleetline:0").Val()[0], &joined, &claim)
	if err != nil || claim > s.admin.Time(ctx).Val().UnixMilli() {
		t.Errorf("claim until %d, %v", claim, err)
	}
}

func TestWhichCapApplies(t *testing.T) {
	s := anyServer(t)
	for name, c := range map[string]struct {
		local, fleet, rule, want int
	}{"default": {9, -1, 0, 9}, "fleet": {9, 4, 0, 4}, "local": {2, 9, 0, 2}, "raised": {1, 1, 3, 3}, "lowered": {9, 9, 1, 1}} {
		shared := redislimit.New(s.client(), redislimit.Options{Name: name, PerHost: c.fleet})
		l := testkit.Limiter(t, hostmap.Config{PerHost: c.local, Coordinator: shared})
		l.SetRule("a", hostmap.Rule{Limit: c.rule})
		for range c.want { // and each name has its own count
			defer acquire(t, l, "a").Release()
		}
		wantClosed(t, l, "a", moment)
	}
}

func TestMaxTasksHoldsForTheFleet(t *testing.T) {
	for maxTasks, want := range map[int]int{0: 2, 1: 1, 5: 5} {
		s, o := anyServer(t), redislimit.Options{Global: 2, MaxTasks: maxTasks}
		ctx, cancel := context.WithCancel(t.Context())
		var peaks testkit.Peaks
		var wg sync.WaitGroup
		for range 2 {
			l := s.limiter(o)
			wg.Go(func() {
				hostmap.Map(ctx, l, strings.Fields("a b c d"), strings.Clone, func(ctx context.Context, key string) (int, error) {
					defer peaks.Enter(key)()
					<-ctx.Done()
					return 0, nil
				})
			})
		}
		testkit.Await(t, "the rest wait", func() bool {
			running, _ := peaks.Count()
			return running >= want && s.admin.HLen(ctx, prefix+"fleetline:1").Val() > 0
		})
		l := s.limiter(o) // requests keep to Global
		first, second := acquire(t, l, "a"), acquire(t, l, "b")
		wantClosed(t, l, "c", moment)
		first.Release()
		second.Release()
		peaks.Within(t, want, 2)
		cancel()
		wg.Wait()
	}
}

func TestLevelsAreSeparate(t *testing.T) {
	l := anyServer(t).limiter(redislimit.Options{Global: 1, PerHost: 1})
	var nest func(context.Context, string) (int, error)
	nest = func(ctx context.Context, path string) (leaves int, err error) {
		if len(path) == 2 {
			acquire(t, l, "a").Release()
			return 1, nil
		}
		for _, r := range hostmap.Map(ctx, l, []string{path + "x", path + "y"}, func(string) string { return "a" }, nest) {
			leaves, err = leaves+r.Value, errors.Join(err, r.Err)
		}
		return leaves, err
	}
	if leaves, err := nest(t.Context(), ""); leaves != 4 || err != nil {
		t.Errorf("%d leaves, %v", leaves, err)
	}
}

func TestIntervalHoldsForTheFleet(t *testing.T) {
	const interval = 60 * time.Millisecond
	s, start := anyServer(t), time.Now()
	starts := make(chan time.Duration, 9)
	var wg sync.WaitGroup
	for range 3 {
		l := testkit.Limiter(t, hostmap.Config{Interval: interval, Coordinator: redislimit.New(s.client(), redislimit.Options{})})
		wg.Go(func() {
			for range 3 {
				slot := acquire(t, l, "a")
				starts <- time.Since(start)
				slot.Release()
			}
		})
	}
	wg.Wait()
	for i := range time.Duration(9) {
		if at := <-starts; at < i*interval {
			t.Errorf("start %d came after %v", i, at)
		}
	}
}

func TestLargestValues(t *testing.T) {
	s := anyServer(t)
	o := redislimit.Options{Global: math.MaxInt, PerHost: math.MaxInt, LeaseTTL: math.MaxInt64}
	first, second := s.limiter(o), s.limiter(o)
	first.Pause("paused", math.MaxInt64)
	second.Pause("paused", time.Millisecond) // does not shorten it
	wantClosed(t, second, "paused", moment)

	rule := hostmap.Rule{Interval: math.MaxInt64}
	first.SetRule("paced", rule)
	second.SetRule("paced", rule)
	acquire(t, first, "paced").Release()
	wantClosed(t, second, "paced", moment)
	second.SetRule("paced", hostmap.Rule{})
	acquire(t, second, "paced").Release()
}

func TestTwoRoundTripsAndThenSilence(t *testing.T) {
	o := redislimit.Options{LeaseTTL: 750 * time.Millisecond}
	l, trips := anyServer(t).counted(o)
	acquire(t, l, "a").Release() // loads the scripts
	trips.Store(0)
	acquire(t, l, "a").Release()
	l.Pause("idle", time.Hour)
	wantClosed(t, l, "idle", o.LeaseTTL*2/5) // past the time for a renewal, and short of the first check
	if n := trips.Load(); n != 3 {
		t.Errorf("%d round trips, want 2, and 1 for the pause", n)
	}
}

// waitingLoad counts round trips while 10,000 tasks wait on so many hosts.
func waitingLoad(tb testing.TB, s *server, o redislimit.Options, hosts int, d time.Duration) int64 {
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = strconv.Itoa(i % hosts)
	}
	l, trips := s.counted(o)
	hostmap.Map(context.Background(), s.limiter(o), keys[:1], strings.Clone, func(context.Context, string) (int, error) {
		ctx, cancel := context.WithTimeout(context.Background(), d)
		defer cancel()
		hostmap.Map(ctx, l, keys, strings.Clone, func(context.Context, string) (int, error) {
			tb.Error("a task ran")
			return 0, nil
		})
		return 0, nil
	})
	return trips.Load()
}

func TestLoadDoesNotGrowWithWaiters(t *testing.T) {
	s := anyServer(t)
	for hosts, o := range map[int]redislimit.Options{1: {Name: "host", PerHost: 1}, 10_000: {Name: "fleet", Global: 1}} {
		if n := waitingLoad(t, s, o, hosts, time.Second); n == 0 || n > 80 {
			t.Errorf("%d round trips in a second for waiters on %d hosts", n, hosts)
		}
	}
}

// This pins version 1. A process of any release must read and write just this.
func TestLayoutVersion1(t *testing.T) {
	s, ctx := anyServer(t), t.Context()
	const p = "hostlimit:v1:{a+%7Bb%7D}:"
	o := redislimit.Options{Name: "a {b}", Global: 2, PerHost: 1}
	now := s.admin.Time(ctx).Val()
	l := s.limiter(o)
	l.SetRule("paced", hostmap.Rule{Interval: time.Hour})
	l.SetRule("h", hostmap.Rule{Interval: time.Hour})

	// What another process wrote is obeyed.
	must(t, s.admin.ZAdd(ctx, p+"host:0:full", redis.Z{Score: float64(now.UnixMilli() + 60_000), Member: "other:1"}).Err())
	must(t, s.admin.ZAdd(ctx, p+"host:0:h", redis.Z{Score: float64(now.UnixMilli() - 1), Member: "dead:1"}).Err())
	must(t, s.admin.Set(ctx, p+"pause:paused", "1", time.Minute).Err())
	must(t, s.admin.Set(ctx, p+"pace:0:paced", now.UnixMicro(), time.Minute).Err())
	claim := fmt.Sprint(now.UnixMilli()-1000, " ", now.UnixMilli()+60_000)
	must(t, s.admin.HSet(ctx, p+"hostline:0:claimed", "other", claim).Err())
	for _, key := range []string{"full", "paused", "paced", "claimed"} {
		wantClosed(t, l, key, moment)
	}
	defer acquire(t, l, "h").Release()
	must(t, s.admin.HSet(ctx, p+"fleetline:0", "other", claim).Err())
	wantClosed(t, l, "any", moment)

	// And it can read what this one wrote.
	l.Pause("x", time.Minute)
	lease := s.admin.ZRangeWithScores(ctx, p+"fleet:0", 0, -1).Val()[0]
	process, _, _ := strings.Cut(lease.Member.(string), ":")
	var joined, claimed int64
	_, err := fmt.Sscan(s.admin.HGet(ctx, p+"fleetline:0", process).Val(), &joined, &claimed)
	must(t, err)
	started, err := s.admin.Get(ctx, p+"pace:0:h").Int64()
	must(t, err)
	for what, at := range map[string]time.Time{
		"lease":  time.UnixMilli(int64(lease.Score)).Add(-15 * time.Second),
		"joined": time.UnixMilli(joined), "claim": time.UnixMilli(claimed), "start": time.UnixMicro(started),
		"pause": time.Now().Add(s.admin.PTTL(ctx, p+"pause:x").Val() - time.Minute),
	} {
		if at.Sub(now).Abs() > 10*time.Second {
			t.Errorf("%s at %v, want about %v", what, at, now)
		}
	}
	if got := s.admin.ZRangeWithScores(ctx, p+"host:0:h", 0, -1).Val(); !slices.Equal(got, []redis.Z{lease}) {
		t.Errorf("the host's leases are %v, want %v", got, lease)
	}
}

func TestLayoutOfGroups(t *testing.T) {
	s, ctx := anyServer(t), t.Context()
	now := s.admin.Time(ctx).Val()
	l := s.member(grouped(hostmap.Rule{Limit: 1, Interval: time.Hour}))

	must(t, s.admin.ZAdd(ctx, prefix+"group:0:full", redis.Z{Score: float64(now.UnixMilli() + 60_000), Member: "other:1"}).Err())
	must(t, s.admin.Set(ctx, prefix+"grouppause:paused", "1", time.Minute).Err())
	must(t, s.admin.Set(ctx, prefix+"grouppace:0:paced", now.UnixMicro(), time.Minute).Err())
	must(t, s.admin.HSet(ctx, prefix+"groupline:0:claimed", "other", fmt.Sprint(now.UnixMilli()-1000, " ", now.UnixMilli()+60_000)).Err())
	for _, group := range []string{"full", "paused", "paced", "claimed"} {
		wantClosed(t, l, group+"/a", moment)
	}

	defer acquire(t, l, "g/a").Release()
	l.ResumeGroup("paused")
	got, want := s.admin.ZRangeWithScores(ctx, prefix+"group:0:g", 0, -1).Val(), s.admin.ZRangeWithScores(ctx, prefix+"host:0:g/a", 0, -1).Val()
	if len(got) != 1 || !slices.Equal(got, want) {
		t.Errorf("the group's leases are %v, and its key's %v", got, want)
	}
	if resumed := s.admin.ZRange(ctx, prefix+"resumed", 0, -1).Val(); !slices.Equal(resumed, []string{"\x00paused"}) {
		t.Errorf("resumed holds %q", resumed)
	}
}

// useEveryKey leaves keys of each kind, some of them orphans, and sees them go.
func useEveryKey(t *testing.T, s *server, connect func() redis.UniversalClient, name, key string) {
	o := redislimit.Options{Name: name, Global: 2, PerHost: 1, LeaseTTL: 900 * time.Millisecond}
	doomed := connect()
	member := func(c redis.UniversalClient) *hostmap.Limiter {
		return testkit.Limiter(t, hostmap.Config{
			Coordinator: redislimit.New(c, o), GroupRule: hostmap.Rule{Limit: 1, Interval: time.Second},
			Group: func(k string) string { return strings.TrimSuffix(k, "sibling") },
		})
	}
	l, other := member(doomed), member(connect())
	l.SetRule(key, hostmap.Rule{Interval: time.Second})
	l.PauseGroup(key+"paused", time.Second)
	l.Pause(key+"paused", time.Second)
	defer acquire(t, l, key).Release()
	wantClosed(t, other, key, o.LeaseTTL+moment)
	wantClosed(t, other, key+"sibling", moment)
	defer acquire(t, l, key+"2").Release()
	wantClosed(t, other, key+"3", moment)
	must(t, doomed.Close())
	testkit.Await(t, "no key is left", func() bool { return len(s.keys()) == 0 })
}

func TestNoKeyIsLeft(t *testing.T) {
	s := anyServer(t)
	useEveryKey(t, s, func() redis.UniversalClient { return s.client() }, "", "a")
}

func TestCluster(t *testing.T) {
	s := realServer(t, "--cluster-enabled", "yes", "--cluster-port", freePort(t), "--cluster-announce-ip", "127.0.0.1")
	must(t, s.admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	testkit.Await(t, "the cluster is up", func() bool {
		return strings.Contains(s.admin.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
	connect := func() redis.UniversalClient {
		c := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.addr}})
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	everyByte := []byte("{tag}")
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	useEveryKey(t, s, connect, "}{", string(everyByte))
	acquire(t, limiterOn(t, connect(), redislimit.Options{}), "").Release()
}

func TestNilClientIsNamed(t *testing.T) {
	if got := testkit.Panic(func() { redislimit.New(nil, redislimit.Options{}) }); got != "redislimit: the client is nil" {
		t.Errorf("panic = %v", got)
	}
}
