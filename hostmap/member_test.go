package hostmap_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// A deafToPauses overrides one method of a coordinator.
type deafToPauses struct{ hostmap.Coordinator }

func (deafToPauses) Pause(hostmap.Target, time.Duration) {}

func TestWrapperKeepsBatchesAndResume(t *testing.T) {
	f := new(fleet)
	play(t, hostmap.Config{Coordinator: deafToPauses{f}}, true, func(s *stage) {
		go hostmap.Map(s.Context(), s.l, itemsOn("abc", 1), host, s.hold)
		s.want("a0", "b0", "c0")
		s.l.Pause("a", time.Hour)
		s.l.Resume("a")
		s.l.ResumeGroup("g")
		f.with(func() {
			equal(t, "trips", f.trips, 1)
			equalSlices(t, "calls", f.paused, "resume a", "resume group g")
		})
	})
}

func TestMemberHasTheConfigsCaps(t *testing.T) {
	for _, c := range []struct {
		config hostmap.Config
		want   [3]int
	}{
		{hostmap.Config{}, [3]int{hostmap.DefaultGlobal, hostmap.DefaultPerHost, 0}},
		{hostmap.Config{Global: -1, PerHost: -1, MaxPerHost: -1, MaxTasks: -1}, [3]int{hostmap.DefaultGlobal, hostmap.DefaultPerHost, 0}},
		{hostmap.Config{Global: 7, PerHost: 1, MaxTasks: 9, Logger: slog.New(slog.DiscardHandler)}, [3]int{7, 1, 9}},
		{hostmap.Config{Global: 50, PerHost: 2, MaxPerHost: 16}, [3]int{50, 16, 0}},
	} {
		f := new(fleet)
		c.config.Coordinator = f
		hostmap.NewLimiter(c.config).Stats() // A limiter joins at its first use.
		equal(t, "caps", [3]int{f.member.Global, f.member.PerHost, f.member.MaxTasks}, c.want)
		equal(t, "logger", f.member.Logger, c.config.Logger)
	}
}

// onPausedTargets runs a script for the key "a" and for its group, with each way to end a pause.
// It gives the reply that tells of an hour's pause.
func onPausedTargets(t *testing.T, c hostmap.Config, script func(s *stage, f *fleet, no hostmap.LeaseReply, resume func())) {
	c.Group, c.MaxPause = inG, time.Minute
	for _, target := range []hostmap.Target{{Name: "a"}, {Name: "g", IsGroup: true}} {
		for _, elsewhere := range []bool{false, true} {
			t.Run(fmt.Sprint(nameOf(target), " elsewhere=", elsewhere), func(t *testing.T) {
				inFleet(t, c, func(s *stage, f *fleet) {
					script(s, f, hostmap.LeaseReply{Paused: time.Hour, RetryIn: time.Hour, GroupFull: target.IsGroup}, func() {
						switch {
						case elsewhere:
							f.member.Resumed(target)
						case target.IsGroup:
							s.l.ResumeGroup(target.Name)
						default:
							s.l.Resume(target.Name)
						}
					})
				})
			})
		}
	}
}

func TestFleetsPauseIsShownRefusedAndResumed(t *testing.T) {
	log := new(testkit.Log)
	onPausedTargets(t, hostmap.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}, func(s *stage, f *fleet, no hostmap.LeaseReply, resume func()) {
		synctest.Wait()
		log.Take()
		f.refuseFor(time.Hour, "a", no)
		s.arrive("a1")
		reason, until, name := hostmap.Paused, s.l.Hosts()["a"].PausedUntil, "=a "
		if no.GroupFull {
			equal(s.T, "the key has a pause", !until.IsZero(), false)
			reason, until, name = hostmap.HeldByGroup, s.l.Groups()["g"].PausedUntil, "=g "
		}
		s.wantRefused(s.errorOf("a1"), reason, time.Hour)
		equal(s.T, "the pause", time.Until(until), time.Hour)
		synctest.Wait()
		if text := log.Take(); !strings.Contains(text, "pause") || !strings.Contains(text, name) {
			s.Errorf("the log does not show the pause: %q", text)
		}
		f.with(func() {
			equalSlices(s.T, "pauses sent back", f.paused)
			f.refuse = nil
		})
		resume()
		s.arrive("a2")
		s.want("a2")
	})
}

// holdReplies keeps replies on their way back until open is called.
func (f *fleet) holdReplies() (open func()) {
	gate := make(chan struct{})
	f.with(func() { f.gate = gate })
	return func() { close(gate) }
}

func TestResumeThatOvertakesAPausedReplyWins(t *testing.T) {
	onPausedTargets(t, hostmap.Config{}, func(s *stage, f *fleet, no hostmap.LeaseReply, resume func()) {
		f.refuseFor(time.Hour, "a", no)
		open := f.holdReplies()
		s.arrive("a1")
		f.with(func() { f.refuse = nil })
		resume()
		open()
		s.wantStart("a1", 0)
	})
}

// A slot that is freed meanwhile says nothing about the pause.
func TestPausedReplyThatCrossesAReleaseStillRefuses(t *testing.T) {
	onPausedTargets(t, hostmap.Config{}, func(s *stage, f *fleet, no hostmap.LeaseReply, _ func()) {
		s.arrive("a1")
		f.refuseFor(time.Hour, "a", no)
		open := f.holdReplies()
		s.arrive("a2")
		s.finish("a1")
		open()
		wantRefusal(s.T, s.errorOf("a2"), "a", false)
	})
}

func TestWindowThatOthersCouldSpendPausesTheFleet(t *testing.T) {
	const short = 2 * time.Second
	for _, c := range []struct {
		others int
		report hostmap.Feedback
		want   []string
	}{
		{3, hostmap.Feedback{Remaining: 3, Reset: short}, []string{"a2s"}},
		{3, hostmap.Feedback{Remaining: 4, Reset: short}, nil},
		{0, hostmap.Feedback{Remaining: 0, Reset: short}, []string{"a2s"}},
		{0, hostmap.Feedback{Remaining: 1, Reset: time.Hour}, nil},
		{3, hostmap.Feedback{Remaining: 3, Reset: short, Refill: 10}, nil},
		{3, hostmap.Feedback{Outcome: hostmap.Served}, nil},
		{3, hostmap.Feedback{Remaining: 3, Reset: time.Hour}, []string{"a1h0m0s"}},
		{3, hostmap.Feedback{Remaining: 7, Reset: time.Hour}, []string{"a45s"}},
		{3, hostmap.Feedback{Remaining: 8, Reset: time.Hour}, nil},
	} {
		f := &fleet{others: c.others}
		play(t, hostmap.Config{Coordinator: f}, false, func(s *stage) {
			answer(s.T, s.l, "a", c.report)
			f.with(func() { equalSlices(s.T, fmt.Sprintf("pauses for %+v", c), f.paused, c.want...) })
		})
	}
}

// An eagerFleet tells each member of a resume as soon as it has joined.
type eagerFleet struct {
	fleet
	calls sync.WaitGroup
}

func (f *eagerFleet) Join(m *hostmap.Member) {
	f.calls.Go(func() { m.Resumed(hostmap.Target{Name: "a"}) })
}

// This one needs the race detector.
func TestResumedMayBeCalledDuringJoin(t *testing.T) {
	f := new(eagerFleet)
	for range 20 {
		l := hostmap.NewLimiter(hostmap.Config{Coordinator: f})
		acquire(t, l, "a").Release()
		f.calls.Wait()
	}
}
