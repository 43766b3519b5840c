package hostmap_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A memory is a Coordinator for limiters in one process. It shares their global cap, their
// hosts' caps and their hosts' pauses. It leaves intervals and groups to each limiter.
type memory struct {
	mu      sync.Mutex
	members []*hostmap.Member
	total   map[int]int // leases on each level
	held    map[hostLevel]int
	paused  map[hostmap.Target]time.Time
}

type hostLevel struct {
	key   string
	level int
}

func (c *memory) Join(m *hostmap.Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, m)
}

func (c *memory) Exchange(b hostmap.Batch) []hostmap.LeaseReply {
	c.mu.Lock()
	defer c.mu.Unlock()
	replies := make([]hostmap.LeaseReply, len(b.Requests))
	for i, r := range b.Requests {
		if b.Room[r.Level] == 0 {
			continue
		}
		replies[i] = c.try(b.From, r)
		if replies[i].Release != nil {
			b.Room[r.Level]--
		}
	}
	return replies
}

func (c *memory) try(from *hostmap.Member, r hostmap.LeaseRequest) hostmap.LeaseReply {
	const poll = 10 * time.Millisecond
	at, global := hostLevel{r.Key, r.Level}, from.Global
	if r.Level > 0 {
		global = cmp.Or(from.MaxTasks, global)
	}
	left := time.Until(c.paused[hostmap.Target{Name: r.Key}])
	switch {
	case left > 0:
		return hostmap.LeaseReply{Paused: left, RetryIn: left}
	case c.total[r.Level] >= global:
		return hostmap.LeaseReply{FleetFull: true, RetryIn: poll}
	case c.held[at] >= cmp.Or(r.Limit, from.PerHost):
		return hostmap.LeaseReply{RetryIn: poll}
	}
	c.total[r.Level]++
	c.held[at]++
	return hostmap.LeaseReply{Release: func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.total[r.Level]--
		c.held[at]--
		if c.held[at] == 0 {
			delete(c.held, at)
		}
	}}
}

func (c *memory) Pause(t hostmap.Target, d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d > time.Until(c.paused[t]) {
		c.paused[t] = time.Now().Add(d)
	}
}

func (c *memory) Resume(t hostmap.Target) {
	c.mu.Lock()
	delete(c.paused, t)
	members := slices.Clone(c.members)
	c.mu.Unlock()
	for _, m := range members {
		m.Resumed(t)
	}
}

func ExampleCoordinator() {
	shared := &memory{total: map[int]int{}, held: map[hostLevel]int{}, paused: map[hostmap.Target]time.Time{}}
	config := hostmap.Config{PerHost: 1, MaxPause: time.Minute, Coordinator: shared}
	one, other := hostmap.NewLimiter(config), hostmap.NewLimiter(config)
	admits := func(patience time.Duration) bool {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		slot, err := other.Acquire(ctx, "a.example")
		defer slot.Release()
		return !errors.Is(err, hostmap.ErrNotAdmitted)
	}

	slot, _ := one.Acquire(context.Background(), "a.example")
	fmt.Println("while the slot is held:", admits(50*time.Millisecond))
	slot.Release()

	one.Pause("a.example", time.Hour)
	fmt.Println("while the host is paused:", admits(time.Minute))
	one.Resume("a.example")
	fmt.Println("afterwards:", admits(time.Minute))
	// Output:
	// while the slot is held: false
	// while the host is paused: false
	// afterwards: true
}
