package hostmap

import (
	"maps"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
)

// An adapter gives the core any Coordinator as one that has every ability.
type adapter struct{ coordinator Coordinator }

func (c adapter) Connect(resumed func(admit.Target)) (_ admit.TryLeases, batches bool) {
	var tryLeases func([]LeaseRequest, map[int]int) []LeaseReply
	batcher, ok := c.coordinator.(Batcher)
	if ok {
		tryLeases = batcher.Batch(c.coordinator, func(key string) {
			name, isGroup := strings.CutPrefix(key, "\x00")
			resumed(admit.Target{Name: key}) // a key may be spelled so too
			if isGroup {
				resumed(admit.Target{Name: name, IsGroup: true})
			}
		})
	}
	batches = tryLeases != nil
	if !batches {
		tryLeases = func(one []LeaseRequest, _ map[int]int) []LeaseReply {
			if len(one) == 0 { // the trip only ends a lender's lease
				return nil
			}
			return []LeaseReply{c.coordinator.TryLease(one[0])}
		}
	}
	return func(inner []fleet.Request, room map[int]int) []admit.Answer {
		requests := make([]LeaseRequest, len(inner))
		for i, r := range inner {
			requests[i] = LeaseRequest{r.Key, r.Level, r.Limit, r.Interval, r.Burst, r.Cost, r.Group, Rule(r.GroupRule)}
		}
		answers := make([]admit.Answer, 0, len(inner))
		for _, r := range tryLeases(requests, maps.Clone(room)) {
			answers = append(answers, admit.Answer{Lease: r.Release, SetAside: r.SetAside, Denial: fleet.Denial{
				RetryIn: r.RetryIn, FleetFull: r.FleetFull, GroupFull: r.GroupFull, Err: r.Err, MaxWait: r.MaxWait, Refuse: r.Refuse,
			}})
		}
		return answers
	}, batches
}

func (c adapter) Pause(t admit.Target, d time.Duration) {
	pauser, pausesGroups := c.coordinator.(GroupPauser)
	switch {
	case !t.IsGroup:
		c.coordinator.Pause(t.Name, d)
	case pausesGroups:
		pauser.PauseGroup(t.Name, d)
	}
}

func (c adapter) Resume(t admit.Target) {
	resumer, resumesKeys := c.coordinator.(Resumer)
	pauser, resumesGroups := c.coordinator.(GroupPauser)
	switch {
	case t.IsGroup && resumesGroups:
		pauser.ResumeGroup(t.Name)
	case !t.IsGroup && resumesKeys:
		resumer.Resume(t.Name)
	}
}
