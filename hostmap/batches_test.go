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

// A batchingFleet is a fleet that takes batches, each in one trip.
type batchingFleet struct {
	fleet
	trip    time.Duration
	extra   int // replies too many, once
	trips   int
	resumed func(key string)
}

func (f *batchingFleet) Batch(_ hostmap.Coordinator, resumed func(string)) func([]hostmap.LeaseRequest, map[int]int) []hostmap.LeaseReply {
	f.resumed = resumed
	return func(requests []hostmap.LeaseRequest, room map[int]int) []hostmap.LeaseReply {
		var trip time.Duration
		f.with(func() { trip, f.trips = f.trip, f.trips+1 })
		time.Sleep(trip)
		replies := make([]hostmap.LeaseReply, len(requests))
		for i, r := range requests {
			if room[r.Level] == 0 {
				continue
			}
			if replies[i] = f.TryLease(r); replies[i].Release != nil {
				room[r.Level]--
			} else if replies[i].FleetFull {
				room[r.Level] = 0
			}
		}
		f.with(func() { replies, f.extra = append(replies, make([]hostmap.LeaseReply, f.extra)...), 0 })
		return replies
	}
}

func inBatches(t *testing.T, c hostmap.Config, trip time.Duration, script func(*stage, *batchingFleet)) {
	for name, tasks := range map[string]bool{"Acquire": false, "Map": true} {
		t.Run(name, func(t *testing.T) {
			f := &batchingFleet{trip: trip}
			c.Coordinator = f
			play(t, c, tasks, func(s *stage) {
				script(s, f)
				f.with(func() { f.trip = 0 })
				time.Sleep(trip)
			})
			equal(t, "leases left", f.leases, 0)
		})
	}
}

func TestBatchKeepsTheOrderAndTakesOneTrip(t *testing.T) {
	inBatches(t, hostmap.Config{Global: 4}, time.Second, func(s *stage, _ *batchingFleet) {
		s.arrive("x1", "a1", "b1", "a2", "a3", "c1") // all but the first come during a trip
		s.arriveWith(hostmap.WithPriority(s.Context(), 1), "c-urgent")
		time.Sleep(time.Minute)
		s.want("a1", "b1", "c-urgent", "x1")
		s.wantStart("b1", 2*time.Second)
	})
}

func TestReleaseAndTheNextTakeShareATrip(t *testing.T) {
	inBatches(t, hostmap.Config{PerHost: 1}, time.Second, func(s *stage, f *batchingFleet) {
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
	inBatches(t, hostmap.Config{PerHost: 64}, time.Second, func(s *stage, f *batchingFleet) {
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

func TestFullFleetIsAskedForOneLeaseAtATime(t *testing.T) {
	inBatches(t, hostmap.Config{}, 0, func(s *stage, f *batchingFleet) {
		f.refuseFor(10*time.Second, "", hostmap.LeaseReply{RetryIn: time.Second, FleetFull: true})
		s.arrive(itemsOn("abcdefghij", 1)...)
		time.Sleep(9500 * time.Millisecond)
		f.with(func() { equal(s.T, "trips", f.trips, 10) })
		time.Sleep(time.Second)
		s.wantStart("j0", 10*time.Second)
	})
}

func TestBatchReturnsUnwantedLeases(t *testing.T) {
	inBatches(t, hostmap.Config{Interval: time.Second, Burst: 9}, 2*time.Second, func(s *stage, f *batchingFleet) {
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
	inBatches(t, hostmap.Config{}, 0, func(s *stage, f *batchingFleet) {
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
	inBatches(t, hostmap.Config{}, time.Second, func(s *stage, f *batchingFleet) { script(s, &f.fleet) })
}

func TestFailureInABatchRefusesItsWaiters(t *testing.T) {
	for _, fail := range []func(){func() { panic("boom") }, runtime.Goexit} {
		inBatches(t, hostmap.Config{}, 0, func(s *stage, f *batchingFleet) {
			f.refuse = func(hostmap.LeaseRequest) *hostmap.LeaseReply { f.refuse = nil; fail(); return nil }
			s.arrive("a1", "a2")
			wantRefusal(s.T, s.errorOf("a1"), "a", false)
			time.Sleep(time.Second)
			s.want("a2")
		})
	}
}

func TestResumeElsewhereEndsOnlyThePause(t *testing.T) {
	inBatches(t, hostmap.Config{}, 0, func(s *stage, f *batchingFleet) {
		answer(s.T, s.l, "a", hostmap.Feedback{Pause: time.Hour})
		answer(s.T, s.l, "b", hostmap.Feedback{Pause: time.Hour, Reset: time.Hour})
		s.arrive("a1", "b1")
		f.resumed("a")
		f.resumed("b")
		s.want("a1")
	})
}

func TestWrongNumberOfRepliesLosesNoLease(t *testing.T) {
	inBatches(t, hostmap.Config{}, 0, func(s *stage, f *batchingFleet) {
		f.extra = 1
		s.arrive("a1")
		equal(s.T, "the error names the cause", strings.Contains(fmt.Sprint(s.errorOf("a1")), "2 replies to 1 requests"), true)
	})
}
