package policy

import "time"

// memorySpan is how long what was learned about a host outlasts its last work.
const memorySpan = 5 * time.Minute

// A memory tells when a host has been without work for too long.
type memory struct {
	running  int // on all levels
	lastWork Time
}

func (m *memory) start(now Time)  { m.running, m.lastWork = m.running+1, now }
func (m *memory) finish(now Time) { m.running, m.lastWork = m.running-1, now }

func (m *memory) ends() Time { return After(m.lastWork, memorySpan) }

// lapsed is for a host that something else has kept from being forgotten.
func (m *memory) lapsed(now Time) bool { return m.running == 0 && m.ends() <= now }
