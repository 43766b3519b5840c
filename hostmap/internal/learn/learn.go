// Package learn finds out how much one host can take: a cap on its concurrent requests
// and, if need be, a gap between their starts. It has no lock, clock or goroutine. Each
// time is given by the caller, as a distance from an epoch of its choice.
//
// A host shows overload in one of three ways, and each has its own part:
//
//   - It rejects requests, or fails. The search (search.go) then steps down quickly and
//     climbs back slowly, in the manner of AIMD. The noise filter (noise.go) keeps from
//     the search the failures that the host has at any load.
//   - It queues requests, so that all get slower. The latency controller (latency.go)
//     lowers the cap when latency rises with load.
//   - It leaves the excess requests unanswered, and serves the rest as fast as ever. The
//     overdue check (overdue.go) then takes back the last rise in load.
//
// A [Learner] feeds these parts, and the lowest of their caps is the one in force. Here
// load means the number of requests in flight, and a failure is an error or a timeout,
// which unlike a rejection may have nothing to do with load.
package learn

import (
	"cmp"
	"time"
)

// A Learner learns the cap and the gap of one host. The zero value has learned nothing.
type Learner struct {
	search     search
	noise      noiseFilter
	controller latencyController
	overdue    overdueCheck

	latency          Average       // of the requests that succeeded
	peakLoad         int           // the highest that NoteLoad was given
	timeoutsToIgnore int           // how many more timeouts in a row leave the cap alone
	lastSuccess      time.Duration // when it ended
}

// Bounds are the user's limits on what is learned. They may change between calls.
type Bounds struct {
	Initial int // the cap of a host about which nothing is known; at most Ceiling
	Ceiling int // the highest cap allowed
}

// A Request is what a Learner needs to know about one request.
type Request struct {
	Start time.Duration
	Load  int // how many were in flight at its start, itself included

	// LoadWithQueue is the load when its answer came, if other work was waiting
	// then. Otherwise it is zero.
	LoadWithQueue int
}

// An ErrorKind says how a request went wrong.
type ErrorKind int

const (
	// Rejection means that the host said it was overloaded.
	Rejection ErrorKind = iota
	// Failure means an error or a timeout, which load may or may not have caused.
	Failure
	// PossibleOutage is a Failure to reach a host that a circuit breaker watches.
	// Only the first of a run counts, because a lower cap or a gap would just
	// delay the breaker's probes.
	PossibleOutage
)

// ignoredTimeoutRounds is how many timeouts for each slot of the initial cap are ignored
// once they seem to come from URLs that hang. More would get through such URLs sooner,
// but press for longer on a host that is in fact overloaded.
const ignoredTimeoutRounds = 8

// Limit returns the cap in force.
func (l *Learner) Limit(b Bounds) int {
	limit := min(cmp.Or(l.controller.limit, b.Initial), l.search.limit(b.Ceiling))
	if l.overdue.cooldownLeft > 0 {
		limit = min(limit, l.fallbackLimit(b))
	}
	return limit
}

// fallbackLimit returns the cap to go back to when a rise in load is overdue.
func (l *Learner) fallbackLimit(b Bounds) int { return max(l.overdue.safeLoad, b.Initial) }

// Gap returns the least time between two starts, which may be zero.
func (l *Learner) Gap() time.Duration { return l.search.gap() }

// HasLearned reports whether the Learner knows anything that is worth keeping.
func (l *Learner) HasLearned() bool { return l.search.active || l.controller.limit != 0 }

// NoteLoad records how many requests or tasks run under the cap.
func (l *Learner) NoteLoad(load int) { l.peakLoad = max(l.peakLoad, load) }

// Started records a request's start, and reports whether the request is watched for
// being overdue. If so, the caller must call WatchEnded for it once.
func (l *Learner) Started(r Request, b Bounds) (watched bool) {
	// A host with stray failures or erratic latency has overdue requests under any cap.
	previous := &l.controller.previous
	erratic := previous.n > 0 && previous.variance() >= erraticVariance
	predictable := l.noise.odds < minOdds && !erratic
	return l.overdue.started(r, l.Limit(b), l.latency.Value(), predictable)
}

// WatchEnded records that a watched request has been answered, or has ended unanswered.
func (l *Learner) WatchEnded(r Request) { l.overdue.ended(r) }

