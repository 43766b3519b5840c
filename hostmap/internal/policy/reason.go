package policy

// A Reason says why work waits.
type Reason int

// The reasons. A Host gives those that are its own, and the others come from above.
const (
	NoReason Reason = iota
	HostFull
	GlobalFull
	Paced
	Paused
	OutOfQuota
	HostDown
	HeldByGroup
	HeldByFleet
)

// A Wait is a reason, and when it ends. Until is zero if that is not known.
type Wait struct {
	Reason Reason
	Until  Time
}

// Longer returns w, unless that is no wait, or other is known to last longer.
func (w Wait) Longer(other Wait) Wait {
	if w.Reason == NoReason || other.Until > w.Until {
		return other
	}
	return w
}

// note breaks a tie by the reasons, since the order of a host's policies is chance.
func (v *Verdict) note(w Wait) {
	if w.Reason > v.Reason {
		v.Wait = w.Longer(v.Wait)
	} else {
		v.Wait = v.Longer(w)
	}
}

// waitUntil allows no start before t. A policy holds work back only through this
// and allowOnly, so no wait is without its reason.
func (v *Verdict) waitUntil(now Time, r Reason, t Time) {
	if t > now {
		v.NotBefore = max(v.NotBefore, t)
		v.note(Wait{r, t})
	}
}

// allowOnly allows at most n more starts. If that is none, w says why.
func (v *Verdict) allowOnly(n int, w Wait) {
	v.Starts = min(v.Starts, n)
	if n <= 0 {
		v.note(w)
	}
}
