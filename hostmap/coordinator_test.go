package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A fleet is a coordinator whose answers a test chooses.
type fleet struct {
	mu      sync.Mutex
	latency time.Duration // of a trip
	refuse  func(hostmap.LeaseRequest) *hostmap.LeaseReply
	others  int           // in each grant
	extra   int           // replies too many, once
	gate    chan struct{} // see holdReplies

	member                  *hostmap.Member
	asked                   []hostmap.LeaseRequest // those that were tried
	paused                  []string               // the calls of Pause and Resume
	trips, requests, leases int
}

func (f *fleet) Join(m *hostmap.Member) { f.with(func() { f.member = m }) }

func (f *fleet) Exchange(b hostmap.Batch) []hostmap.LeaseReply {
	var latency time.Duration
	f.with(func() { latency, f.trips, f.requests = f.latency, f.trips+1, f.requests+len(b.Requests) })
	time.Sleep(latency)
	replies, gate := f.answer(b)
	if gate != nil {
		<-gate
	}
	return replies
}

func (f *fleet) answer(b hostmap.Batch) ([]hostmap.LeaseReply, chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	replies := make([]hostmap.LeaseReply, len(b.Requests)+f.extra)
	f.extra = 0
	for i, r := range b.Requests {
		if b.Room[r.Level] == 0 {
			continue
		}
		replies[i] = f.try(r)
		if replies[i].Release != nil {
			b.Room[r.Level]--
		} else if replies[i].FleetFull {
			b.Room[r.Level] = 0
		}
	}
	return replies, f.gate
}

func (f *fleet) try(r hostmap.LeaseRequest) hostmap.LeaseReply {
	if f.asked = append(f.asked, r); f.refuse != nil {
		if no := f.refuse(r); no != nil {
			return *no
		}
	}
	f.leases++
	return hostmap.LeaseReply{Others: f.others, Release: func() { f.with(func() { f.leases-- }) }}
}

func nameOf(t hostmap.Target) string { return map[bool]string{true: "group "}[t.IsGroup] + t.Name }

func (f *fleet) Pause(t hostmap.Target, d time.Duration) {
	f.with(func() { f.paused = append(f.paused, fmt.Sprint(nameOf(t), d)) })
}

// Resume also ends every refusal.
func (f *fleet) Resume(t hostmap.Target) {
	f.with(func() { f.refuse, f.paused = nil, append(f.paused, "resume "+nameOf(t)) })
}

func (f *fleet) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// refuseFor answers no for the key, or for all keys if it is "", during d.
func (f *fleet) refuseFor(d time.Duration, key string, no hostmap.LeaseReply) {
	until := time.Now().Add(d)
	f.with(func() {
		f.refuse = func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
			if (key == "" || r.Key == key) && time.Now().Before(until) {
				return &no
			}
			return nil
		}
	})
}

func inFleet(t *testing.T, c hostmap.Config, script func(*stage, *fleet)) {
	inSlowFleet(t, c, 0, script)
}

func inSlowFleet(t *testing.T, c hostmap.Config, latency time.Duration, script func(*stage, *fleet)) {
	for name, tasks := range map[string]bool{"Acquire": false, "Map": true} {
		t.Run(name, func(t *testing.T) {
			f := &fleet{latency: latency}
			c.Coordinator = f
			play(t, c, tasks, func(s *stage) {
				script(s, f)
				f.settle()
			})
			equal(t, "leases left", f.leases, 0)
		})
	}
}

// settle lets the open trip end, and makes later ones take no time, since a bubble's
// clock stops when its test returns.
func (f *fleet) settle() {
	var latency time.Duration
	f.with(func() { latency, f.latency = f.latency, 0 })
	time.Sleep(latency)
}

func TestParkedHostHoldsNoSlotAndKeepsItsOrder(t *testing.T) {
	inFleet(t, hostmap.Config{Global: 1}, func(s *stage, f *fleet) {
		f.refuseFor(10*time.Second, "a", hostmap.LeaseReply{RetryIn: time.Second})
		s.arrive(itemsOn("a", 50)...)
		s.arrive("b1")
		s.finish("b1")
		time.Sleep(time.Minute)
		s.wantStart("a0", 10*time.Second)
		f.with(func() { equal(s.T, "asks", len(f.asked), 12) })
	})
}

func TestFullFleetIsAskedOnceForAllHosts(t *testing.T) {
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		f.refuseFor(10*time.Second, "", hostmap.LeaseReply{RetryIn: time.Second, FleetFull: true})
		s.arrive(itemsOn("abcdefghij", 1)...)
		time.Sleep(9500 * time.Millisecond)
		f.with(func() { equal(s.T, "asks", len(f.asked), 10) })
		time.Sleep(time.Second)
		s.wantStart("j0", 10*time.Second)
	})
}

func TestAskingKeepsTheOrder(t *testing.T) {
	inSlowFleet(t, hostmap.Config{Global: 3}, time.Second, func(s *stage, _ *fleet) {
		go hostmap.Map(s.Context(), s.l, []string{"a1", "b1", "a2", "c1", "a3"}, host, s.hold)
		time.Sleep(time.Minute)
		s.want("a1", "a2", "b1")
	})
}

