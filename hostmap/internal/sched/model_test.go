package sched

import (
	"cmp"
	"slices"
	"time"
)

// The model is the contract written the slow way: one list of waiters in order
// of arrival, scanned for each choice, and every count made afresh.
type model struct {
	cfg       Config
	now       Time
	waiting   []item
	running   []item
	reserved  []place
	setAside  map[place]int
	rules     map[string]Rule
	paused    map[string]Time
	lastStart map[place]Time
	parked    map[place]Time
	levels    [depths]struct {
		parkedUntil Time
		maxReserved int
	}
}

const depths = 3

type place struct {
	depth int
	key   string
}

type item struct {
	place
	ticket, index, priority int
}

func newModel(cfg Config) *model {
	m := &model{
		cfg: cfg, rules: map[string]Rule{}, paused: map[string]Time{},
		lastStart: map[place]Time{}, parked: map[place]Time{}, setAside: map[place]int{},
	}
	for i := range m.levels {
		m.levels[i].maxReserved = maxAsking
	}
	return m
}

func count[T any](s []T, match func(T) bool) (n int) {
	for _, v := range s {
		if match(v) {
			n++
		}
	}
	return n
}

func at(p place) func(item) bool   { return func(it item) bool { return it.place == p } }
func on(depth int) func(item) bool { return func(it item) bool { return it.depth == depth } }

func (m *model) interval(key string) time.Duration {
	return cmp.Or(m.rules[key].Interval, m.cfg.Interval)
}

func (m *model) delayed(p place) bool {
	last, paced := m.lastStart[p]
	return m.paused[p.key] > m.now || m.parked[p] > m.now || paced && m.now-last < m.interval(p.key)
}

func (m *model) hostOpen(p place) bool {
	return count(m.running, at(p)) < cmp.Or(m.rules[p.key].Limit, m.cfg.PerHost) &&
		!slices.Contains(m.reserved, p) && !m.delayed(p)
}

func (m *model) levelOpen(depth int) bool {
	reserved := count(m.reserved, func(p place) bool { return p.depth == depth })
	lv := m.levels[depth]
	taken := count(m.running, on(depth))
	for _, p := range m.reserved {
		if p.depth == depth {
			taken += m.setAside[p]
		}
	}
	return taken < m.cfg.Global && reserved < lv.maxReserved && lv.parkedUntil <= m.now
}

func (m *model) load(p place) int {
	switch m.cfg.Order {
	case LeastBusy:
		return count(m.running, at(p))
	case LongestQueue:
		return -count(m.waiting, at(p))
	}
	return 0
}

// best returns the first of the best waiters that match.
func (m *model) best(match func(item) bool) (best item, found bool) {
	for _, it := range m.waiting {
		if match(it) && (!found || it.priority > best.priority ||
			it.priority == best.priority && m.load(it.place) < m.load(best.place)) {
			best, found = it, true
		}
	}
	return best, found
}

func (m *model) next() (item, bool) {
	for depth := range depths {
		if !m.levelOpen(depth) {
			continue
		}
		if it, ok := m.best(func(it item) bool { return it.depth == depth && m.hostOpen(it.place) }); ok {
			return it, true
		}
	}
	return item{}, false
}

func (m *model) reserve(p place) {
	m.reserved = append(m.reserved, p)
	m.setAside[p] = min(count(m.waiting, at(p)), cmp.Or(m.rules[p.key].Limit, m.cfg.PerHost)-count(m.running, at(p)),
		m.cfg.Global-count(m.running, on(p.depth)))
	if m.interval(p.key) > 0 {
		m.setAside[p] = 1
	}
}

func (m *model) start(it item) {
	m.waiting = slices.DeleteFunc(m.waiting, func(w item) bool { return w == it })
	m.running = append(m.running, it)
	delete(m.lastStart, it.place)
	if m.interval(it.key) > 0 {
		m.lastStart[it.place] = m.now
	}
	m.forget()
}

// usage returns what Hosts should say of key, and whether it should list it.
func (m *model) usage(key string) (u Usage, inUse bool) {
	u.Limit = cmp.Or(m.rules[key].Limit, m.cfg.PerHost)
	if m.paused[key] > m.now {
		u.PausedUntil = m.paused[key]
	}
	for depth := range depths {
		p := place{depth, key}
		c := Counts{count(m.running, at(p)), count(m.waiting, at(p))}
		u.add(depth, c)
		inUse = inUse || c != Counts{} || m.delayed(p) || slices.Contains(m.reserved, p)
	}
	return u, inUse || m.rules[key] != Rule{}
}

// forget drops what the contract says is not kept.
func (m *model) forget() {
	for p := range m.parked {
		if count(m.waiting, at(p)) == 0 {
			delete(m.parked, p)
		}
	}
	for depth := range depths {
		if count(m.waiting, on(depth)) == 0 {
			m.levels[depth].parkedUntil = 0
		}
	}
	for p := range m.lastStart {
		if _, inUse := m.usage(p.key); !inUse {
			delete(m.lastStart, p)
		}
	}
}
