package policy

import (
	"slices"
	"time"
)

// A breaker is a circuit breaker for a host that cannot be reached. After a few failures
// in a row the host is down (the circuit is open). One probe at a time then tests it
// (half-open), at gaps that grow by exponential backoff, and any answer closes the circuit.
//
// Unlike the usual breaker, it does not fail fast at first. Work waits until the host has
// been down for GiveUpAfter, and is refused only after that. Each level has its own probe,
// since a task can test the host only by sending a request of its own. While a probe is
// due but cannot start, as during a pause, the work keeps waiting past GiveUpAfter.
type breaker struct {
	noopPolicy
	expiry     expiry // counts only requests, or tasks that send none would keep a host down
	unanswered int    // running requests that have reported nothing
	tasks      int    // running tasks
	liveUntil  Time   // until then, the host counts as having answered recently
	streak
}

// A streak is the state of one run of failures. Any answer resets it.
type streak struct {
	failures int // once the host is down, only probes add to this

	// since is the time of the failure that brought the host down, and until then of the
	// latest failure. Whatever starts after the host went down is a probe.
	since Time

	nextProbe       Time          // no probe starts before this
	gap             time.Duration // from the end of one probe to the next
	probing         []int         // the levels that have a probe under way
	wasLive         bool          // a failure that brought the host down began soon after an answer
	taskProbeFailed bool          // a task has probed, and a request's probe got no answer meanwhile
}

const (
	// So many failures in a row bring a host down. Fewer would waste fewer slots on a dead
	// host, but stall a live one by chance more often.
	failuresToBeDown = 3

	// The gap doubles from firstProbeGap to shortOutageGap. After that it may be a tenth of
	// the outage, up to maxProbeGap. Longer gaps waste fewer requests, but notice a
	// recovery later.
	firstProbeGap, shortOutageGap, maxProbeGap = time.Second, 10 * time.Second, time.Minute

	// The short grace lets a lane wait this long for a first probe. More would allow for a
	// slower probe, but overrun a short GiveUpAfter further.
	shortGrace = time.Minute

	// URLs that hang collect in a live host's slots, so three failures in a row prove little.
	// A host that answered within recentAnswer of its failures gets a long grace of this many
	// probes. So does a queue under a cap of one, whose probes all come from its head. More
	// probes would keep the work of a host that has just died waiting for longer.
	longGraceProbes, recentAnswer = 5, 30 * time.Second

	// A probe may hang, so the long grace also ends after a time. Five timeouts of 30 s fit in it.
	longGrace = 5 * time.Minute
)

// probePositions are the values of Verdict.QueuePosition for successive probes. Bad URLs
// come in runs, often at an end of the queue, so the next in line says little about the host.
var probePositions = [...]float64{0.625, 1, 0.375, 0.75, 0.125, 0.5, 0.875, 0.25}

func (s *streak) down() bool                    { return s.failures >= failuresToBeDown }
func (s *streak) failedProbes() int             { return s.failures - failuresToBeDown }
func (s *streak) isProbe(slot *SlotRecord) bool { return s.down() && slot.start > s.since }

func (s *streak) giveUpAt(h *Host) Time { return After(s.since, h.settings.GiveUpAfter) }
func (s *streak) shortGraceEnds() Time  { return After(s.since, shortGrace) }
func (s *streak) longGraceEnds() Time   { return After(s.since, longGrace) }

func (b *breaker) restrict(h *Host, now Time, lane LaneState, v Verdict) Verdict {
	if b.expiry.expired(now) {
		return v
	}
	if !b.down() {
		// The requests in flight may be about to bring the host down. A task that started
		// now would then hold its slot while its request waited to be a probe. But those
		// requests may never report, so the task waits only for a moment.
		mayGoDown := b.failures > 0 && b.failures+b.unanswered >= failuresToBeDown
		if lane.Level > 0 && mayGoDown {
			v.waitUntil(now, HostDown, b.nextProbe)
		}
		return v
	}
	v.Down, v.Starts = true, min(v.Starts, 1)
	v.waitUntil(now, HostDown, b.nextProbe)
	v.QueuePosition = probePositions[b.failedProbes()%len(probePositions)]
	probing := slices.Contains(b.probing, lane.Level)
	if probing {
		v.allowOnly(0, Wait{Reason: HostDown})
	}
	// Tasks are not refused just because a task is probing, since it may send no request at all.
	blocked := now < b.nextProbe || probing && lane.Level == 0
	if blocked && now >= b.giveUpAt(h) && !b.inGrace(h, now, lane) {
		v.Refuse = ErrHostDown
	}
	return v
}

