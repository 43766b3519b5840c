package hostmap_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// wantReason takes a zero until for a time that is not known.
func (s *stage) wantReason(what string, got hostmap.Reason, gotUntil time.Time, want hostmap.Reason, until time.Duration) {
	s.Helper()
	if got != want || gotUntil.IsZero() != (until == 0) || until > 0 && gotUntil.Sub(s.begun) != until {
		s.Errorf("%s: %v until %v, want %v until %v from the start", what, got, gotUntil, want, until)
	}
}

func (s *stage) wantRefused(err error, want hostmap.Reason, until time.Duration) {
	s.Helper()
	var refusal *hostmap.NotAdmittedError
	if !errors.As(err, &refusal) || !errors.Is(err, hostmap.ErrNotAdmitted) || refusal.Key != "a" {
		s.Fatalf("got %v, want a refusal for a", err)
	}
	s.wantReason("the refusal", refusal.Reason, refusal.Until, want, until)
}

func oneGroup(string) string { return "all" }

func TestEachReason(t *testing.T) {
	spent := hostmap.Feedback{Reset: time.Hour}
	for _, c := range []struct {
		config hostmap.Config
		setUp  func(*stage)
		want   hostmap.Reason
		until  time.Duration
	}{
		{hostmap.Config{Global: 1, PerHost: 1}, func(s *stage) { s.arrive("a0") }, hostmap.HostFull, 0},
		{hostmap.Config{Global: 1}, func(s *stage) { s.arrive("b0") }, hostmap.GlobalFull, 0},
		{hostmap.Config{PerHost: 1, Interval: time.Minute}, func(s *stage) { s.arrive("a0") }, hostmap.Paced, time.Minute},
		{hostmap.Config{Interval: time.Minute}, func(s *stage) { s.arrive("a0"); s.l.Pause("a", time.Hour) }, hostmap.Paused, time.Hour},
		{hostmap.Config{}, func(s *stage) { answer(s.T, s.l, "a", spent); s.l.Pause("a", time.Minute) }, hostmap.OutOfQuota, time.Hour},
		{hostmap.Config{}, func(s *stage) { answer(s.T, s.l, "a", hostmap.Feedback{CostReset: time.Hour}) }, hostmap.OutOfQuota, time.Hour},
		{hostmap.Config{GiveUpAfter: time.Hour}, func(s *stage) {
			for range 3 {
				answer(s.T, s.l, "a", hostmap.Feedback{Outcome: hostmap.Unreachable})
			}
		}, hostmap.HostDown, time.Second},
		{hostmap.Config{Group: oneGroup, GroupRule: hostmap.Rule{Limit: 1}}, func(s *stage) { s.arrive("b0") }, hostmap.HeldByGroup, 0},
		{hostmap.Config{Group: oneGroup}, func(s *stage) { s.l.Pause("a", time.Minute); s.l.PauseGroup("all", time.Hour) }, hostmap.HeldByGroup, time.Hour},
		{hostmap.Config{Coordinator: fullFleet()}, func(*stage) {}, hostmap.HeldByFleet, 0},
	} {
		t.Run(c.want.String(), func(t *testing.T) {
			onStage(t, c.config, func(s *stage) {
				c.setUp(s)
				ctx, cancel := context.WithCancel(s.Context())
				s.arriveWith(ctx, "a1")
				a := s.l.Hosts()["a"]
				s.wantReason("Hosts", a.Reason, a.Until, c.want, c.until)
				cancel()
				s.wantRefused(s.errorOf("a1"), c.want, c.until)
			})
		})
	}
}

func fullFleet() *fleet {
	return &fleet{refuse: func(hostmap.LeaseRequest) *hostmap.LeaseReply { return &hostmap.LeaseReply{RetryIn: time.Second} }}
}

func TestMaxPauseRefusesUntilTheLastOfTheWait(t *testing.T) {
	for want, shut := range map[hostmap.Reason]hostmap.Feedback{
		hostmap.Paused:      {Pause: time.Hour},
		hostmap.OutOfQuota:  {Reset: time.Hour},
		hostmap.HeldByGroup: {Pause: time.Hour, WholeGroup: true},
	} {
		config := hostmap.Config{PerHost: 1, MaxPause: 5 * time.Minute, Group: func(key string) string { return key }}
		onStage(t, config, func(s *stage) {
			first := acquire(s.T, s.l, "a")
			var results []hostmap.Result[string]
			go func() {
				results = hostmap.Map(s.Context(), s.l, itemsOn("a", 10_000), host, func(context.Context, string) (string, error) {
					first.Report(shut)
					first.Release()
					return "", nil
				})
			}()
			synctest.Wait()
			equal(s.T, "results", len(results), 10_000)
			for _, r := range results[1:] {
				s.wantRefused(r.Err, want, time.Hour)
			}
			s.arrive("b1")
			s.want("b1")

			time.Sleep(55*time.Minute - 1)
			s.arrive("a1")
			s.wantRefused(s.errorOf("a1"), want, time.Hour)
			time.Sleep(time.Nanosecond)
			s.arrive("a2")
			time.Sleep(5 * time.Minute)
			s.wantStart("a2", time.Hour)
		})
	}
}

func TestMaxPauseRefusesOnlyTheCostsThatDoNotFit(t *testing.T) {
	play(t, hostmap.Config{PerHost: 1, MaxPause: time.Minute}, false, func(s *stage) {
		first := acquire(s.T, s.l, "a")
		s.arriveWith(hostmap.WithCost(s.Context(), 500), "a1")
		s.arriveWith(hostmap.WithCost(s.Context(), 50), "a2")
		answered(first, hostmap.Feedback{CostRemaining: 100, CostReset: time.Hour})
		s.wantRefused(s.errorOf("a1"), hostmap.OutOfQuota, time.Hour)
		s.want("a2")
	})
}

func TestZeroNotAdmittedErrorWorks(t *testing.T) {
	err := &hostmap.NotAdmittedError{Key: "a"}
	equal(t, "text", err.Error(), `hostmap: not admitted for "a"`)
	equal(t, "matches", errors.Is(err, hostmap.ErrNotAdmitted), true)
	equal(t, "an unknown reason", hostmap.Reason(-1).String(), "Reason(-1)")
}
