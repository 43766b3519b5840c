package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// grouped puts the key "g/a" in the group "g", and one with no slash in none.
func grouped(r hostmap.Rule) hostmap.Config {
	return hostmap.Config{GroupRule: r, Group: func(key string) string { return key[:max(strings.Index(key, "/"), 0)] }}
}

func TestGroupsCapHoldsForTheFleet(t *testing.T) {
	s, c := anyServer(t), grouped(hostmap.Rule{Limit: 3})
	var peaks testkit.Peaks
	var wg sync.WaitGroup
	full := make(chan struct{})
	for range 3 {
		l, keys := s.member(c), slices.Repeat([]string{"g/a", "g/b", "g/c", "g/d"}, 10)
		wg.Go(func() {
			for _, r := range hostmap.Map(t.Context(), l, keys, strings.Clone, func(context.Context, string) (int, error) {
				defer peaks.Enter("g")()
				<-full
				time.Sleep(time.Millisecond)
				return 0, nil
			}) {
				if r.Err != nil {
					t.Error(r.Err)
				}
			}
		})
	}
	testkit.Await(t, "the group is full", func() bool { n, _ := peaks.Count(); return n >= 3 })
	close(full)
	wg.Wait()
	peaks.Want(t, 3, 3)
}

func TestGroupsBucketHoldsForTheFleet(t *testing.T) {
	s, c := anyServer(t), grouped(hostmap.Rule{Interval: time.Hour, Burst: 2})
	if !admitsAtCost(s.member(c), "g/a", 9, 20*time.Second) { // the group is charged one
		t.Fatal("a full bucket did not admit")
	}
	acquire(t, s.member(c), "g/b").Release()
	l := s.member(c)
	wantClosed(t, l, "g/c", moment)
	acquire(t, l, "g").Release()
	acquire(t, l, "other/c").Release()

	c, start := grouped(hostmap.Rule{Interval: moment}), time.Now()
	for _, key := range []string{"paced/a", "paced/b", "paced/c"} {
		acquire(t, s.member(c), key).Release()
	}
	if took := time.Since(start); took < 2*moment {
		t.Errorf("three starts in %v", took)
	}
}

func TestGroupsPauseAndResumeHoldForTheFleet(t *testing.T) {
	for name, pause := range map[string]func(*hostmap.Limiter){
		"PauseGroup": func(l *hostmap.Limiter) { l.PauseGroup("g", time.Hour) },
		"WholeGroup": func(l *hostmap.Limiter) {
			slot := acquire(t, l, "g/a")
			slot.Report(hostmap.Feedback{Pause: time.Hour, WholeGroup: true})
			slot.Release()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := anyServer(t), grouped(hostmap.Rule{})
			pauser, resumer := s.member(c), s.member(c)
			// This one would ask again by itself only after LeaseTTL.
			c.Coordinator = redislimit.New(s.client(), redislimit.Options{LeaseTTL: time.Hour})
			parked := testkit.Limiter(t, c)
			pause(pauser)
			pauser.Pause("g/paused", time.Hour)
			wantClosed(t, parked, "g/b", moment)
			acquire(t, parked, "g").Release() // a key that is spelled like the group
			resumer.Resume("g")
			wantClosed(t, resumer, "g/c", moment)

			resumer.ResumeGroup("g")
			for _, l := range []*hostmap.Limiter{resumer, parked, pauser} {
				acquire(t, l, "g/a").Release()
			}
			wantClosed(t, parked, "g/paused", moment)
		})
	}
}

func TestKeyAndGroupAreTakenTogether(t *testing.T) {
	s := anyServer(t)
	c := redislimit.New(s.client(), redislimit.Options{Global: 2, PerHost: 1})
	try := func(key, group string) hostmap.LeaseReply {
		return tryLease(c, hostmap.LeaseRequest{
			Key: key, Interval: time.Hour, Burst: 9,
			Group: group, GroupRule: hostmap.Rule{Limit: 1, Interval: time.Hour, Burst: 9},
		})
	}
	taken := func() []string {
		keys := slices.DeleteFunc(s.keys(), func(key string) bool { return strings.Contains(key, "line:") })
		slices.Sort(keys)
		return append(keys, fmt.Sprint(s.leases()))
	}
	wantNothingTaken := func(key, group string, groupFull, fleetFull bool) {
		t.Helper()
		before, r := taken(), try(key, group)
		if r.Release != nil || r.GroupFull != groupFull || r.FleetFull != fleetFull || !slices.Equal(taken(), before) {
			t.Errorf("%s in %s: %+v, and %v became %v", key, group, r, before, taken())
		}
	}
	defer try("a", "g").Release()
	wantNothingTaken("b", "g", true, false)
	wantNothingTaken("a", "h", false, false)
	defer try("c", "i").Release()
	wantNothingTaken("d", "j", false, true)
}

