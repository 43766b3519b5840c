package sched

import "cmp"

// queueRefusal makes NextRefusal examine a lane whose waiters may have to be refused.
func (s *Scheduler) queueRefusal(l *Lane) {
	if !l.refusing {
		l.refusing = true
		s.refusing = append(s.refusing, l)
	}
}

// NextRefusal returns a ticket that must be refused because of its key or its group, and
// the cause. The caller must withdraw it. The ticket is nil if there are no more.
func (s *Scheduler) NextRefusal() (*Ticket, error) {
	for len(s.refusing) > 0 {
		last := len(s.refusing) - 1
		l := s.refusing[last]
		// Check again, since the host may have recovered after the lane was queued.
		cause := s.refusal(l)
		if cause != nil && !l.host.isGroup {
			return l.queue[0].Value, cause
		}
		if cause != nil {
			s.queueKeyRefusals(l)
		}
		// If a group has just pushed its keys' lanes, it stays on the stack beneath them.
		// Otherwise each withdrawal would queue the group again, and all its keys with it.
		if last == len(s.refusing)-1 {
			l.refusing = false
			s.refusing[last] = nil
			s.refusing = s.refusing[:last]
		}
	}
	s.refusing = nil
	return nil, nil
}

// refusal returns why the lane's best waiter must be refused, or nil.
func (s *Scheduler) refusal(l *Lane) error {
	if l.Waiting == 0 {
		return nil
	}
	cause := s.verdict(l, l.NextCost()).Refuse
	if l.host.activeGroup() != nil {
		return cmp.Or(cause, s.refusal(l.groupLane()))
	}
	return cause
}

// queueKeyRefusals calls queueRefusal for each of a group's keys that has waiters on the
// level of gl, the group's lane.
func (s *Scheduler) queueKeyRefusals(gl *Lane) {
	for h := gl.host.link.next; h != gl.host; h = h.link.next {
		for l := range h.lanes {
			if l.level == gl.level && l.Waiting > 0 {
				s.queueRefusal(l)
			}
		}
	}
}
