package sched_test

import (
	"maps"
	"strings"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// The model files a group's rule, pause and buckets with those of the keys, under
// its name with groupPrefix in front.
const groupPrefix = "#"

// groupNames are spelled like keys. One matches the patterns, and one is never cached.
var groupNames = []string{"a.x.org", sched.LongKey}

func isGroup(key string) bool { return strings.HasPrefix(key, groupPrefix) }

func (x *script) groupName() string { return groupNames[x.rng.IntN(len(groupNames))] }

func (x *script) formGroups() {
	x.m.groups = map[string]string{}
	for _, key := range x.keys {
		if x.rng.IntN(4) > 0 {
			x.m.groups[key] = groupPrefix + x.groupName()
		}
	}
}

// lane returns the lane for work that arrives.
func (x *script) lane(level int, key string) *sched.Lane {
	return x.s.LaneIn(level, key, strings.TrimPrefix(x.m.groups[key], groupPrefix))
}

func (x *script) setGroupRule() {
	name, r := x.groupName(), x.rule()
	x.m.changeRules(func() { x.m.rules[groupPrefix+name] = r })
	x.s.Change(sched.Target{Name: name, IsGroup: true}, func(h *policy.Host, now policy.Time) { h.SetRule(now, name, r) })
}

func (x *script) pauseGroup() {
	name, d := x.groupName(), x.duration()
	x.m.paused[groupPrefix+name] = max(x.m.paused[groupPrefix+name], policy.After(x.m.now, d))
	x.s.Change(sched.Target{Name: name, IsGroup: true}, func(h *policy.Host, now policy.Time) { h.Pause(now, d) })
}

func (x *script) resumeGroup() {
	name := x.groupName()
	delete(x.m.paused, groupPrefix+name)
	x.s.Change(sched.Target{Name: name, IsGroup: true}, func(h *policy.Host, _ policy.Time) { h.Resume() })
}

// previewFar looks past the level's room, as a batch does. No key or group may get
// more turns than it has room for.
func (x *script) previewFar() {
	if len(x.m.waiting) == 0 {
		return
	}
	level, given := x.m.waiting[x.rng.IntN(len(x.m.waiting))].level, map[string]int{}
	starts, _ := x.s.Preview(level, 20)
	for _, planned := range starts {
		for _, name := range []string{planned.Lane.Key(), x.m.groups[planned.Lane.Key()]} {
			if given[name]++; name != "" && given[name] > x.m.room(place{level, name}, 1) {
				x.Fatalf("Preview gave %s %d turns", name, given[name])
			}
		}
	}
}

func (x *script) compareGroups() {
	want := map[string]sched.Usage{}
	for _, name := range groupNames {
		if u, inUse := x.m.usage(groupPrefix + name); inUse {
			want[name] = u
		}
	}
	if got := maps.Collect(x.s.Groups(x.m.now)); !maps.EqualFunc(got, want, x.sameUsage) {
		x.Fatalf("Groups = %v, want %v", got, want)
	}
}
