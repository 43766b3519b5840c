package hostmap

import (
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// An Event tells [Config.Observe] that a piece of work started, ended or was
// refused. Each Acquire and each task gives exactly one Admitted or Abandoned, and
// each Admitted is followed by exactly one Released.
type Event struct {
	Kind EventKind
	Key  string
	Task bool // a task of Map, Stream or Queue, not an Acquire

	// Waited is how long the work waited until it got a slot or was refused. Held
	// is how long it kept the slot, and is set only for Released.
	Waited, Held time.Duration

	// Outcome is what was given to [Slot.Report]. It is set only for Released.
	Outcome Outcome
}

// EventKind says what happened in an [Event].
type EventKind int

const (
	// Admitted means that work got a slot. The slot is held while the observer
	// runs. A task then runs even if its context is cancelled meanwhile.
	Admitted EventKind = iota
	// Abandoned means that work will never start, because it was cancelled or
	// refused. It need not have waited at all.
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
