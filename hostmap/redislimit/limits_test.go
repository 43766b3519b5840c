package redislimit_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// A faultLog is what OnError has been told.
type faultLog struct {
	mu   sync.Mutex
	errs []error
}

func (f *faultLog) add(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.errs = append(f.errs, err)
}

func (f *faultLog) all() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.errs)
}

// awaitLast waits until the last error has this text. No text means nil.
func (f *faultLog) awaitLast(tb testing.TB, text string) {
	tb.Helper()
	testkit.Await(tb, "OnError is told "+strconv.Quote(text), func() bool {
		errs := f.all()
		if len(errs) == 0 {
			return false
		}
		last := errs[len(errs)-1]
		return last == nil && text == "" || last != nil && text != "" && strings.Contains(last.Error(), text)
	})
}

func refusedFor(err error, cause string) bool {
	return errors.Is(err, hostmap.ErrNotAdmitted) && strings.Contains(err.Error(), cause)
}

func (s *server) fillMemory() (free func()) {
	s.do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", 1)
	return func() { s.do("CONFIG", "SET", "maxmemory", 0) }
}

func TestCapsHoldAtMaxMemory(t *testing.T) {
	t.Parallel()
	s, o := realServer(t), redislimit.Options{PerHost: 1, LeaseTTL: 2 * time.Second, MaxOutage: 2 * time.Second}
	holder, other := s.limiter(o), s.limiter(o)
	kept, freed := acquire(t, holder, "kept"), acquire(t, holder, "freed")
	// A set that lives on is swept before a take, and that first write is allowed.
	defer acquire(t, s.limiter(lasting), "bystander").Release()
	free := s.fillMemory()
	freed.Release()
	s.awaitLeases(2)
	for range 2 { // well past the lease's first expiry
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		slot, err := other.Acquire(ctx, "kept")
		cancel()
		slot.Release()
		if !refusedFor(err, "OOM") {
			t.Errorf("a second process got %v", err)
		}
	}
	if !s.hasLeaseOn("kept") {
		t.Error("the running lease has expired")
	}
	free()
	acquire(t, other, "freed").Release()
	wantClosed(t, other, "kept", moment)
	kept.Release()
	acquire(t, other, "kept").Release()
}

func TestEachWaiterIsRefusedAtMaxMemory(t *testing.T) {
	t.Parallel()
	s, o := realServer(t), redislimit.Options{LeaseTTL: time.Second, MaxOutage: time.Second}
	s.limiter(lasting).Pause("paused", time.Minute)
	s.fillMemory()
	l := testkit.Limiter(t, hostmap.Config{Coordinator: redislimit.New(s.client(), o)})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for _, key := range []string{"paused", "a", "a", "b", "paused"} {
		wg.Go(func() {
			start := time.Now()
			slot, err := l.Acquire(ctx, key)
			slot.Release()
			if !refusedFor(err, "OOM") || time.Since(start) < o.MaxOutage {
				t.Errorf("%s: got %v after %v", key, err, time.Since(start))
			}
			wantSoon(t, key+" refused", time.Since(start), o.MaxOutage)
		})
		time.Sleep(100 * time.Millisecond) // each has a clock of its own
	}
	wg.Wait()
}

func TestOneKeysErrorRefusesOnlyItsWaiters(t *testing.T) {
	s := realServer(t)
	for _, kind := range []string{"host", "hostline", "pace"} {
		s.do("RPUSH", prefix+kind+":1:bad "+kind, "x")
	}
	causes := map[string]string{
		"bad host": "WRONGTYPE", "bad hostline": "WRONGTYPE", "bad pace": "WRONGTYPE",
		strings.Repeat("k", 2<<20): "has 2097152 bytes",
	}
	var keys []string
	for i := range 1000 {
		keys = append(keys, strconv.Itoa(i%100))
	}
	keys[500] = strings.Repeat("k", 4<<10) // This is the longest that is allowed.
	for key := range causes {
		keys = slices.Insert(keys, 3, key)
		keys = append(keys, key)
	}
	for _, failOpen := range []bool{false, true} {
		t.Run("FailOpen="+strconv.FormatBool(failOpen), func(t *testing.T) {
			var faults faultLog
			c := redislimit.New(s.client(), redislimit.Options{LeaseTTL: time.Hour, FailOpen: failOpen, OnError: faults.add})
			l := testkit.Limiter(t, hostmap.Config{Interval: time.Microsecond, Coordinator: c})
			l.SetRule("bad pace", hostmap.Rule{Interval: time.Millisecond})
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			results := hostmap.Map(ctx, l, keys, func(key string) string { return key },
				func(context.Context, string) (int, error) { return 0, nil })
			for i, r := range results {
				cause, bad := causes[keys[i]]
				if bad && !refusedFor(r.Err, cause) || !bad && r.Err != nil {
					t.Fatalf("%.20s: got %.200v", keys[i], r.Err)
				}
			}
			if errs := faults.all(); len(errs) > 0 {
				t.Errorf("OnError was told %v", errs)
			}
		})
	}
}