func TestPollingFullHostsLeavesTimeForOthers(t *testing.T) {
	f := &fleet{latency: 10 * time.Millisecond, refuse: func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
		return map[bool]*hostmap.LeaseReply{true: {RetryIn: time.Millisecond}}[r.Key != "z"]
	}}
	play(t, hostmap.Config{Global: 1, Coordinator: f}, false, func(s *stage) {
		s.arrive(itemsOn("abcdefghijklmnopqrstz", 1)...)
		time.Sleep(time.Second)
		s.want("z0")
		f.with(func() { f.latency = 0 })
		time.Sleep(time.Second) // for the ask under way
	})
}

func TestLargeGlobalDoesNotAskForAllHostsAtOnce(t *testing.T) {
	f := &fleet{latency: time.Second}
	play(t, hostmap.Config{Global: 1000, Coordinator: f}, true, func(s *stage) {
		f.refuseFor(time.Hour, "", hostmap.LeaseReply{RetryIn: time.Hour, FleetFull: true})
		go hostmap.Map(s.Context(), s.l, itemsOn("a", 1000), strings.Clone, s.hold)
		time.Sleep(time.Minute)
		f.with(func() { equal(s.T, "requests", f.requests, 32) })
	})
}

func TestNoThatCrossesAReleaseDoesNotPark(t *testing.T) {
	for _, full := range []bool{false, true} {
		inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
			s.arrive("a1")
			f.with(func() { f.latency = time.Second })
			f.refuseFor(1500*time.Millisecond, "", hostmap.LeaseReply{RetryIn: time.Hour, FleetFull: full})
			s.arrive("a2")
			s.finish("a1")
			time.Sleep(time.Minute)
			s.wantStart("a2", 2*time.Second)
		})
	}
}

func TestParkingTouchesNoOtherLevel(t *testing.T) {
	for _, full := range []bool{false, true} {
		f := &fleet{refuse: func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
			return map[int]*hostmap.LeaseReply{1: {RetryIn: time.Hour, FleetFull: full}}[r.Level]
		}}
		play(t, hostmap.Config{Coordinator: f}, true, func(s *stage) {
			s.arrive("a1")
			acquire(s.T, s.l, "a").Release()
			equal(s.T, "time taken", time.Since(s.begun), 0)
			equal(s.T, "a", s.l.Hosts()["a"], hostmap.HostStats{Stats: hostmap.Stats{Limit: 4, TasksWaiting: 1}, Reason: hostmap.HeldByFleet})
		})
	}
}

func TestUnwantedLeaseIsReturned(t *testing.T) {
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		f.latency = 2 * time.Second
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		s.arriveWith(ctx, "a1")
		s.arrive("p1")
		time.Sleep(3 * time.Second) // The second trip is open by then.
		s.l.Pause("p", time.Hour)
		wantRefusal(s.T, s.errorOf("a1"), "a", true)
		time.Sleep(time.Minute)
		s.want()
		f.with(func() {
			equal(s.T, "asks, leases and pauses", fmt.Sprint(len(f.asked), f.leases, f.paused), "2 0 [p1h0m0s]")
		})
	})
}

func TestRuleReachesTheCoordinatorAtOnce(t *testing.T) {
	inFleet(t, hostmap.Config{Interval: time.Minute}, func(s *stage, f *fleet) {
		f.latency = time.Second
		f.refuse = func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
			if r.Limit == 9 && r.Interval == time.Minute {
				return nil
			}
			return &hostmap.LeaseReply{RetryIn: time.Hour}
		}
		s.arrive("a1", "b1")
		s.l.SetRule("a", hostmap.Rule{Limit: 9}) // while it is being asked for
		time.Sleep(5 * time.Second)
		s.l.SetRule("b", hostmap.Rule{Limit: 9}) // while it is parked
		time.Sleep(5 * time.Second)
		s.wantStart("a1", 2*time.Second)
		s.wantStart("b1", 6*time.Second)
	})
}

func TestOutageRefusesEachWaiterAfterMaxWait(t *testing.T) {
	down := errors.New("down")
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		s.arrive("r1")
		f.refuseFor(14*time.Second, "", hostmap.LeaseReply{Err: down, RetryIn: time.Second, MaxWait: 10 * time.Second})
		s.arrive("a1", "b1")
		time.Sleep(9 * time.Second)
		s.arrive("a2")
		equal(s.T, "error after 9 s", s.errorOf("a1"), nil)
		time.Sleep(time.Second)
		wantRefusal(s.T, s.errorOf("a1"), "a", false, down)
		wantRefusal(s.T, s.errorOf("b1"), "b", false, down)
		time.Sleep(time.Minute)
		s.want("a2", "r1")
		s.wantStart("a2", 14*time.Second)
	})
}

