package redislimit_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestProcessThatGivesWayGivesUpItsPlace(t *testing.T) {
	for line, o := range map[string]redislimit.Options{"hostline:0:a": {PerHost: 2}, "fleetline:0": {Global: 2}} {
		s := anyServer(t)
		first, second := s.limiter(o), s.limiter(o)
		freed, kept := acquire(t, first, "a"), acquire(t, first, "a")
		var wg sync.WaitGroup
		for i, l := range []*hostmap.Limiter{first, second} {
			wg.Go(func() { acquire(t, l, "a").Release() })
			testkit.Await(t, "it stands in line", func() bool { return s.admin.HLen(t.Context(), prefix+line).Val() > int64(i) })
			wantClosed(t, l, "a", moment) // for its patience
		}
		freed.Release()
		wg.Wait()
		kept.Release()
	}
}

func TestResentCallFindsItsLeaseBehindAPause(t *testing.T) {
	s, resend := anyServer(t), new(atomic.Bool)
	c := s.client()
	c.AddHook(hook(func(run func() error) error {
		if resend.CompareAndSwap(true, false) {
			must(t, run())
			must(t, s.admin.Set(t.Context(), prefix+"pause:a", "1", moment).Err())
		}
		return run()
	}))
	l := limiterOn(t, c, redislimit.Options{PerHost: 1, LeaseTTL: time.Hour})
	acquire(t, l, "a").Release() // loads the script
	resend.Store(true)
	acquire(t, l, "a").Release()
	s.awaitLeases(0)
}

func TestLongNameIsRefusedAtOnce(t *testing.T) {
	s, longest := anyServer(t), strings.Repeat("k", 4<<10)
	l := s.member(hostmap.Config{Group: func(key string) string {
		return map[string]string{"in the longest group": longest, "in too long a group": longest + "k"}[key]
	}})
	keys := []string{"a", longest + "k", longest, "in too long a group", "in the longest group", "b"}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second) // This is well short of MaxOutage.
	defer cancel()
	for i, r := range hostmap.Map(ctx, l, keys, strings.Clone, func(context.Context, string) (int, error) { return 0, nil }) {
		if tooLong := i == 1 || i == 3; tooLong && !refusedFor(r.Err, "4097 bytes") || !tooLong && r.Err != nil {
			t.Errorf("key %d: got %.200v", i, r.Err)
		}
	}
}

func TestResumedPauseIsWatchedNoLonger(t *testing.T) {
	l, trips := anyServer(t).counted(redislimit.Options{})
	l.Pause("a", time.Hour)
	l.Resume("a")
	trips.Store(0)
	time.Sleep(1500 * time.Millisecond) // two checks would have come
	if trips.Load() != 0 {
		t.Errorf("%d round trips", trips.Load())
	}
}

func TestProcessThatHasGivenWayStillBacksOff(t *testing.T) {
	s, o := anyServer(t), redislimit.Options{PerHost: 4}
	l, trips := s.counted(o)
	for range 3 {
		defer acquire(t, l, "a").Release()
	}
	now := s.admin.Time(t.Context()).Val().UnixMilli()
	must(t, s.admin.HSet(t.Context(), prefix+"hostline:0:a", "other", fmt.Sprint(now, " ", now+60_000)).Err())
	if wantClosed(t, l, "a", time.Second); trips.Load() > 60 {
		t.Errorf("%d round trips in a second", trips.Load())
	}
}
