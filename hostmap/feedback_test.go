package hostmap_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// answer is one request that gets the feedback.
func answer(t *testing.T, l *hostmap.Limiter, key string, f hostmap.Feedback) {
	slot := acquire(t, l, key)
	slot.Report(f)
	slot.Release()
}

var shutting = map[string]hostmap.Feedback{"paused": {Pause: time.Hour}, "out of quota": {Reset: time.Hour}}

func TestFeedbackShutsAHostUntilItsTimeOrResume(t *testing.T) {
	for trouble, f := range shutting {
		onStage(t, hostmap.Config{}, func(s *stage) {
			answer(s.T, s.l, "a", f)
			answer(s.T, s.l, "b", f)
			ctx, cancel := context.WithTimeout(s.Context(), time.Second)
			defer cancel()
			s.arriveWith(ctx, "a0")
			s.arrive("a1", "b1", "c1")
			time.Sleep(time.Minute)
			if err := fmt.Sprint(s.errorOf("a0")); !strings.HasSuffix(err, "(the host was "+trouble+")") {
				s.Errorf("the refusal is %q", err)
			}
			s.l.Resume("b")
			s.want("b1", "c1")
			time.Sleep(2 * time.Hour)
			s.wantStart("a1", time.Hour)
		})
	}
}

func TestOnlyASlotsFirstReportCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, pause := testkit.Limiter(t, hostmap.Config{}), hostmap.Feedback{Pause: time.Hour}
		stale := acquire(t, l, "a")
		stale.Release()
		slot := acquire(t, l, "a") // reuses the stale one's state
		stale.Report(pause)
		slot.Report(hostmap.Feedback{Outcome: hostmap.Served})
		slot.Report(pause)
		slot.Release()
		hostmap.Slot{}.Report(pause)
		equal(t, "hosts", len(l.Hosts()), 0)

		slot = acquire(t, l, "a")
		stale.Report(pause)
		slot.Report(hostmap.Feedback{Pause: time.Second})
		slot.Release()
		equal(t, "the pause", time.Until(l.Hosts()["a"].PausedUntil), time.Second)
	})
}

func TestQuotaCountsTheUnanswered(t *testing.T) {
	play(t, hostmap.Config{PerHost: 9}, false, func(s *stage) {
		first, second := acquire(s.T, s.l, "a"), acquire(s.T, s.l, "a")
		second.Report(hostmap.Feedback{Remaining: 3, Reset: time.Minute})
		s.arrive("a1", "a2", "a3", "a4")
		s.want("a1", "a2")
		first.Report(hostmap.Feedback{Remaining: 4, Reset: time.Minute}) // overtaken by the second
		s.want("a1", "a2", "a3")
		first.Release()
		second.Release()
		s.finish("a1", "a2", "a3") // with no word, so each counts as spent
		s.want()
		time.Sleep(time.Hour)
		s.wantStart("a4", time.Minute)
	})
}

func TestQuotaOfANewWindowOutlastsTheOld(t *testing.T) {
	onStage(t, hostmap.Config{}, func(s *stage) {
		answer(s.T, s.l, "a", hostmap.Feedback{Remaining: 1, Reset: time.Second})
		answer(s.T, s.l, "a", hostmap.Feedback{Remaining: 2, Reset: time.Minute})
		time.Sleep(2 * time.Second)
		s.arrive("a1", "a2", "a3")
		s.want("a1", "a2")
	})
}

func TestTasksThatHaveHadTheirAnswersUseUpNoQuota(t *testing.T) {
	play(t, hostmap.Config{}, true, func(s *stage) {
		s.arrive("a1", "a2")
		answer(s.T, s.l, "a", hostmap.Feedback{Remaining: 1, Reset: time.Minute})
		s.arrive("a3", "a4")
		s.want("a1", "a2", "a3")
	})
}

func TestLapsedQuotasAndBucketsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, before := testkit.Limiter(t, hostmap.Config{Interval: time.Second, Burst: 5}), testkit.LiveHeap()
		for i := range 20_000 {
			answer(t, l, fmt.Sprint(i), hostmap.Feedback{Remaining: i % 2, Reset: time.Duration(i%3) * time.Minute})
		}
		time.Sleep(3 * time.Minute)
		if kept := testkit.LiveHeap() - before; kept > 300_000 {
			t.Errorf("%d bytes are kept", kept)
		}
	})
}

func TestReleasedEventHasTheOutcome(t *testing.T) {
	var seen []string
	l := testkit.Limiter(t, hostmap.Config{Observe: func(_ context.Context, e hostmap.Event) { seen = append(seen, e.Outcome.String()) }})
	for _, o := range []hostmap.Outcome{hostmap.Served, hostmap.Overloaded, hostmap.Unreachable, 9} {
		answer(t, l, "a", hostmap.Feedback{Outcome: o})
	}
	acquire(t, l, "a").Release()
	equal(t, "outcomes", strings.ReplaceAll(strings.Join(seen, ","), "no outcome", ""), ",served,,overloaded,,unreachable,,Outcome(9),,")
}

var guess = hostmap.Feedback{Outcome: hostmap.Overloaded, Pause: time.Second, BackOff: true}

func TestBackOffDoublesUntilServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{})
		pause := func() time.Duration { return time.Until(l.Hosts()["a"].PausedUntil) }
		inFlight := acquire(t, l, "a")
		answer(t, l, "a", guess)
		inFlight.Report(guess)
		inFlight.Release()
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			equal(t, "the pause", pause(), seconds*time.Second)
			answer(t, l, "a", guess)
		}
		answer(t, l, "a", hostmap.Feedback{Outcome: hostmap.Served})
		answer(t, l, "a", guess)
		equal(t, "the pause after a success", pause(), time.Second)
	})
}

func TestOneRequestTriesAfterAGuess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := testkit.Limiter(t, hostmap.Config{}), time.Now()
		answer(t, l, "a", guess)
		defer acquire(t, l, "a").Release() // which never tells
		answer(t, l, "a", hostmap.Feedback{Outcome: hostmap.Served})
		defer acquire(t, l, "a").Release()
		equal(t, "the time", time.Since(start), 2*time.Second)
	})
}

func TestShortGuessIsWaivedWhileALowerCapMayHelp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, hostmap.Config{MaxPerHost: 64})
		for l.Hosts()["a"].Interval < time.Second {
			answer(t, l, "a", guess)
			equal(t, "paused", l.Hosts()["a"].PausedUntil, time.Time{})
		}
		answer(t, l, "a", guess)
		equal(t, "the pause", time.Until(l.Hosts()["a"].PausedUntil), time.Second)
		answer(t, l, "b", hostmap.Feedback{Outcome: hostmap.Overloaded, Pause: 2 * time.Second, BackOff: true})
		equal(t, "a long guess", time.Until(l.Hosts()["b"].PausedUntil), 2*time.Second)
		for _, o := range []hostmap.Outcome{hostmap.NoOutcome, hostmap.Served, hostmap.Unreachable} {
			answer(t, l, o.String(), hostmap.Feedback{Outcome: o, Pause: time.Second, BackOff: true})
			equal(t, "a guess with "+o.String(), time.Until(l.Hosts()[o.String()].PausedUntil), time.Second)
		}
	})
}
