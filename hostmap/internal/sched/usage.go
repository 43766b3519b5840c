package sched

// Usage describes a whole scheduler, or one host.
type Usage struct {
	Limit       int
	Top, Deeper Counts // depth 0, and the sum of all other depths
	PausedUntil Time   // zero unless the host is paused
}

func (u *Usage) add(depth int, c Counts) {
	sum := &u.Deeper
	if depth == 0 {
		sum = &u.Top
	}
	sum.Running += c.Running
	sum.Waiting += c.Waiting
}

// Usage returns the totals.
func (s *Scheduler[W]) Usage() Usage {
	u := Usage{Limit: s.cfg.Global}
	for _, lv := range s.levels {
		u.add(lv.depth, lv.Counts)
	}
	return u
}

// Hosts yields each host that is in use.
func (s *Scheduler[W]) Hosts(yield func(string, Usage) bool) {
	for key, h := range s.hosts.byKey {
		if !h.inUse() {
			continue
		}
		u := Usage{Limit: s.limit(h)}
		if h.pausedUntil > s.now {
			u.PausedUntil = h.pausedUntil
		}
		for l := range h.lanes {
			u.add(l.level.depth, l.Counts)
		}
		if !yield(key, u) {
			return
		}
	}
}
