package sched

import "cmp"

// noteRefusing has NextRefusal look at a lane whose verdict is a refusal.
func (s *Scheduler) noteRefusing(l *Lane) {
	if !l.refusing {
		l.refusing, s.refusing = true, append(s.refusing, l)
	}
}

// NextRefusal returns a ticket whose key or group refuses it, and why, or nil. The
// caller must withdraw it.
func (s *Scheduler) NextRefusal() (*Ticket, error) {
	for len(s.refusing) > 0 {
		last := len(s.refusing) - 1
		l := s.refusing[last]
		cause := s.refusal(l) // asked again, since the host may have come back
		if cause != nil && !l.host.isGroup {
			return l.queue[0].Value, cause
		}
		if cause != nil {
			s.noteKeysRefusing(l)
		}
		// A group stays beneath its keys, or each withdrawal would list them all again.
		if last == len(s.refusing)-1 {
			l.refusing, s.refusing[last], s.refusing = false, nil, s.refusing[:last]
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
	if l.host.linked() != nil {
		return cmp.Or(cause, s.refusal(l.groupLane()))
	}
	return cause
}

func (s *Scheduler) noteKeysRefusing(gl *Lane) {
	for h := gl.host.link.next; h != gl.host; h = h.link.next {
		for l := range h.lanes {
			if l.level == gl.level && l.Waiting > 0 {
				s.noteRefusing(l)
			}
		}
	}
}
