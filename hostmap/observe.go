package hostmap

import (
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// An Event is what [Config.Observe] is told. Each Acquire and each task gives
// exactly one Admitted or Abandoned, and each Admitted is followed by exactly
// one Released.
type Event struct {
	Kind EventKind
	Key  string
	Task bool // a task of Map, Stream or Queue, not an Acquire

	// Waited is the time from arrival to admission or refusal. Held is the time
	// from admission to release, and is set for Released alone.
	Waited, Held time.Duration

	// Outcome is what was given to [Slot.Report]. It is set for Released alone.
	Outcome Outcome
}

// EventKind says what happened.
type EventKind int

const (
	// Admitted means that a slot was taken. It is held while the observer runs.
	Admitted EventKind = iota
	// Abandoned means that a wait ended in a refusal, if only an immediate one.
	Abandoned
	// Released means that a slot was freed. The next holder's Admitted may
	// arrive first.
	Released
)

// String returns "admitted", "abandoned" or "released".
func (k EventKind) String() string {
	switch k {
	case Admitted:
		return "admitted"
	case Abandoned:
		return "abandoned"
	case Released:
		return "released"
	}
	return "EventKind(" + strconv.Itoa(int(k)) + ")"
}

func eventOf(e admit.Event) Event {
	return Event{Kind: EventKind(e.Kind), Key: e.Key, Task: e.Task, Waited: e.Waited, Held: e.Held, Outcome: Outcome(e.Outcome)}
}