// inGrace reports whether a lane's work still waits for a probe, although GiveUpAfter has
// passed. A few failures must not get a queue refused that is longer than they are, nor the
// requests of tasks that have already begun.
func (b *breaker) inGrace(h *Host, now Time, lane LaneState) bool {
	longQueue := lane.Waiting > failuresToBeDown
	getsLongGrace := b.wasLive || h.limit() == 1 && longQueue
	switch {
	case getsLongGrace && b.failedProbes() < longGraceProbes && now < b.longGraceEnds():
		return true
	case now >= b.shortGraceEnds() || b.taskProbeFailed:
		return false
	case slices.ContainsFunc(b.probing, func(level int) bool { return level > 0 }):
		return true // The probing task's request may be among those that wait.
	case lane.Level > 0:
		return longQueue
	}
	return b.failedProbes() == 0 && (longQueue || b.tasks > 0)
}

func (b *breaker) started(_ *Host, now Time, lane LaneState, _ *SlotRecord) {
	if b.expiry.expired(now) {
		b.streak = streak{}
	}
	if lane.Level == 0 {
		b.expiry.start(now)
		b.unanswered++
	} else {
		b.tasks++
	}
	if b.down() {
		b.probing = append(b.probing, lane.Level)
	}
}

func (b *breaker) reported(_ *Host, now Time, r Report, slot *SlotRecord) {
	switch {
	case r.Outcome.answered():
		b.streak, b.liveUntil = streak{}, After(now, recentAnswer)
	case r.Outcome != Unreachable:
	case !b.down():
		b.streak = streak{
			failures: b.failures + 1, since: now,
			gap: firstProbeGap, nextProbe: After(now, firstProbeGap),
			wasLive: b.wasLive || slot.start < b.liveUntil,
		}
	case b.isProbe(slot):
		b.failures++
		b.gap = min(2*b.gap, max(shortOutageGap, (now-b.since)/10), maxProbeGap)
	}
	b.settle(now, 0, slot)
}

func (b *breaker) finished(_ *Host, now Time, lane LaneState, slot *SlotRecord) {
	if lane.Level == 0 {
		b.expiry.finish(now)
	} else {
		b.tasks--
	}
	if !slot.reported {
		b.settle(now, lane.Level, slot)
	}
}

// settle records that a slot will report nothing more. A request's probe is followed by
// a gap even if it had no outcome, as when its caller gave up first.
func (b *breaker) settle(now Time, level int, slot *SlotRecord) {
	if level == 0 {
		b.unanswered--
	}
	if !b.isProbe(slot) {
		return
	}
	b.probing = slices.DeleteFunc(b.probing, func(l int) bool { return l == level })
	if level == 0 {
		b.nextProbe = After(now, b.gap)
	} else if b.nextProbe > slot.start {
		b.taskProbeFailed = true
	}
}

// nextCheck includes each time at which waiting work may come to be refused.
func (b *breaker) nextCheck(h *Host, now Time) Time {
	switch {
	case b.failures == 0 || b.expiry.expired(now):
		return b.liveUntil
	case !b.down():
		return b.expiry.deadline()
	}
	first := EarliestAfter(now, Never, b.expiry.deadline())
	if now < b.giveUpAt(h) {
		return min(first, b.giveUpAt(h))
	}
	if !b.taskProbeFailed {
		first = EarliestAfter(now, first, b.shortGraceEnds())
	}
	if len(b.probing) > 0 && b.failedProbes() < longGraceProbes {
		first = EarliestAfter(now, first, b.longGraceEnds())
	}
	return first
}

func (b *breaker) resumed() { b.streak = streak{} }
