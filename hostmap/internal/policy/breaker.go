package policy

import (
	"slices"
	"time"
)

// ErrHostDown is the cause of the refusals of a host that has been given up on.
var ErrHostDown error = Cause("no request has reached the host for longer than GiveUpAfter")

const (
	failuresToBeDown = 3
	firstGap         = time.Second
	shortOutageGap   = 10 * time.Second // the longest, until a tenth of the outage is more
	maxGap           = time.Minute

	// URLs that hang collect in a live host's slots, so three failures in a row prove little.
	// A host that has answered lately gets this many tries before its work is refused. So
	// does a queue under a cap of one, whose tries all come from its head. More tries would
	// keep the work of a host that has just died waiting for longer.
	patientTries, lately = 5, 30 * time.Second

	// A try may hang, so that patience also ends after a time. Five timeouts of 30 s fit in it.
	patientFor = 5 * time.Minute
)

// tryPlaces are where in the queue the tries come from, in turn. Bad URLs come in
// runs, often at an end, so the next in line says little about the host.
var tryPlaces = [...]float64{0.625, 1, 0.375, 0.75, 0.125, 0.5, 0.875, 0.25}

// A breaker backs off from a host that cannot be reached, and in the end gives up.
type breaker struct {
	noopPolicy
	memory          // of requests alone, or tasks that send none would keep a host down
	unanswered int  // running requests that have reported nothing
	tasks      int  // that run
	liveUntil  Time // lately after the last answer
	streak
}

// A streak is a run of failures. since is the time of the one that brought the
// host down, or else of the last. Whatever starts after that one is a try.
type streak struct {
	failures       int // once the host is down, only tries add to them
	since, nextTry Time
	gap            time.Duration
	trying         []int // the levels that have a try under way
	wasLive        bool  // one of its first failures began lately after an answer
	taskFailed     bool  // a task has tried, and a request failed meanwhile
}

func (s *streak) down() bool               { return s.failures >= failuresToBeDown }
func (s *streak) failedTries() int         { return s.failures - failuresToBeDown }
func (s *streak) isTry(m *SlotRecord) bool { return s.down() && m.at > s.since }

func (r *breaker) givesUp(h *Host) Time { return After(r.since, h.settings.GiveUpAfter) }
func (r *breaker) sparesUntil() Time    { return After(r.since, maxGap) }
func (r *breaker) patientUntil() Time   { return After(r.since, patientFor) }

// restrict lets each level have its own try, since a task tries the host by
// sending a request.
func (r *breaker) restrict(h *Host, now Time, d LaneState, v Verdict) Verdict {
	if r.lapsed(now) {
		return v
	}
	if !r.down() {
		// The requests in flight may be about to bring the host down. A task that
		// started now would then hold its slot while it waited to be a try. But
		// those requests may never report, so the task waits only for a moment.
		if d.Level > 0 && r.failures > 0 && r.failures+r.unanswered >= failuresToBeDown {
			v.waitUntil(now, HostDown, r.nextTry)
		}
		return v
	}
	trying := slices.Contains(r.trying, d.Level)
	v.Down, v.Starts = true, min(v.Starts, 1)
	v.waitUntil(now, HostDown, r.nextTry)
	v.QueuePosition = tryPlaces[r.failedTries()%len(tryPlaces)]
	if trying {
		v.allowOnly(0, Wait{Reason: HostDown})
	}
	// Tasks wait for the end of a task's try, which may send no request at all.
	shut := now < r.nextTry || trying && d.Level == 0
	if shut && now >= r.givesUp(h) && !r.spares(h, now, d) {
		v.Refuse = ErrHostDown
	}
	return v
}

// spares reports whether a lane waits for its first try, however short GiveUpAfter
// is. A few failures must not condemn a queue that is longer than they are, nor
// the requests of tasks that have begun.
func (r *breaker) spares(h *Host, now Time, d LaneState) bool {
	switch {
	case r.failedTries() < patientTries && now < r.patientUntil() && (r.wasLive || h.limit() == 1 && d.Waiting > failuresToBeDown):
		return true
	case now >= r.sparesUntil() || r.taskFailed:
		return false
	case slices.ContainsFunc(r.trying, func(level int) bool { return level > 0 }):
		return true // that task's request may be among those that wait
	case d.Level > 0:
		return d.Waiting > failuresToBeDown
	}
	return r.failedTries() == 0 && (d.Waiting > failuresToBeDown || r.tasks > 0)
}

func (r *breaker) started(_ *Host, now Time, d LaneState, _ *SlotRecord) {
	if r.lapsed(now) {
		r.streak = streak{}
	}
	if d.Level == 0 {
		r.start(now)
		r.unanswered++
	} else {
		r.tasks++
	}
	if r.down() {
		r.trying = append(r.trying, d.Level)
	}
}

func (r *breaker) reported(_ *Host, now Time, report Report, m *SlotRecord) {
	switch {
	case report.Outcome == Served || report.Outcome == Overloaded:
		r.streak, r.liveUntil = streak{}, After(now, lately)
	case report.Outcome != Unreachable:
	case !r.down():
		r.streak = streak{wasLive: r.wasLive || m.at < r.liveUntil, failures: r.failures + 1, since: now, gap: firstGap, nextTry: After(now, firstGap)}
	case r.isTry(m):
		r.failures++
		r.gap = min(2*r.gap, max(shortOutageGap, (now-r.since)/10), maxGap)
	}
	r.settle(now, 0, m)
}

func (r *breaker) finished(_ *Host, now Time, d LaneState, m *SlotRecord) {
	if d.Level == 0 {
		r.finish(now)
	} else {
		r.tasks--
	}
	if !m.reported {
		r.settle(now, d.Level, m)
	}
}

// settle notes that a slot will tell nothing more. A request's try is followed by
// a gap even if it told nothing, as when its caller gave up first.
func (r *breaker) settle(now Time, level int, m *SlotRecord) {
	if level == 0 {
		r.unanswered--
	}
	if !r.isTry(m) {
		return
	}
	r.trying = slices.DeleteFunc(r.trying, func(l int) bool { return l == level })
	if level == 0 {
		r.nextTry = After(now, r.gap)
	} else if r.nextTry > m.at {
		r.taskFailed = true
	}
}

func (r *breaker) nextCheck(h *Host, now Time) Time {
	switch {
	case r.failures == 0 || r.lapsed(now):
		return r.liveUntil
	case !r.down():
		return r.ends()
	}
	first := EarliestAfter(now, EarliestAfter(now, Never, r.ends()), r.givesUp(h))
	if r.givesUp(h) <= now && !r.taskFailed {
		first = EarliestAfter(now, first, r.sparesUntil())
	}
	if r.givesUp(h) <= now && len(r.trying) > 0 && r.failedTries() < patientTries {
		first = EarliestAfter(now, first, r.patientUntil())
	}
	return first
}

func (r *breaker) resumed() { r.streak = streak{} }