func TestOwnLoadIsNoOutage(t *testing.T) {
	t.Parallel()
	const n = 500
	s, faults := realServer(t), new(faultLog)
	o := redislimit.Options{Global: 2 * n, PerHost: 1, LeaseTTL: time.Hour, FailOpen: true, OnError: faults.add}
	defer acquire(t, s.limiter(o), "taken").Release()

	// The hook holds one of two places during its delay, as a slow link would
	// hold a connection of a small pool.
	c, pool, trips := s.client(), make(chan struct{}, 2), new(atomic.Int64)
	c.AddHook(hook(func(run func() error) error {
		pool <- struct{}{}
		defer func() { <-pool }()
		trips.Add(1)
		time.Sleep(50 * time.Millisecond)
		return run()
	}))
	l := testkit.Limiter(t, hostmap.Config{Global: 2 * n, Coordinator: redislimit.New(c, o)})
	var wg sync.WaitGroup
	slots := make([]hostmap.Slot, n)
	for i := range slots {
		wg.Go(func() { slots[i] = acquire(t, l, strconv.Itoa(i)) })
	}
	wg.Wait()

	trips.Store(0)
	start := time.Now()
	for _, slot := range slots {
		wg.Go(slot.Release)
	}
	wg.Go(func() { wantClosed(t, l, "taken", 1500*time.Millisecond) }) // longer than a call may take
	s.awaitLeases(1)
	t.Logf("%d releases took %v and %d trips", n, time.Since(start).Round(time.Millisecond), trips.Load())
	wg.Wait()
	if errs := faults.all(); len(errs) > 0 {
		t.Errorf("OnError was told %v", errs)
	}
}

// aclLine is the one in docs/fleet.md. A cluster client also needs aclForCluster.
const (
	aclLine = "~hostlimit:* +eval +evalsha +time +get +set +del +pttl +pexpire +hgetall +hset +hdel " +
		"+zadd +zrem +zcard +zscore +zrange +zrangebyscore +zremrangebyscore"
	aclForCluster = "+cluster|shards"
)

// allow gives the user "fleet" these rights and no others.
func (s *server) allow(rights string) {
	args := []any{"ACL", "SETUSER", "fleet", "reset", "on", ">secret"}
	for right := range strings.FieldsSeq(rights) {
		args = append(args, right)
	}
	s.do(args...)
}

func (s *server) user() redis.UniversalClient {
	c := redis.NewClient(&redis.Options{Addr: s.addr, Username: "fleet", Password: "secret"})
	s.tb.Cleanup(func() { _ = c.Close() })
	return c
}

func TestOnErrorIsToldOfEachChange(t *testing.T) {
	t.Parallel()
	s, faults := realServer(t), new(faultLog)
	s.allow(aclLine + " -time")
	l := limiterOn(t, s.user(), redislimit.Options{LeaseTTL: time.Hour, FailOpen: true, OnError: faults.add})
	defer acquire(t, l, "a").Release()
	faults.awaitLast(t, "+time")
	time.Sleep(2 * moment) // several probes, with nothing new to tell

	free := s.fillMemory()
	s.do("ACL", "SETUSER", "fleet", "+time")
	faults.awaitLast(t, "OOM")
	time.Sleep(2 * moment)
	free()
	faults.awaitLast(t, "")
	s.awaitLeases(1)
	if errs := faults.all(); len(errs) != 3 {
		t.Errorf("OnError was told %v", errs)
	}
}

func TestOnErrorNamesTheMissingCommand(t *testing.T) {
	t.Parallel()
	atOnce(t, strings.Fields(aclLine)[1:], func(t *testing.T, right string) {
		s, faults := realServer(t), new(faultLog)
		s.allow(aclLine + " -" + right[1:])
		// A long-gone process stands in this line, and its entry is to be removed.
		s.do("HSET", prefix+"hostline:0:a", "gone", "1 1")
		c := redislimit.New(s.user(), redislimit.Options{PerHost: 1, LeaseTTL: time.Hour, OnError: faults.add})
		l := testkit.Limiter(t, hostmap.Config{Coordinator: c})
		named := regexp.MustCompile(`[+']` + right[1:] + `\b`)
		when(t, "OnError is told", func() bool {
			r := hostmap.LeaseRequest{Key: "a", Interval: time.Millisecond}
			for _, reply := range []hostmap.LeaseReply{tryLease(c, r), tryLease(c, r)} {
				if reply.Refuse != nil {
					t.Errorf("the key was blamed: %v", reply.Refuse)
				}
				if reply.Release != nil {
					reply.Release()
				}
			}
			l.Pause("paused", time.Hour)
			l.Resume("paused")
			return len(faults.all()) > 0
		})
		if err := faults.all()[0]; !named.MatchString(err.Error()) {
			t.Errorf("OnError was told %v", err)
		}
	})
}

