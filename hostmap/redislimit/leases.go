package redislimit

import (
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A lease is one slot's entry in the sorted sets of its level, its host and any group.
type lease struct {
	id         string
	level      int
	key, group string

	aside   bool // Its task is set aside, so it does not belong in its level's set.
	sent    bool // It has been in a call, so the server may have it.
	endedAt time.Time
}

// lanes returns the lane of the lease's host, and then that of its group if it has one.
func (l *lease) lanes() []lane {
	all := []lane{{l.level, hostmap.Target{Name: l.key}}, {l.level, hostmap.Target{Name: l.group, IsGroup: true}}}
	if l.group == "" {
		return all[:1]
	}
	return all
}

// A leaseTable records which of this process's leases the server should and should not have, and
// what must be sent to make that so.
type leaseTable struct {
	held        map[string]*lease // by id
	heldOnLevel map[int]int       // leaves out the leases that are set aside
	heldOnLane  map[lane]int

	// A release can be lost after it has succeeded, if a replica that had not seen it takes over.
	// An audit then finds the lease in its level's set, which gives only its id. So ended leases
	// are remembered for a while, to know which other sets they must be removed from.
	ended       map[string]*lease // by id
	endedQueue  []*lease          // the same leases, oldest first
	endedLevels map[int]bool      // the levels to audit

	toRelease []*lease // ended, and possibly still on the server
	toMove    []*lease // set aside or put back, which the server does not know yet
	toRenew   []*lease // what is left of a round of renewals
}

func newLeaseTable() leaseTable {
	return leaseTable{held: map[string]*lease{}, heldOnLevel: map[int]int{}, heldOnLane: map[lane]int{}}
}

func (t *leaseTable) hold(l *lease) {
	t.held[l.id] = l
	t.heldOnLevel[l.level]++
	for _, ln := range l.lanes() {
		t.heldOnLane[ln]++
	}
}

// end stops holding a lease, and queues its release if the server may have it. The lease need not
// be held: the server may have granted it in a reply that was lost.
func (t *leaseTable) end(l *lease, now time.Time) {
	if t.held[l.id] != nil {
		delete(t.held, l.id)
		if !l.aside {
			t.heldOnLevel[l.level]--
		}
		for _, ln := range l.lanes() {
			t.heldOnLane[ln]--
			if t.heldOnLane[ln] == 0 {
				delete(t.heldOnLane, ln)
			}
		}
	}
	if !l.sent {
		return
	}
	if t.ended == nil {
		t.ended, t.endedLevels = map[string]*lease{}, map[int]bool{}
	}
	l.endedAt = now
	t.ended[l.id] = l
	t.endedLevels[l.level] = true
	t.endedQueue = append(t.endedQueue, l)
	t.toRelease = append(t.toRelease, l)
}

// setAside queues a held lease to be taken out of its level's set, or to be put back.
func (t *leaseTable) setAside(l *lease, aside bool) {
	if t.held[l.id] == nil || l.aside == aside {
		return
	}
	l.aside = aside
	t.toMove = append(t.toMove, l)
	if aside {
		t.heldOnLevel[l.level]--
	} else {
		t.heldOnLevel[l.level]++
	}
}

// audit goes through the ids that the server listed in its levels' sets. It queues the removal of
// each lease that should not be there, because it has ended or is set aside.
func (t *leaseTable) audit(listed []string) {
	for _, id := range listed {
		if t.ended[id] != nil {
			t.toRelease = append(t.toRelease, t.ended[id])
		}
		if t.held[id] != nil && t.held[id].aside {
			t.toMove = append(t.toMove, t.held[id])
		}
	}
}

// anyMissing reports whether the server's list for these levels lacks a lease that should be in it.
//
// A lease is held only after the call that granted it, and calls do not overlap, so the list is
// never older than the grant. A lease that was granted by failing open is rightly found missing.
func (t *leaseTable) anyMissing(levels []int, listed []string) bool {
	missing := 0
	for _, l := range t.held {
		if !l.aside && slices.Contains(levels, l.level) {
			missing++
		}
	}
	for _, id := range listed {
		if t.held[id] != nil && !t.held[id].aside {
			missing--
		}
	}
	return missing > 0
}

// forgetEnded stops auditing the leases that ended before a time.
func (t *leaseTable) forgetEnded(before time.Time) {
	for len(t.endedQueue) > 0 && t.endedQueue[0].endedAt.Before(before) {
		delete(t.ended, t.endedQueue[0].id)
		t.endedQueue[0] = nil
		t.endedQueue = t.endedQueue[1:]
	}
	if len(t.endedQueue) == 0 { // An empty map would keep its memory.
		t.ended, t.endedQueue, t.endedLevels = nil, nil, nil
	}
}

// dropExpired is forgetEnded for leases that are left to expire on the server. It also drops
// their unsent releases.
func (t *leaseTable) dropExpired(before time.Time) {
	t.forgetEnded(before)
	t.toRelease = slices.DeleteFunc(t.toRelease, func(l *lease) bool { return l.endedAt.Before(before) })
}
