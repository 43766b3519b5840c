package hostmap

import (
	"cmp"
	"maps"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// An adapter turns the core's types into those of a Coordinator, and back.
type adapter struct {
	coordinator Coordinator
	member      *Member
}

func newAdapter(c *Config) adapter {
	return adapter{c.Coordinator, &Member{
		Global:   cmp.Or(max(c.Global, 0), DefaultGlobal),
		PerHost:  cmp.Or(max(c.MaxPerHost, 0), max(c.PerHost, 0), DefaultPerHost),
		MaxTasks: max(c.MaxTasks, 0),
		Logger:   c.Logger,
	}}
}

func (c adapter) Join(resumed func(admit.Target)) {
	c.member.Resumed = func(t Target) { resumed(admit.Target(t)) }
	c.coordinator.Join(c.member)
}

func (c adapter) Exchange(requests []fleet.Request, room map[int]int) []admit.Reply {
	b := Batch{From: c.member, Requests: make([]LeaseRequest, len(requests)), Room: maps.Clone(room)}
	for i, r := range requests {
		b.Requests[i] = LeaseRequest{r.Key, r.Level, r.Limit, r.Interval, r.Burst, r.Cost, r.Group, Rule(r.GroupRule)}
	}
	answers := make([]admit.Reply, 0, len(requests))
	for _, r := range c.coordinator.Exchange(b) {
		answers = append(answers, admit.Reply{Lease: r.Release, SetAside: r.SetAside, Others: r.Others, Denial: fleet.Denial{
			RetryIn: r.RetryIn, Paused: r.Paused, FleetFull: r.FleetFull, GroupFull: r.GroupFull,
			Err: r.Err, MaxWait: r.MaxWait, Refuse: r.Refuse,
		}})
	}
	return answers
}

func (c adapter) Pause(t admit.Target, d time.Duration) { c.coordinator.Pause(Target(t), d) }

func (c adapter) Resume(t admit.Target) { c.coordinator.Resume(Target(t)) }
