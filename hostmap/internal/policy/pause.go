package policy

import "time"

// A pause blocks all levels of a host until a fixed time, as a Retry-After header asks.
// A new pause can move that time later, but never earlier.
type pause struct {
	noopPolicy
	until Time
}

// Pause lets nothing start for at least d, which must be positive.
func (h *Host) Pause(now Time, d time.Duration) {
	p := attach[pause](h)
	p.until = max(p.until, After(now, d))
}

// Unpause ends a pause. Unlike Resume, it leaves the other policies as they are.
func (h *Host) Unpause() { attach[pause](h).resumed() }

func (p *pause) restrict(_ *Host, now Time, _ LaneState, v Verdict) Verdict {
	if p.until > now {
		v.PausedUntil = p.until
		v.waitUntil(now, Paused, p.until)
	}
	return v
}

func (p *pause) nextCheck(*Host, Time) Time { return p.until }

func (p *pause) resumed() { p.until = 0 }

// A backoff picks the pauses for a host that rejects requests and names no time to wait.
// It is exponential backoff without jitter. After each pause one request probes the host.
// If that is rejected too, the pause doubles, and once a request is served, the backoff ends.
type backoff struct {
	noopPolicy
	delay     time.Duration // the length of the last pause; zero once the host has served
	pausedAt  Time          // when that pause began
	lastStart Time          // of a request
}

const (
	// firstPauseUnderQuota begins the backoff when a spent quota explains the rejection. It
	// costs little after a lone rejection, and still reaches a second within a run of seven.
	firstPauseUnderQuota = 20 * time.Millisecond

	// maxBackoff is where the doubling stops, and how long a backoff outlasts its pause.
	// More would spare a host that keeps rejecting, but notice its recovery later.
	maxBackoff = time.Minute

	// maxWaivedPause is the longest guessed pause that is skipped in favor of a learned cap.
	// More would idle less, but draw more rejections from a host that needs the pause.
	maxWaivedPause = time.Second
)

// backOff returns the pause to take for feedback whose Pause is only a guess.
func (h *Host) backOff(now Time, f Feedback, slot *SlotRecord) time.Duration {
	guess := f.Pause
	// Many servers reject in this way when requests are too many at once, or too close
	// together, which the learner cures without a pause. So the pause is waived until the
	// learned gap is as long. Only Overloaded is sure to widen the gap, and so to end the waiver.
	learnerMayCure := h.settings.MaxPerHost > 0 && f.Outcome == Overloaded && guess <= maxWaivedPause
	if learnerMayCure && attach[learnedCap](h).learner.Gap() < guess {
		return 0
	}
	b := attach[backoff](h)
	switch {
	case b.expires() <= now:
		b.delay = guess
	case slot.start > b.pausedAt:
		b.delay = max(guess, 2*min(b.delay, maxBackoff/2))
	default: // The request was already in flight when the last pause began, so it is no probe.
		return guess
	}
	b.pausedAt = now
	return b.delay
}

// expires returns when the backoff ends by itself. It outlasts its pause, so that the
// next rejection can double the delay.
func (b *backoff) expires() Time {
	if b.delay == 0 {
		return 0
	}
	return After(After(b.pausedAt, b.delay), maxBackoff)
}

// restrict lets one request probe whether the host is still rejecting. If that probe
// never reports, the next one goes after the same delay.
func (b *backoff) restrict(_ *Host, now Time, lane LaneState, v Verdict) Verdict {
	if lane.Level > 0 || b.expires() <= now {
		return v
	}
	v.Starts = min(v.Starts, 1)
	if b.lastStart > b.pausedAt {
		v.waitUntil(now, Paused, min(After(b.lastStart, b.delay), b.expires()))
	}
	return v
}

func (b *backoff) started(_ *Host, now Time, lane LaneState, _ *SlotRecord) {
	if lane.Level == 0 {
		b.lastStart = now
	}
}

func (b *backoff) reported(_ *Host, _ Time, r Report, _ *SlotRecord) {
	if r.Outcome == Served && !r.BackOff {
		b.delay = 0
	}
}

func (b *backoff) nextCheck(*Host, Time) Time { return b.expires() }

func (b *backoff) resumed() { b.delay = 0 }
