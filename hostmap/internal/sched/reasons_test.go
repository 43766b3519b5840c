package sched_test

import (
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// This is the model's account of why work waits, and of MaxPause.

// longest returns the first of the waits that end last.
func longest(waits []policy.Wait) (w policy.Wait) {
	for _, other := range slices.Backward(waits) {
		if other.Until >= w.Until {
			w = other
		}
	}
	return w
}

// ownWaits lists every reason for which a key or a group itself blocks a start.
func (m *model) ownWaits(p place, cost int) (waits []policy.Wait) {
	add := func(applies bool, r policy.Reason, until policy.Time) {
		if applies {
			waits = append(waits, policy.Wait{Reason: r, Until: until})
		}
	}
	switch o := m.streak(p.key); {
	case m.breakerRoom(p) > 0:
	case len(o) < 3:
		add(true, policy.HostDown, o[len(o)-1]+time.Second)
	case m.inGap(p.key):
		add(true, policy.HostDown, m.nextProbe(p.key))
	default:
		add(true, policy.HostDown, 0)
	}
	add(m.quotaRoom(p) <= 0, policy.OutOfQuota, m.quotaFitsAt(p))
	add(m.paused[p.key] > m.now, policy.Paused, m.paused[p.key])
	if interval := m.interval(p.key); interval > 0 {
		b := m.bucket(p)
		until := b.from
		for range b.owed + min(max(cost, 1), m.burst(p.key)) - m.burst(p.key) {
			until = policy.After(until, interval)
		}
		add(until > m.now, policy.Paced, until)
	}
	add(m.limit(p.key) > 0 && count(m.running, at(p)) >= m.limit(p.key), policy.HostFull, 0)
	return waits
}

// why returns what Hosts or Groups should say of key.
func (m *model) why(key string) policy.Wait {
	for level := range levels {
		p := place{level, key}
		first, waits := m.best(at(p))
		if !waits {
			continue
		}
		if isGroup(key) {
			if len(m.ownWaits(p, 1)) > 0 || level == m.deepestWaiting(key) {
				return longest(m.ownWaits(p, 1))
			}
			continue
		}
		all := m.ownWaits(p, first.cost)
		if first.group != "" {
			for _, w := range m.ownWaits(place{level, first.group}, 1) {
				all = append(all, policy.Wait{Reason: policy.HeldByGroup, Until: w.Until})
			}
		}
		if m.levelRoom(level) <= 0 {
			all = append(all, policy.Wait{Reason: policy.GlobalFull})
		}
		return longest(all)
	}
	return longest(m.ownWaits(place{0, key}, 1))
}

func (m *model) deepestWaiting(key string) (level int) {
	for _, it := range m.waiting {
		if it.group == key {
			level = max(level, it.level)
		}
	}
	return level
}

func (m *model) spentUntil(key string) policy.Time {
	if w := m.window(key); w.left == 0 {
		return w.reset
	}
	return 0
}

// quotaFitsAt is zero if only an answer can make room.
func (m *model) quotaFitsAt(p place) policy.Time {
	w := m.window(p.key)
	if w.left > 0 && w.size-(w.left-m.quotaRoom(p)) <= 0 {
		return 0
	}
	return w.reset
}

func (m *model) pausedTooLong(key string) bool {
	return m.cfg.MaxPause > 0 && max(m.paused[key], m.paused[m.groups[key]], m.spentUntil(key))-m.now > m.cfg.MaxPause
}
