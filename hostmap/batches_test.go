package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

func TestBatchKeepsTheOrderAndTakesOneTrip(t *testing.T) {
	inSlowFleet(t, hostmap.Config{Global: 4}, time.Second, func(s *stage, _ *fleet) {
		s.arrive("x1", "a1", "b1", "a2", "a3", "c1") // all but the first come during a trip
		s.arriveWith(hostmap.WithPriority(s.Context(), 1), "c-urgent")
		time.Sleep(time.Minute)
		s.want("a1", "b1", "c-urgent", "x1")
		s.wantStart("b1", 2*time.Second)
	})
}

func TestReleaseAndTheNextTakeShareATrip(t *testing.T) {
	inSlowFleet(t, hostmap.Config{PerHost: 1}, time.Second, func(s *stage, f *fleet) {
		f.refuse = func(hostmap.LeaseRequest) *hostmap.LeaseReply {
			return map[bool]*hostmap.LeaseReply{true: {RetryIn: time.Hour}}[f.leases > 0]
		}
		s.arrive("a1", "a2")
		time.Sleep(time.Minute)
		s.finish("a1")
		s.mu.Lock()
		_, returned := s.errs["a1"]
		s.mu.Unlock()
		equal(s.T, "Release returned before the fleet was told", returned, false)
		time.Sleep(time.Minute)
		s.wantStart("a2", 61*time.Second)
		f.with(func() { equal(s.T, "trips", f.trips, 2) })
	})
}

func TestBatchPassesShutHostsInBulk(t *testing.T) {
	inSlowFleet(t, hostmap.Config{PerHost: 64}, time.Second, func(s *stage, f *fleet) {
		f.refuse = func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
			return map[bool]*hostmap.LeaseReply{true: {RetryIn: time.Hour}}[r.Key != "free"]
		}
		var items []string
		for i := range 2000 * 10 {
			items = append(items, fmt.Sprint(i/10))
		}
		go hostmap.Map(s.Context(), s.l, append(items, "free"), strings.Clone, s.hold)
		time.Sleep(6 * time.Second)
		s.want("free")
	})
}

func TestBatchReturnsUnwantedLeases(t *testing.T) {
	inSlowFleet(t, hostmap.Config{Interval: time.Second, Burst: 9}, 2*time.Second, func(s *stage, f *fleet) {
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		s.arriveWith(ctx, "a-cheap")
		s.arriveWith(hostmap.WithCost(s.Context(), 5), "a-dear") // which the first lease has not paid for
		time.Sleep(time.Minute)
		s.wantStart("a-dear", 4*time.Second)
		f.with(func() {
			equal(s.T, "leases", f.leases, 1)
			equal(s.T, "the last request's burst and cost", [2]int{f.asked[1].Burst, f.asked[1].Cost}, [2]int{9, 5})
		})
	})
}

func TestOutageRefusesABatchsWaiters(t *testing.T) {
	down := errors.New("down")
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		f.refuseFor(time.Hour, "", hostmap.LeaseReply{Err: down, RetryIn: time.Second, MaxWait: 10 * time.Second})
		s.arrive("a1", "b1")
		time.Sleep(9 * time.Second)
		equal(s.T, "error after 9 s", s.errorOf("b1"), nil)
		time.Sleep(time.Second)
		wantRefusal(s.T, s.errorOf("b1"), "b", false, down)
	})
}

func TestKeysOwnErrorRefusesOnlyThatKey(t *testing.T) {
	bad := errors.New("bad key")
	script := func(s *stage, f *fleet) {
		f.refuseFor(time.Hour, "a", hostmap.LeaseReply{Refuse: bad})
		s.arrive("a1", "a2", "b1")
		time.Sleep(time.Minute)
		wantRefusal(s.T, s.errorOf("a2"), "a", false, bad)
		s.want("b1")
	}
	inFleet(t, hostmap.Config{}, script)
	inSlowFleet(t, hostmap.Config{}, time.Second, script)
}

func TestFailureInABatchRefusesItsWaiters(t *testing.T) {
	for _, fail := range []func(){func() { panic("boom") }, runtime.Goexit} {
		inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
			f.refuse = func(hostmap.LeaseRequest) *hostmap.LeaseReply { f.refuse = nil; fail(); return nil }
			s.arrive("a1", "a2")
			wantRefusal(s.T, s.errorOf("a1"), "a", false)
			time.Sleep(time.Second)
			s.want("a2")
		})
	}
}

func TestResumeElsewhereEndsOnlyThePause(t *testing.T) {
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		answer(s.T, s.l, "a", hostmap.Feedback{Pause: time.Hour})
		answer(s.T, s.l, "b", hostmap.Feedback{Pause: time.Hour, Reset: time.Hour})
		s.arrive("a1", "b1")
		f.member.Resumed(hostmap.Target{Name: "a"})
		f.member.Resumed(hostmap.Target{Name: "b"})
		s.want("a1")
	})
}

func TestWrongNumberOfRepliesLosesNoLease(t *testing.T) {
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		f.extra = 1
		s.arrive("a1")
		equal(s.T, "the error names the cause", strings.Contains(fmt.Sprint(s.errorOf("a1")), "2 replies to 1 requests"), true)
	})
}
