package sched_test

import (
	"maps"
	"slices"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// The model is the contract written the slow way: one list of waiters in order
// of arrival, scanned for each choice, and every count made afresh.
type model struct {
	cfg              sched.Config
	now              policy.Time
	waiting          []item
	running          []item
	groups           map[string]string // of each key: see groupPrefix
	rules            map[string]policy.Rule
	patterns         map[string]policy.Rule
	tasksSinceReport map[string]int
	paused           map[string]policy.Time
	buckets          map[place]bucket
	windows          map[string]window
	starts           int
	answered         map[string]policy.Time // until when a host counts as having answered recently
	wasLive          map[string]bool        // it had answered recently when its streak began
	streaks          map[string]streak
	lastProbe        map[string]policy.Time    // when the last probe by a request ended
	lastTask         map[string]policy.Time    // the start of the last task probe during which a request probe ended
	lastWork         map[string]policy.Time    // when the last request ended
	serviceTimes     map[place][]time.Duration // how long each slot was held
	chosen           place                     // see backlog

	offers []request // the lenders, as they were when borrowers were last chosen

	// For a fleet.
	asking   bool           // a batch is open
	asked    map[place]bool // in that batch
	outdated map[place]bool // changed since the batch was made
	parked   map[place]policy.Time
	levels   [levels]struct {
		parkedUntil, throttledUntil policy.Time
		freed                       int
	}
}

const levels = policy.MaxCommonLevel + 1

// A place names a lane: a key, or a group, on one level.
type place struct {
	level int
	key   string
}

// An item is one piece of work, waiting or running.
type item struct {
	place
	group                         string
	ticket, index, priority, cost int

	// For standstills.
	seq                 int64
	kind                activity.Kind
	borrower, preferred bool
	request             *request

	// For one that runs.
	record                                   *policy.SlotRecord
	since                                    policy.Time
	start                                    int
	reported, reportedQuota, answered, aside bool
}

func newModel(cfg sched.Config) *model {
	return &model{
		cfg: cfg, rules: map[string]policy.Rule{}, paused: map[string]policy.Time{},
		tasksSinceReport: map[string]int{}, patterns: map[string]policy.Rule{}, buckets: map[place]bucket{}, windows: map[string]window{},
		parked: map[place]policy.Time{}, asked: map[place]bool{}, outdated: map[place]bool{},
		answered: map[string]policy.Time{}, wasLive: map[string]bool{}, streaks: map[string]streak{}, lastProbe: map[string]policy.Time{}, lastTask: map[string]policy.Time{}, lastWork: map[string]policy.Time{}, serviceTimes: map[place][]time.Duration{},
	}
}

func count[T any](s []T, match func(T) bool) (n int) {
	for _, v := range s {
		if match(v) {
			n++
		}
	}
	return n
}

// at matches the items of a key, or of a group.
func at(p place) func(item) bool {
	return func(it item) bool { return it.level == p.level && (it.key == p.key || it.group == p.key) }
}

func on(level int) func(item) bool { return func(it item) bool { return it.level == level } }

// hostOpen reports whether the place's key and group have room for its best waiter.
func (m *model) hostOpen(p place) bool {
	it, _ := m.best(at(p))
	return m.roomFor(p, it.cost, it.borrower) > 0
}

func (m *model) levelRoom(level int) int {
	return m.levelLimit(level) - count(m.running, func(it item) bool { return it.level == level && !it.aside })
}

func (m *model) levelLimit(level int) int {
	if level > 0 && m.cfg.MaxTasks > 0 {
		return m.cfg.MaxTasks
	}
	return m.cfg.Global
}

func (m *model) levelOpen(level int) bool {
	return !m.asking && m.levelRoom(level) > 0 && m.levels[level].parkedUntil <= m.now
}

func (m *model) load(p place) int64 {
	switch m.cfg.Order {
	case sched.LeastBusy:
		return int64(count(m.running, at(p)))
	case sched.LongestQueue:
		return -int64(count(m.waiting, at(p)))
	case sched.FinishSoonest:
		return -m.backlog(p)
	}
	return 0
}

// best returns the first of the best waiters that match.
func (m *model) best(match func(item) bool) (best item, found bool) {
	loads := map[place]int64{}
	load := func(p place) int64 {
		if _, known := loads[p]; !known {
			loads[p] = m.load(p)
		}
		return loads[p]
	}
	for _, it := range m.waiting {
		switch {
		case !match(it):
		case it.borrower || best.borrower:
			if borrowsFirst(it, best) {
				best, found = it, true
			}
		case !found || it.priority > best.priority ||
			it.priority == best.priority && it.place != best.place && load(it.place) < load(best.place):
			best, found = it, true
		}
	}
	return best, found
}

func (m *model) next() (item, bool) { return m.nextFrom(0) }

func (m *model) nextFrom(first int) (item, bool) {
	for level := first; level < levels; level++ {
		borrowersOnly := !m.levelOpen(level)
		if borrowersOnly && (m.lenders() == 0 || m.levelRoom(level)+m.loans(place{level, ""}, m.levelLimit(level), true) <= 0) {
			continue
		}
		open := map[place]bool{}
		for _, it := range m.waiting {
			if _, known := open[it.place]; !known && it.level == level {
				open[it.place] = m.hostOpen(it.place) && m.parked[it.place] <= m.now
			}
		}
		it, ok := m.best(func(it item) bool { return open[it.place] })
		if ok && (it.borrower || !borrowersOnly) {
			return it, true
		}
	}
	return item{}, false
}

func (m *model) start(it item) *policy.SlotRecord {
	m.waiting = slices.DeleteFunc(m.waiting, func(w item) bool { return w == it })
	m.starts++
	it.record, it.since, it.start = new(policy.SlotRecord), m.now, m.starts
	m.streaks[it.key] = m.streak(it.key)
	m.running = append(m.running, it)
	m.spend(it)
	if it.group != "" {
		m.spend(item{place: place{it.level, it.group}, cost: 1})
	}
	m.forget()
	return it.record
}

func (m *model) finish(i int) {
	p := m.running[i].place
	m.ended(m.running[i])
	if p.level == 0 {
		m.lastWork[p.key] = m.now
	}
	m.serviceTimes[p] = append(m.serviceTimes[p], m.now-m.running[i].since)
	m.running = slices.Delete(m.running, i, i+1)
	m.outdate(p)
	m.levels[p.level].parkedUntil = 0
	m.levels[p.level].freed++
}

// usage returns what Hosts or Groups should say of key, and whether it should list it.
func (m *model) usage(key string) (u sched.Usage, inUse bool) {
	u.Limit, u.Interval = m.limit(key), m.interval(key)
	if m.paused[key] > m.now {
		u.PausedUntil = m.paused[key]
	}
	u.Wait, u.SpentUntil = m.why(key), m.spentUntil(key)
	u.Down = m.down(key)
	inUse = m.window(key).size > 0 || m.answered[key] > m.now || u.PausedUntil > 0 || len(m.streak(key)) > 0
	for level := range levels {
		p := place{level, key}
		running, waiting, sum := count(m.running, at(p)), count(m.waiting, at(p)), &u.Tasks
		if level == 0 {
			sum = &u.Requests
		}
		sum.Running += running
		sum.Waiting += waiting
		inUse = inUse || running+waiting > 0 || m.asked[p] || m.bucket(p).owed > 0
	}
	return u, inUse || m.rules[key] != policy.Rule{}
}

// forget drops what the contract says is not kept.
func (m *model) forget() {
	maps.DeleteFunc(m.parked, func(p place, _ policy.Time) bool { return count(m.waiting, at(p)) == 0 })
	for level := range levels {
		if count(m.waiting, on(level)) == 0 {
			m.levels[level].parkedUntil = 0
		}
	}
	unused := func(p place) bool {
		_, inUse := m.usage(p.key)
		return !inUse
	}
	maps.DeleteFunc(m.buckets, func(p place, _ bucket) bool { return unused(p) })
	maps.DeleteFunc(m.serviceTimes, func(p place, _ []time.Duration) bool { return m.cfg.Order != sched.FinishSoonest || unused(p) })
}
