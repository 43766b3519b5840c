package policy

import "time"

// A scout watches the requests that are sent when the load rises. Some hosts leave as
// many unanswered as were added, in an accept queue, and serve the rest as fast as ever.
// So the cap rises no further until they are answered, and goes back if they are overdue.
type scout struct {
	began, until Time // the watched requests started between these
	open         int  // how many of them have no answer
	from, to     int  // the load before and after the rise
	back         int  // the load before the last rise that was overdue
	rest, left   int  // in successes: how long the cap stays there, and what remains of that
}

const (
	// A request is overdue after so many times the usual latency. Fewer would take chance
	// for a queue more often, and more would come later than a short timeout.
	overdue = 4

	// Above this variance in the logarithm of latency, overdue requests are usual, so none
	// is watched. More would slow hosts with unequal times, and less would miss more queues.
	unequal = 1

	// Which request gets a new connection is chance, so all are watched that start within
	// this part of the usual latency. A longer watch takes in more that are slow anyway.
	watchedPart = 8

	// The rest doubles while rises from about the same load are overdue. A longer one loses
	// fewer requests to timeouts, and a shorter one ends sooner if the host has grown.
	leastScoutRest, longestScoutRest = successesPerSlot, 32 * successesPerSlot
)

// waiting reports whether most of the added slots have yet to bring an answer.
func (s *scout) waiting() bool { return s.open > 0 && 2*s.open > s.to-s.from }

// holds reports whether a cap must stay as it is.
func (s *scout) holds(limit int) bool { return s.waiting() || s.left > 0 && limit >= s.back }

// started takes a request that starts under a cap of limit.
func (s *scout) started(m *SlotRecord, limit int, usual time.Duration, steady bool) {
	s.to = min(s.to, limit)
	if steady && m.load > s.to && m.at > s.until && !s.waiting() {
		s.began, s.until, s.open, s.from = m.at, After(m.at, usual/watchedPart), 0, s.to
	}
	s.to, m.watched = max(s.to, m.load), m.at <= s.until && s.until > 0
	if m.watched {
		s.open++
	}
}

// ended takes a request's answer, or its end if it had none.
func (s *scout) ended(m *SlotRecord) {
	if m.watched && m.at >= s.began && s.open > 0 {
		s.open--
	}
	m.watched = false
}

// served takes any success, and reports whether a rise has become overdue.
func (s *scout) served(now Time, usual time.Duration) bool {
	s.left = max(s.left-1, 0)
	if !s.waiting() || now-s.began <= times(overdue, usual) {
		return false
	}
	if float64(s.from) > stepRatio*float64(s.back) {
		s.rest = 0
	}
	s.rest = min(max(2*s.rest, leastScoutRest), longestScoutRest)
	s.open, s.back, s.left = 0, s.from, s.rest
	return true
}