// Probes take no lease, so they succeed all along.
func TestRightThatTakesLackIsToldOnce(t *testing.T) {
	t.Parallel()
	s, faults := realServer(t), new(faultLog)
	s.allow(aclLine + " -zcard")
	l := limiterOn(t, s.user(), redislimit.Options{MaxOutage: 500 * time.Millisecond, OnError: faults.add})
	if _, err := l.Acquire(t.Context(), "a"); !refusedFor(err, "+zcard") {
		t.Errorf("got %v", err)
	}
	s.do("ACL", "SETUSER", "fleet", "+zcard")
	acquire(t, l, "a").Release()
	faults.awaitLast(t, "")
	if errs := faults.all(); len(errs) != 2 {
		t.Errorf("OnError was told %v", errs)
	}
}

func TestHostThatTurnsBadFailsNoRenewalOrRelease(t *testing.T) {
	t.Parallel()
	s, faults := realServer(t), new(faultLog)
	l := s.limiter(redislimit.Options{LeaseTTL: 3 * time.Second, OnError: faults.add})
	slot := acquire(t, l, "a")
	s.do("SET", prefix+"host:0:a", "x")
	first := s.admin.ZRangeWithScores(t.Context(), prefix+"fleet:0", 0, 0).Val()[0]
	testkit.Await(t, "the lease is renewed", func() bool {
		return s.admin.ZScore(t.Context(), prefix+"fleet:0", first.Member.(string)).Val() > first.Score
	})
	slot.Release()
	s.awaitLeases(0)
	if errs := faults.all(); len(errs) > 0 {
		t.Errorf("OnError was told %v", errs)
	}
}

func TestACLLine(t *testing.T) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) {
		s := realServer(t)
		s.allow(aclLine)
		useEveryRight(t, s, s.user)
	})
	t.Run("cluster", func(t *testing.T) {
		s := realServer(t, "--cluster-enabled", "yes", "--cluster-port", freePort(t), "--cluster-announce-ip", "127.0.0.1")
		s.do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
		when(t, "the cluster is up", func() bool {
			return strings.Contains(s.admin.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
		connect := func() redis.UniversalClient {
			c := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.addr}, Username: "fleet", Password: "secret"})
			t.Cleanup(func() { _ = c.Close() })
			return c
		}
		s.allow(aclLine + " " + aclForCluster)
		useEveryRight(t, s, connect)

		s.allow(aclLine)
		faults := new(faultLog)
		acquire(t, limiterOn(t, connect(), redislimit.Options{FailOpen: true, OnError: faults.add}), "a").Release()
		faults.awaitLast(t, aclForCluster[1:])
	})
}

// useEveryRight shows that aclLine is enough for every feature, and that each of
// its commands is used.
func useEveryRight(t *testing.T, s *server, connect func() redis.UniversalClient) {
	faults := new(faultLog)
	o := redislimit.Options{PerHost: 2, LeaseTTL: time.Hour, OnError: faults.add}
	l, other := limiterOn(t, connect(), o), limiterOn(t, connect(), o)
	first, second := acquire(t, l, "a"), acquire(t, l, "a")
	wantClosed(t, other, "a", moment)
	first.Release()
	acquire(t, other, "a").Release()
	second.Release()

	for _, each := range []*hostmap.Limiter{l, other} {
		each.SetRule("paced", hostmap.Rule{Interval: time.Hour})
	}
	acquire(t, l, "paced").Release()
	wantClosed(t, other, "paced", moment)

	l.Pause("paused", time.Hour)
	wantClosed(t, other, "paused", moment)
	other.Resume("paused")
	acquire(t, l, "paused").Release()

	for _, right := range strings.Fields(aclLine)[1:] {
		testkit.Await(t, right+" is used", func() bool { return s.reports("commandstats", "cmdstat_"+right[1:]+":") })
	}
	if errs := faults.all(); len(errs) > 0 {
		t.Errorf("OnError was told %v", errs)
	}
	denials, err := s.admin.ACLLog(t.Context(), 100).Result()
	must(t, err)
	for _, denied := range denials {
		if denied.Context == "lua" {
			t.Errorf("the script was denied %s", denied.Object)
		} else {
			t.Logf("the client does without %s", denied.Object)
		}
	}
}
