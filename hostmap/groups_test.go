package hostmap_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// abcInG puts the keys a, b and c in the group g, and the others in none.
func abcInG(key string) string {
	if key >= "a" && key <= "c" {
		return "g"
	}
	return ""
}

func grouped(r hostmap.Rule) hostmap.Config { return hostmap.Config{Group: abcInG, GroupRule: r} }

func TestFullGroupHoldsUpNoKeyOutsideIt(t *testing.T) {
	c := grouped(hostmap.Rule{Limit: 2})
	c.Global, c.PerHost = 3, 1
	aloneAndInFleet(t, c, func(s *stage) {
		s.arrive("a1", "a2", "b1", "c1", "g1") // the key g is not the group g
		s.want("a1", "b1", "g1")
		g := s.l.Groups()["g"]
		equal(s.T, "limit", g.Limit, 2)
		equal(s.T, "running", g.InFlight+g.TasksRunning, 2)
		equal(s.T, "waiting", g.Waiting+g.TasksWaiting, 2)
		s.finish("b1")
		s.want("a1", "c1", "g1")
		s.finish("a1", "a2", "c1", "g1")
		equal(s.T, "groups listed", len(s.l.Groups()), 0)
	})
}

func TestGroupRuleActsAtOnceAndInherits(t *testing.T) {
	aloneAndInFleet(t, grouped(hostmap.Rule{Limit: 1}), func(s *stage) {
		s.arrive("a1", "b1", "b2")
		s.l.SetRule("g", hostmap.Rule{Limit: 9})
		s.l.SetGroupRule("g", hostmap.Rule{Burst: 9})
		s.want("a1")
		s.l.SetGroupRule("g", hostmap.Rule{Limit: 2})
		s.want("a1", "b1")
		s.l.SetGroupRule("g", hostmap.Rule{})
		s.finish("a1")
		s.want("b1")
	})
}

func TestPriorityHoldsAcrossGroups(t *testing.T) {
	c := grouped(hostmap.Rule{})
	c.Global = 1
	aloneAndInFleet(t, c, func(s *stage) {
		s.arrive("x1", "a1", "y1", "b1")
		s.arriveWith(hostmap.WithPriority(s.Context(), 1), "c1")
		s.finish("x1", "c1", "a1", "y1", "b1")
	})
}

func TestResumeGroupLeavesThePausesOfKeys(t *testing.T) {
	onStage(t, grouped(hostmap.Rule{}), func(s *stage) {
		s.l.PauseGroup("g", time.Hour)
		s.l.Pause("a", time.Minute)
		s.arrive("a1", "b1", "g1")
		s.l.Resume("b")
		s.l.Resume("g")
		s.want("g1")
		equal(s.T, "pause", time.Until(s.l.Groups()["g"].PausedUntil), time.Hour)
		s.l.ResumeGroup("g")
		s.want("b1", "g1")
		time.Sleep(time.Minute)
		s.wantStart("a1", time.Minute)
	})
}

func TestWholeGroupPausesTheGroupOrElseTheKey(t *testing.T) {
	aloneAndInFleet(t, grouped(hostmap.Rule{}), func(s *stage) {
		answer(s.T, s.l, "a", hostmap.Feedback{Pause: time.Minute, WholeGroup: true})
		answer(s.T, s.l, "x", hostmap.Feedback{Pause: time.Second, WholeGroup: true})
		s.arrive("b1", "x1", "y1")
		time.Sleep(time.Minute)
		s.wantStart("b1", time.Minute)
		s.wantStart("x1", time.Second)
		s.wantStart("y1", 0)
	})
}

// The fleet would keep the key paused after ResumeGroup.
func TestPauseOfAGroupIsNotSharedAsAKeys(t *testing.T) {
	inFleet(t, grouped(hostmap.Rule{}), func(s *stage, f *fleet) {
		answer(s.T, s.l, "a", hostmap.Feedback{Pause: time.Hour, WholeGroup: true})
		answer(s.T, s.l, "x", hostmap.Feedback{Pause: time.Second, WholeGroup: true})
		f.with(func() { equalSlices(s.T, "shared pauses", f.paused, "group g1h0m0s", "x1s") })
	})
}

func TestCostIsChargedToTheKeyAlone(t *testing.T) {
	aloneAndInFleet(t, grouped(hostmap.Rule{Interval: time.Second}), func(s *stage) {
		s.l.SetRule("a", hostmap.Rule{Interval: time.Second, Burst: 10})
		s.arriveWith(hostmap.WithCost(s.Context(), 10), "a1", "a2", "b1")
		time.Sleep(time.Minute)
		s.wantStart("b1", time.Second)
		s.wantStart("a2", 10*time.Second)
	})
}

