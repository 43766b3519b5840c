package sched

import (
	"iter"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Cap identifies the slots that one limit counts: those of a key or a group on one
// level, or all of a level's. It is comparable.
type Cap struct {
	Level int
	Lane  *Lane // nil for the whole level
}

// Caps yields the caps that count the lane's work, narrowest first: its key's, its group's
// if it has one, and its level's. The lane must have work.
func (l *Lane) Caps() iter.Seq[Cap] {
	return func(yield func(Cap) bool) {
		level, gl := l.Level(), l.Group()
		if !yield(Cap{level, l}) {
			return
		}
		if gl == nil || yield(Cap{level, gl}) {
			yield(Cap{Level: level})
		}
	}
}

// Blocks reports whether some waiter cannot start until one of the cap's slots is freed.
func (s *Scheduler) Blocks(c Cap) bool {
	if c.Lane == nil {
		lv := s.levels[c.Level]
		return len(lv.ready) > 0 && s.LevelRoom(c.Level) <= 0
	}
	state := c.Lane.state(c.Lane.NextCost())
	state.Lent = 0 // A cap that only a borrower can pass is still full.
	w := s.verdictAt(c.Lane.host, s.now, state).Wait
	return c.Lane.hasCandidate() && w.Reason != policy.NoReason && w.Until == 0
}

// WaitsForTime reports whether the lane's next start is delayed until a known time. It is
// false for a nil lane.
func (s *Scheduler) WaitsForTime(l *Lane) bool {
	return l != nil && s.verdict(l, l.NextCost()).Until > 0
}

// HostBlocked reports whether the lane's last waiter waits for its key or its group, and not
// just for the level's cap.
func (s *Scheduler) HostBlocked(l *Lane) bool { return s.hostRoom(l, l.NextCost()) < l.Waiting }