func TestFullGroupHoldsUpNoOtherKey(t *testing.T) {
	s, c, o := anyServer(t), grouped(hostmap.Rule{Limit: 1}), redislimit.Options{Global: 2}
	client, trips := s.client(), new(atomic.Int64)
	client.AddHook(hook(func(run func() error) error { defer trips.Add(1); return run() }))
	c.Coordinator = redislimit.New(s.client(), o)
	holder := testkit.Limiter(t, c)
	c.Coordinator = redislimit.New(client, o)
	crowded := testkit.Limiter(t, c)
	defer acquire(t, holder, "g/held").Release()

	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	for i := range 2000 {
		wg.Go(func() {
			slot, err := crowded.Acquire(ctx, fmt.Sprint("g/", i))
			slot.Release()
			if !errors.Is(err, context.Canceled) {
				t.Errorf("a waiter in the full group got %v", err)
			}
		})
	}
	testkit.AwaitSlots(t, crowded, 0, 2000)
	before := trips.Load()
	acquire(t, crowded, "other/a").Release()
	if n := trips.Load() - before; n > 20 {
		t.Errorf("another group's key took %d round trips", n)
	}
	wantClosed(t, crowded, "g/late", moment) // past the patience of its line
	acquire(t, holder, "free").Release()
}

func TestBusyGroupStarvesNoProcess(t *testing.T) {
	s, c := anyServer(t), grouped(hostmap.Rule{Limit: 1})
	busy := s.member(c)
	ctx, cancel := context.WithCancel(t.Context())
	var started atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	for i := range 8 {
		wg.Go(func() {
			for ctx.Err() == nil {
				slot, _ := busy.Acquire(ctx, fmt.Sprint("g/", i))
				started.Add(1)
				time.Sleep(20 * time.Millisecond)
				slot.Release()
			}
		})
	}
	testkit.Await(t, "the backlog is under way", func() bool { return started.Load() > 3 })
	before := started.Load()
	acquire(t, s.member(c), "g/0").Release()
	if n := started.Load() - before; n > 25 {
		t.Errorf("overtaken %d times", n)
	}
}

func TestResentCallCountsOnceInItsGroup(t *testing.T) {
	s, c := anyServer(t), grouped(hostmap.Rule{Limit: 2, Interval: time.Hour, Burst: 3})
	client := s.client()
	client.AddHook(hook(func(run func() error) error {
		err := run()
		if err != nil {
			return err
		}
		return run()
	}))
	c.Coordinator = redislimit.New(client, redislimit.Options{})
	l := testkit.Limiter(t, c)
	first, second := acquire(t, l, "g/a"), acquire(t, l, "g/b")
	wantClosed(t, s.member(c), "g/c", moment)
	first.Release()
	second.Release()
	if n := s.admin.ZCard(t.Context(), prefix+"group:0:g").Val(); n != 0 {
		t.Errorf("%d leases are left in the group", n)
	}
	acquire(t, s.member(c), "g/c").Release() // the third token
}

func TestLostGroupLeaseIsWrittenAgain(t *testing.T) {
	s, c := anyServer(t), grouped(hostmap.Rule{Limit: 1})
	c.Coordinator = redislimit.New(s.client(), redislimit.Options{LeaseTTL: time.Second})
	defer acquire(t, testkit.Limiter(t, c), "g/a").Release()
	must(t, s.admin.FlushAll(t.Context()).Err())
	s.awaitLeases(1)
	wantClosed(t, s.member(c), "g/b", moment)
}

func TestGroupsBrokenKeyRefusesOnlyItsOwn(t *testing.T) {
	s := realServer(t)
	must(t, s.admin.Set(t.Context(), prefix+"group:1:g", "text", 0).Err())
	keys := []string{"g/a", "g/b", "other/a"}
	l := s.member(grouped(hostmap.Rule{Limit: 9}))
	for i, r := range hostmap.Map(t.Context(), l, keys, strings.Clone, func(context.Context, string) (int, error) { return 0, nil }) {
		if strings.Contains(fmt.Sprint(r.Err), "WRONGTYPE") != (i < 2) {
			t.Errorf("%s: %v", keys[i], r.Err)
		}
	}
}
