package hostmap

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// SetGroupRule gives one group its own cap or rate: see [Config.Group]. A field that
// is zero or negative comes from [Config.GroupRule], and the zero Rule deletes the
// group's rule. It acts at once, as [Limiter.SetRule] does.
func (l *Limiter) SetGroupRule(group string, r Rule) {
	if group != "" {
		l.core().SetRule(admit.Target{Name: group, IsGroup: true}, r.inner())
	}
}

// PauseGroup is [Limiter.Pause] for every key of a group. With a [Coordinator], it holds
// for the whole fleet.
func (l *Limiter) PauseGroup(group string, d time.Duration) {
	if group != "" && d > 0 {
		l.core().Pause(admit.Target{Name: group, IsGroup: true}, d)
	}
}

// ResumeGroup ends a group's pause. The pauses of its keys go on.
func (l *Limiter) ResumeGroup(group string) {
	if group != "" {
		l.core().Resume(admit.Target{Name: group, IsGroup: true})
	}
}

// Groups is [Limiter.Hosts] for groups. The counts are the sums over a group's keys,
// and Limit is zero for a group that has no cap. Reason is only ever the group's own:
// HostFull, Paced or Paused.
func (l *Limiter) Groups() map[string]HostStats { return l.hostStats(true) }
