package policy

import "time"

// A backoff lengthens the pauses of a host that rejects and names no time.
type backoff struct {
	noopPolicy
	guess     time.Duration // the last pause; zero once the host has served
	guessedAt Time
	lastStart Time
}

// firstPauseUnderQuota costs little after a lone rejection, and reaches a second within a run of seven.
const firstPauseUnderQuota = 20 * time.Millisecond

// backOff returns the pause to take for a rejection whose Pause is a guess.
func (h *Host) backOff(now Time, f Feedback, m *SlotRecord) time.Duration {
	d := f.Pause
	// Many servers reject in this way for too many at once, or too close together.
	// Only Overloaded is sure to move the ladder, and so to end the waiver.
	if h.settings.MaxPerHost > 0 && f.Outcome == Overloaded && d <= time.Second && attach[learner](h).ladder.gap() < d {
		return 0
	}
	b := attach[backoff](h)
	switch {
	case b.nextCheck(h, now) <= now:
		b.guess, b.guessedAt = d, now
	case m.at > b.guessedAt:
		b.guess, b.guessedAt = max(d, 2*min(b.guess, maxGap/2)), now
	default: // it was in flight before the last pause began
		return d
	}
	return b.guess
}

// restrict lets one request find out whether the host is still rejecting. If that
// one never tells, the next goes after another guess.
func (b *backoff) restrict(h *Host, now Time, d LaneState, v Verdict) Verdict {
	if d.Level > 0 || b.nextCheck(h, now) <= now {
		return v
	}
	v.Starts = min(v.Starts, 1)
	if b.lastStart > b.guessedAt {
		v.waitUntil(now, Paused, min(After(b.lastStart, b.guess), b.nextCheck(h, now)))
	}
	return v
}

func (b *backoff) started(_ *Host, now Time, d LaneState, _ *SlotRecord) {
	if d.Level == 0 {
		b.lastStart = now
	}
}

func (b *backoff) reported(_ *Host, _ Time, r Report, _ *SlotRecord) {
	if r.Outcome == Served && !r.BackOff {
		b.guess = 0
	}
}

// nextCheck keeps the guess for a while after its pause, for the next answer to double.
func (b *backoff) nextCheck(*Host, Time) Time {
	if b.guess == 0 {
		return 0
	}
	return After(After(b.guessedAt, b.guess), maxGap)
}

func (b *backoff) resumed() { b.guess = 0 }
