package hostmap_test

import (
	"context"
	"errors"
	"flag"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

var learnedHosts = flag.Int("learned.hosts", 30_000, "how many hosts TestLearnedHostsAreForgotten learns about")

var noAnswer = hostmap.Feedback{Outcome: hostmap.Unreachable}

// bringDown has host "a" fail three times.
func (s *stage) bringDown() {
	for range 3 {
		equal(s.T, "down before the third failure", s.l.Hosts()["a"].Down, false)
		answer(s.T, s.l, "a", noAnswer)
		synctest.Wait()
	}
	equal(s.T, "down", s.l.Hosts()["a"].Down, true)
}

func (s *stage) wantHostDown(items ...string) {
	s.Helper()
	for _, item := range items {
		err := s.errorOf(item)
		if !errors.Is(err, hostmap.ErrHostDown) || !errors.Is(err, hostmap.ErrNotAdmitted) || !strings.Contains(err.Error(), "the host was down") {
			s.Errorf("%s: error %v", item, err)
		}
	}
}

// aloneAndInFleet runs a script with and without a Coordinator.
func aloneAndInFleet(t *testing.T, c hostmap.Config, script func(*stage)) {
	t.Run("alone", func(t *testing.T) { onStage(t, c, script) })
	t.Run("fleet", func(t *testing.T) { inFleet(t, c, func(s *stage, _ *fleet) { script(s) }) })
}

func TestGapsGrowWithTheOutage(t *testing.T) {
	aloneAndInFleet(t, hostmap.Config{GiveUpAfter: time.Hour}, func(s *stage) {
		s.bringDown()
		try := func(ctx context.Context, _ string) (int, error) {
			slot, err := s.l.Acquire(ctx, "a")
			slot.Report(noAnswer)
			slot.Release()
			return 0, err
		}
		var gaps []time.Duration
		for range 36 {
			last := time.Now()
			if s.tasks {
				equal(s.T, "error", hostmap.Map(s.Context(), s.l, []string{"a"}, host, try)[0].Err, nil)
			} else {
				answer(s.T, s.l, "a", noAnswer)
			}
			gaps = append(gaps, time.Since(last))
		}
		for i, want := range map[int]time.Duration{0: 1, 1: 2, 2: 4, 3: 8, 4: 10, 12: 10, 34: 60, 35: 60} {
			equal(s.T, "gap "+strconv.Itoa(i), gaps[i], want*time.Second)
		}
		equal(s.T, "gap after 105 s", gaps[13], 10500*time.Millisecond)
	})
}

func TestOneTryAtATime(t *testing.T) {
	aloneAndInFleet(t, hostmap.Config{Global: 2, GiveUpAfter: time.Hour}, func(s *stage) {
		s.bringDown()
		s.arrive("a1", "a2", "a3", "b1", "b2")
		s.want("b1", "b2") // the waiters hold nothing
		s.finish("b1", "b2")
		time.Sleep(time.Minute)
		s.want("a2") // not the next in line
		s.wantStart("a2", time.Second)
		s.finish("a2")          // it told nothing, so the try passes on
		time.Sleep(time.Second) // the gap after a try that told nothing
		s.want("a1")
	})
}

func TestAnyAnswerEndsAStreak(t *testing.T) {
	for _, outcome := range []hostmap.Outcome{hostmap.Served, hostmap.Overloaded} {
		aloneAndInFleet(t, hostmap.Config{GiveUpAfter: time.Hour}, func(s *stage) {
			early := acquire(s.T, s.l, "a")
			defer early.Release()
			s.bringDown()
			s.arrive("a1", "a2", "a3")
			s.want()
			early.Report(hostmap.Feedback{Outcome: outcome})
			s.want("a1", "a2", "a3")
			equal(s.T, "down", s.l.Hosts()["a"].Down, false)
		})
	}
}

func TestHostDownRefusesWaitersAndNewcomers(t *testing.T) {
	aloneAndInFleet(t, hostmap.Config{GiveUpAfter: 10 * time.Second}, func(s *stage) {
		s.bringDown()
		time.Sleep(9 * time.Second)
		answer(s.T, s.l, "a", noAnswer)
		s.arrive("a1", "a2", "a3")
		time.Sleep(time.Second - 1)
		equal(s.T, "error before GiveUpAfter", s.errorOf("a2"), nil)
		time.Sleep(time.Nanosecond)
		s.wantHostDown("a1", "a2", "a3")
		s.arrive("a4", "b1")
		s.wantHostDown("a4")
		s.want("b1")
	})
}

func TestQueueWaitsAMinuteAtMostForItsFirstTry(t *testing.T) {
	aloneAndInFleet(t, hostmap.Config{GiveUpAfter: time.Second}, func(s *stage) {
		s.bringDown()
		s.arrive("a1", "a2", "a3", "a4", "a5")
		time.Sleep(time.Minute - 1)
		s.want("a3")
		equal(s.T, "error during the try", s.errorOf("a1"), nil)
		if s.tasks {
			answer(s.T, s.l, "a", noAnswer)
		}
		time.Sleep(time.Nanosecond)
		s.wantHostDown("a1", "a2", "a4", "a5")
	})
}

func TestOneStillTriesAfterGivingUp(t *testing.T) {
	aloneAndInFleet(t, hostmap.Config{GiveUpAfter: time.Millisecond}, func(s *stage) {
		s.bringDown()
		time.Sleep(time.Second - 1)
		s.arrive("a1")
		time.Sleep(time.Nanosecond)
		s.arrive("a2", "a3")
		s.want("a2")
		if s.tasks { // a2 has yet to send a request
			equal(s.T, "error", s.errorOf("a3"), nil)
			answer(s.T, s.l, "a", noAnswer)
			s.finish("a2")
		}
		s.wantHostDown("a1", "a3")
	})
}

func TestHostDownWhileTheFleetIsAsked(t *testing.T) {
	inFleet(t, hostmap.Config{GiveUpAfter: time.Millisecond}, func(s *stage, f *fleet) {
		slots := []hostmap.Slot{acquire(s.T, s.l, "a"), acquire(s.T, s.l, "a"), acquire(s.T, s.l, "a")}
		f.with(func() { f.latency = 100 * time.Millisecond })
		s.arrive("a1")
		for _, slot := range slots {
			slot.Report(noAnswer)
		}
		for _, slot := range slots {
			slot.Release()
		}
		time.Sleep(time.Minute)
		s.wantHostDown("a1")
		f.with(func() { equal(s.T, "pauses that reached the fleet", len(f.paused), 0) })
	})
}

func TestResumeEndsAStreak(t *testing.T) {
	aloneAndInFleet(t, hostmap.Config{GiveUpAfter: time.Hour}, func(s *stage) {
		s.bringDown()
		s.arrive("a1", "a2")
		s.l.Resume("a")
		s.want("a1", "a2")
		s.bringDown() // it takes three new failures
	})
}

func TestStreakIsForgotten(t *testing.T) {
	for kept, rule := range []hostmap.Rule{{}, {Limit: 2}} {
		onStage(t, hostmap.Config{GiveUpAfter: time.Minute}, func(s *stage) {
			s.l.SetRule("a", rule)
			s.bringDown()
			time.Sleep(5*time.Minute - 1)
			equal(s.T, "down", s.l.Hosts()["a"].Down, true)
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			equal(s.T, "down", s.l.Hosts()["a"].Down, false)
			equal(s.T, "hosts", len(s.l.Hosts()), kept)
			s.arrive("a1", "a2")
			s.want("a1", "a2")
		})
	}
}

func TestLearnedHostsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{MaxPerHost: 64, GiveUpAfter: time.Minute, Order: hostmap.FinishSoonest})
		before := testkit.LiveHeap()
		for i := range *learnedHosts {
			key := "host" + strconv.Itoa(i) + ".example"
			first, second := acquire(t, l, key), acquire(t, l, key)
			first.Report(hostmap.Feedback{Outcome: hostmap.Overloaded})
			second.Report(noAnswer)
			first.Release()
			second.Release()
		}
		equal(t, "hosts known", len(l.Hosts()), *learnedHosts)
		peak := testkit.LiveHeap() - before

		time.Sleep(5 * time.Minute)
		synctest.Wait()
		kept := testkit.LiveHeap() - before // before any call, which could tidy up
		t.Logf("%d hosts took %d bytes each, and %d kB in all once idle", *learnedHosts, peak/int64(*learnedHosts), kept/1000)
		// The smaller bound lets the default count show a leak of a few bytes a host.
		if kept > min(1e6, 200_000+int64(*learnedHosts)) {
			t.Error("memory was not given back")
		}
		equal(t, "hosts known", len(l.Hosts()), 0)
	})
}

func TestFirstInLineTriesUnderACapOfOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{PerHost: 1, GiveUpAfter: time.Hour})
		next := 0
		hostmap.Map(t.Context(), l, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, func(int) string { return "a" }, func(ctx context.Context, i int) (int, error) {
			equal(t, "the next event", i, next)
			next++
			slot, err := l.Acquire(ctx, "a")
			slot.Report(hostmap.Feedback{Outcome: hostmap.Unreachable})
			slot.Release()
			return 0, err
		})
	})
}
