package hostmap_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// inG puts every key but "z" in the group "g".
func inG(key string) string { return map[bool]string{true: "g"}[key != "z"] }

func (f *fleet) shutGroup() {
	f.with(func() {
		f.refuse = func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
			return map[string]*hostmap.LeaseReply{"g": {RetryIn: time.Hour, GroupFull: true}}[r.Group]
		}
	})
}

func TestGroupsReachTheCoordinator(t *testing.T) {
	inFleet(t, hostmap.Config{Group: inG, GroupRule: hostmap.Rule{Interval: time.Second}}, func(s *stage, f *fleet) {
		s.l.SetGroupRule("g", hostmap.Rule{Burst: 3})
		s.arrive("z1")
		answer(s.T, s.l, "a", hostmap.Feedback{Pause: time.Minute, WholeGroup: true})
		s.l.ResumeGroup("g")
		s.l.PauseGroup("g", time.Hour)
		f.with(func() {
			equal(s.T, "the lone key's group", fmt.Sprint(f.asked[0].Group, f.asked[0].GroupRule), "{0 0s 0}")
			equal(s.T, "the other's", fmt.Sprint(f.asked[1].Group, f.asked[1].GroupRule), "g{0 1s 3}")
			equalSlices(s.T, "pauses", f.paused, "group g1m0s", "resume group g", "group g1h0m0s")
		})
	})
}

func TestGroupThatIsFullInTheFleetIsParkedWhole(t *testing.T) {
	inSlowFleet(t, hostmap.Config{Group: inG}, time.Second, func(s *stage, f *fleet) {
		f.shutGroup()
		go hostmap.Map(s.Context(), s.l, append(itemsOn("a", 10_000), "z"), strings.Clone, s.hold)
		time.Sleep(time.Minute)
		s.wantStart("z", 2*time.Second)
		equal(s.T, "the reason", s.l.Hosts()["a9999"].Reason, hostmap.HeldByFleet)
		f.with(func() {
			equal(s.T, "few were asked for", len(f.asked) < 40, true)
			f.refuse = nil
		})
		s.l.ResumeGroup("g")
		time.Sleep(time.Minute)
		s.wantStart("a0", 61*time.Second)
	})
}

func TestReleaseInAGroupEndsItsParking(t *testing.T) {
	for _, crosses := range []bool{false, true} {
		inSlowFleet(t, hostmap.Config{Group: inG}, time.Second, func(s *stage, f *fleet) {
			s.arrive("a1")
			time.Sleep(2 * time.Second)
			f.shutGroup()
			s.arrive("b1")
			if crosses { // the no is on its way
				s.finish("a1")
			}
			time.Sleep(1500 * time.Millisecond)
			f.with(func() { f.refuse = nil })
			if !crosses {
				s.finish("a1")
			}
			time.Sleep(time.Minute)
			s.want("b1")
		})
	}
}

func TestGroupResumedElsewhereLeavesItsNamesakePaused(t *testing.T) {
	inFleet(t, hostmap.Config{Group: inG}, func(s *stage, f *fleet) {
		s.l.PauseGroup("g", time.Hour)
		s.l.Pause("g", time.Hour)
		s.arrive("a1", "g1")
		f.member.Resumed(hostmap.Target{Name: "g", IsGroup: true})
		s.want("a1")
	})
}

func TestFullGroupsLeaveTimeForOtherKeys(t *testing.T) {
	byLetter := func(key string) string { return strings.Trim(host(key), "z") }
	inSlowFleet(t, hostmap.Config{Group: byLetter}, 20*time.Millisecond, func(s *stage, f *fleet) {
		f.refuse = func(r hostmap.LeaseRequest) *hostmap.LeaseReply {
			return map[bool]*hostmap.LeaseReply{true: {RetryIn: 2 * time.Millisecond, GroupFull: true}}[r.Group != ""]
		}
		ctx, cancel := context.WithCancel(s.Context())
		go hostmap.Map(ctx, s.l, slices.Concat(itemsOn("a", 1100), itemsOn("b", 1100), []string{"z"}), strings.Clone, s.hold)
		time.Sleep(time.Second)
		s.want("z")
		cancel()
		time.Sleep(time.Second)
		equal(s.T, "groups that are kept", len(s.l.Groups()), 0)
	})
}

func TestGroupIsAskedForNoMoreThanItsRoom(t *testing.T) {
	inSlowFleet(t, hostmap.Config{Group: inG, GroupRule: hostmap.Rule{Limit: 1}}, time.Second, func(s *stage, f *fleet) {
		hostmap.Map(s.Context(), s.l, itemsOn("a", 200), strings.Clone, echo)
		f.with(func() { equal(s.T, "asks", len(f.asked), 200) })
	})
}

func TestIdleGroupIsNotKeptParked(t *testing.T) {
	inFleet(t, hostmap.Config{Group: inG}, func(s *stage, f *fleet) {
		f.shutGroup()
		ctx, cancel := context.WithCancel(s.Context())
		s.arriveWith(ctx, "a1")
		cancel()
		s.want()
		equal(s.T, "groups that are kept", len(s.l.Groups()), 0)
	})
}