func TestMaxWaitingCountsEachKeyOfAGroup(t *testing.T) {
	c := grouped(hostmap.Rule{Limit: 1})
	c.MaxWaiting = 1
	play(t, c, false, func(s *stage) {
		s.arrive("a1", "b1", "b2", "c1")
		equal(t, "b2 found its queue full", errors.Is(s.errorOf("b2"), hostmap.ErrQueueFull), true)
		s.finish("a1", "b1", "c1")
	})
}

func TestGroupIsCountedOnEachLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, begun := testkit.Limiter(t, grouped(hostmap.Rule{Limit: 1})), time.Now()
		var nest func(ctx context.Context, depth int)
		nest = func(ctx context.Context, depth int) {
			if depth == 0 {
				defer acquire(t, l, "c").Release()
				time.Sleep(time.Second)
				return
			}
			hostmap.Map(ctx, l, []string{"a", "b"}, host, func(ctx context.Context, _ string) (int, error) {
				equal(t, "tasks of the group", l.Groups()["g"].TasksRunning, 5-depth)
				nest(ctx, depth-1)
				return 0, nil
			})
		}
		nest(t.Context(), 4)
		equal(t, "time", time.Since(begun), 16*time.Second)
	})
}

type groupTask = func(context.Context, string) (string, error)

// entrances are the ways to run a task for each item.
var entrances = map[string]func(context.Context, *hostmap.Limiter, []string, groupTask){
	"Acquire": func(ctx context.Context, l *hostmap.Limiter, items []string, task groupTask) {
		for _, item := range items {
			slot, _ := l.Acquire(ctx, host(item))
			go func() {
				defer slot.Release()
				_, _ = task(ctx, item)
			}()
		}
	},
	"Map": func(ctx context.Context, l *hostmap.Limiter, items []string, task groupTask) {
		hostmap.Map(ctx, l, items, host, task)
	},
	"Stream": func(ctx context.Context, l *hostmap.Limiter, items []string, task groupTask) {
		values(hostmap.Stream(ctx, l, len(items), slices.Values(items), host, task))
	},
	"Queue": func(ctx context.Context, l *hostmap.Limiter, items []string, task groupTask) {
		q := hostmap.NewQueue(ctx, l, host, task)
		defer func() { values(q.UntilIdle()) }()
		for _, item := range items {
			_ = q.Add(ctx, item)
		}
	},
}

func TestGroupHoldsAtEveryEntrance(t *testing.T) {
	for name, run := range entrances {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, begun := testkit.Limiter(t, grouped(hostmap.Rule{Limit: 1})), time.Now()
				starts := make(chan time.Duration, 3)
				run(t.Context(), l, []string{"a", "b", "c"}, func(context.Context, string) (string, error) {
					starts <- time.Since(begun)
					time.Sleep(time.Second)
					return "", nil
				})
				time.Sleep(time.Minute)
				equalSlices(t, "starts", []time.Duration{<-starts, <-starts, <-starts}, 0, time.Second, 2*time.Second)
			})
		})
	}
}

func TestGroupRunsOutsideTheLockAndItsPanicLosesNoSlot(t *testing.T) {
	for name, run := range entrances {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l *hostmap.Limiter
				l = testkit.Limiter(t, hostmap.Config{Global: 1, Group: func(key string) string {
					l.Stats() // takes the lock
					if key == "x" {
						panic("no group")
					}
					return "g"
				}})
				defer func() {
					equal(t, "panicked", recover() != nil, true)
					synctest.Wait()
					equal(t, "stats", l.Stats(), hostmap.Stats{Limit: 1})
					equal(t, "groups listed", len(l.Groups()), 0)
				}()
				run(t.Context(), l, []string{"a", "b", "x", "c"}, echo)
			})
		})
	}
}

func TestIdleGroupsTakeNoMemory(t *testing.T) {
	keys := make([]string, 20_000)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	l := testkit.Limiter(t, hostmap.Config{Group: strings.Clone})
	before := testkit.LiveHeap()
	hostmap.Map(t.Context(), l, keys, strings.Clone, echo)
	if kept := testkit.LiveHeap() - before; kept > 1<<20 { // all the groups would take 6 MB
		t.Errorf("%d bytes are kept", kept)
	}
	equal(t, "groups listed", len(l.Groups()), 0)
}

// The request waits for its own key, and the task for the group.
func TestGroupGivesTheReasonOfAnyLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := hostmap.NewLimiter(hostmap.Config{Group: func(string) string { return "g" }, GroupRule: hostmap.Rule{Limit: 1}})
		l.Pause("a", time.Hour)
		go func() { _, _ = l.Acquire(t.Context(), "a") }()
		go hostmap.Map(t.Context(), l, []string{"b", "c"}, host, func(ctx context.Context, _ string) (int, error) { <-ctx.Done(); return 0, nil })
		synctest.Wait()
		equal(t, "the key's reason", l.Hosts()["c"].Reason, hostmap.HeldByGroup)
		equal(t, "the group's reason", l.Groups()["g"].Reason, hostmap.HostFull)
	})
}