// Failed records a request that went wrong at now, and may lower the cap or widen the gap.
func (l *Learner) Failed(now time.Duration, r Request, kind ErrorKind, b Bounds) {
	isFailure, elapsed := kind != Rejection, now-r.Start
	if isFailure && l.latency.Known() && elapsed > l.latency.Value() {
		l.sampleLatency(elapsed, r, b) // A slow failure may be the timeout of a queued request.
	}
	// If the cap played no part in a failure, a lower one would not help.
	unconstrained := r.Load <= 1 && r.LoadWithQueue == 0 && l.Gap() == 0
	inOutage := kind == PossibleOutage && l.noise.inRun
	if isFailure && unconstrained || inOutage {
		return
	}
	if l.noise.absorb() {
		return
	}

	limit := l.Limit(b)
	timedOut := isFailure && elapsed > shortGap
	switch {
	case timedOut && l.timeoutsToIgnore > 0:
		l.timeoutsToIgnore--
		return
	case timedOut && r.Load == 1 && limit == 1 && l.search.falling:
		// The request ran alone and still timed out, so these are probably URLs that hang,
		// and to wait for them one at a time would take long. If the host is instead still
		// busy with earlier requests, the cap falls again later.
		l.timeoutsToIgnore = ignoredTimeoutRounds * b.Initial
		l.search.moveTo(setting{n: b.Initial})
		return
	}

	// The search falls by one for each rejection, so it must not begin far above any
	// load that there has been.
	l.search.calibrate(min(limit, 2*l.peakLoad+4), cmp.Or(l.latency.Value(), elapsed))
	// The rejections of a host that serves nothing say no more about its capacity
	// than failures do.
	servesNothing := !l.latency.Known() || now-l.lastSuccess > 2*maxGap
	from := l.search.setting
	stepped := l.search.decrease(now, isFailure || servesNothing)
	l.noise.noteFall(&l.search, from, !stepped)
}

// Succeeded records a request that ended well at now, and may move the cap either way.
func (l *Learner) Succeeded(now time.Duration, r Request, b Bounds) {
	limit, searchLimit := l.Limit(b), l.search.limit(b.Ceiling)
	l.timeoutsToIgnore, l.lastSuccess = 0, now
	l.latency.Add(now - r.Start)
	l.noise.noteSuccess(&l.search)

	becameOverdue := l.overdue.succeeded(now, l.latency.Value())
	if becameOverdue && l.search.active && searchLimit > l.fallbackLimit(b) {
		// Otherwise the search would restore the same cap as soon as the cooldown ended.
		l.search.moveTo(setting{n: l.fallbackLimit(b)})
	}
	if l.overdue.freezes(limit) {
		return
	}
	l.sampleLatency(now-r.Start, r, b)
	if l.saturated(limit, r) && limit == searchLimit {
		l.search.succeeded(r.Start, b.Ceiling, l.latency.Value())
	}
}

// saturated reports whether the cap or the gap was delaying work when r was answered.
// A gap always counts, since it also delays a lone caller, who is never waiting at the
// time of its own answer.
func (l *Learner) saturated(limit int, r Request) bool {
	return r.LoadWithQueue >= limit || l.Gap() > 0
}

// sampleLatency gives the controller a latency, unless traffic is too light for it to
// say anything about the cap.
func (l *Learner) sampleLatency(latency time.Duration, r Request, b Bounds) {
	limit := l.Limit(b)
	state := capState{limit: limit, searchLimit: l.search.limit(b.Ceiling), ceiling: b.Ceiling, saturated: l.saturated(limit, r)}
	usesRaisedCap := limit > b.Initial && 2*r.Load > limit
	if state.saturated || usesRaisedCap {
		l.controller.sample(max(latency, time.Microsecond), r.Load, state)
	}
}

// An Average is the plain mean of its first few durations, and from then on an
// exponentially weighted moving average (EWMA).
type Average struct {
	value time.Duration
	n     int
}

// averageSpan is the inverse of a new value's weight. A longer span is steadier, and a
// shorter one follows a change sooner.
const averageSpan = 16

// Add includes d in the average.
func (a *Average) Add(d time.Duration) {
	a.n = min(a.n+1, averageSpan)
	a.value += (d - a.value) / time.Duration(a.n)
}

// Value returns the average, or zero if it is not Known.
func (a *Average) Value() time.Duration { return a.value }

// Known reports whether any value has been added.
func (a *Average) Known() bool { return a.n > 0 }