func TestBlipRefusesNobody(t *testing.T) {
	blip := hostmap.LeaseReply{Err: errors.New("down"), RetryIn: time.Second, MaxWait: 3 * time.Second}
	inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
		s.l.Pause("p", time.Minute)
		s.arrive("p1")
		for _, item := range itemsOn("abcdef", 1) { // each grant ends an outage
			f.refuseFor(time.Second, "", blip)
			s.arrive(item)
			time.Sleep(time.Second)
			s.finish(item)
		}
		ctx, cancel := context.WithCancel(s.Context())
		f.refuseFor(55*time.Second, "", blip) // and so does a long time with no ask
		s.arriveWith(ctx, "g1")
		cancel()
		time.Sleep(time.Minute)
		s.wantStart("p1", 61*time.Second)
	})
}

func TestAskingIsNotAQueueForMaxWaiting(t *testing.T) {
	f := &fleet{latency: time.Second}
	play(t, hostmap.Config{PerHost: 2, MaxWaiting: 1, Coordinator: f}, false, func(s *stage) {
		s.arrive("a1", "a2", "a3", "a4")
		equal(s.T, "a3's error", s.errorOf("a3"), nil)
		wantRefusal(s.T, s.errorOf("a4"), "a", false, hostmap.ErrQueueFull)

		f.refuseFor(time.Hour, "b", hostmap.LeaseReply{RetryIn: time.Hour})
		s.arrive("b1")
		time.Sleep(time.Minute)
		s.arrive("b2")
		wantRefusal(s.T, s.errorOf("b2"), "b", false, hostmap.ErrQueueFull)
		f.with(func() { f.latency = 0 })
	})
}

func TestFleetThatWasFullCountsAsHavingRoomAgain(t *testing.T) {
	f := new(fleet)
	play(t, hostmap.Config{MaxWaiting: 1, Coordinator: f}, false, func(s *stage) {
		s.l.Pause("p", time.Hour)
		f.refuseFor(time.Second, "", hostmap.LeaseReply{RetryIn: time.Second, FleetFull: true})
		s.arrive("p1", "a1")
		time.Sleep(2 * time.Second)
		f.with(func() { f.latency = time.Second })
		s.arrive("b1", "b2", "b3")
		time.Sleep(time.Minute)
		s.want("a1", "b1", "b2", "b3")
		f.settle()
	})
}

type panickyFleet struct{ fleet }

func (f *panickyFleet) Exchange(b hostmap.Batch) []hostmap.LeaseReply {
	replies := f.fleet.Exchange(b)
	for i := range replies {
		replies[i].Release = func() { panic("release") }
	}
	return replies
}

func TestPanicInALeasesReleaseLosesNoSlot(t *testing.T) {
	onStage(t, hostmap.Config{Global: 1, Coordinator: new(panickyFleet)}, func(s *stage) {
		s.arrive("a1", "a2")
		s.finish("a1")
		equal(s.T, "the holder's error", s.errorOf("a1"), nil)
		wantRefusal(s.T, s.errorOf("a2"), "a", false) // It was in the batch.
		s.arrive("a3")
		s.want("a3")
	})
}

func TestRetryInIsAtLeastAMillisecond(t *testing.T) {
	for _, no := range []hostmap.LeaseReply{{}, {RetryIn: -time.Hour}, {RetryIn: 1, FleetFull: true}} {
		inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
			f.refuse = func(hostmap.LeaseRequest) *hostmap.LeaseReply {
				return map[bool]*hostmap.LeaseReply{true: &no}[len(f.asked) <= 10]
			}
			s.arrive("a1")
			time.Sleep(time.Second)
			s.wantStart("a1", 10*time.Millisecond)
		})
	}
}

func TestFailureInExchangeRefusesOnlyTheKeysOfItsBatch(t *testing.T) {
	boom := errors.New("boom")
	for want, fail := range map[string]func(){"panic: boom": func() { panic(boom) }, "Goexit": runtime.Goexit} {
		inFleet(t, hostmap.Config{}, func(s *stage, f *fleet) {
			f.latency = time.Second
			f.refuse = func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
				if r.Key == "a" && time.Since(s.begun) == time.Second {
					fail()
				}
				return nil
			}
			s.arrive("a1", "a2", "b1") // Only the first is in the batch.
			time.Sleep(time.Minute)
			for _, item := range []string{"a1", "a2"} {
				wantRefusal(s.T, s.errorOf(item), "a", false)
				equal(s.T, "the error shows the failure", strings.Contains(s.errorOf(item).Error(), want), true)
				equal(s.T, "it wraps the value", errors.Is(s.errorOf(item), boom), want != "Goexit")
			}
			s.arrive("a3")
			time.Sleep(time.Minute)
			s.want("a3", "b1")
		})
	}
}

func TestPanicInAnUnwantedLeasesReleaseIsContained(t *testing.T) {
	f := &panickyFleet{fleet{latency: time.Second}}
	play(t, hostmap.Config{Coordinator: f}, false, func(s *stage) {
		s.arrive("a1")
		s.l.Pause("a", time.Hour)
		time.Sleep(time.Minute)
		equal(s.T, "the error of a waiter who is in no batch", s.errorOf("a1"), nil)
	})
}
