package hostmap

import (
	"context"
	"strconv"
	"time"
)

// An Event is what [Config.Observe] is told. Each Acquire and each task gives
// exactly one Admitted or Abandoned, and each Admitted is followed by exactly
// one Released.
type Event struct {
	Kind EventKind
	Key  string
	Task bool // a Map or Stream task, not an Acquire

	// Waited is the time from arrival to admission or refusal. Held is the time
	// from admission to release, and is set for Released alone.
	Waited, Held time.Duration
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

// stamp reads the clock only for an observer.
func (l *Limiter) stamp() time.Time {
	if l.cfg.Observe == nil {
		return time.Time{}
	}
	return time.Now()
}

func (l *Limiter) observeAbandoned(ctx context.Context, key string, task bool, since time.Time) {
	if l.cfg.Observe != nil {
		l.cfg.Observe(ctx, Event{Kind: Abandoned, Key: key, Task: task, Waited: time.Since(since)})
	}
}

// A watch follows one slot for the observer. A nil watch reports nothing.
type watch struct {
	observe func(context.Context, Event)
	ctx     context.Context
	event   Event
	start   time.Time
}

func (l *Limiter) newWatch(ctx context.Context, p permit, since time.Time) *watch {
	if l.cfg.Observe == nil {
		return nil
	}
	now := time.Now()
	e := Event{Kind: Admitted, Key: p.lane.Key(), Task: p.lane.Level() > 0, Waited: now.Sub(since)}
	return &watch{observe: l.cfg.Observe, ctx: ctx, event: e, start: now}
}

func (w *watch) admitted() {
	if w != nil {
		w.observe(w.ctx, w.event)
	}
}

func (w *watch) released() {
	if w != nil {
		w.event.Kind, w.event.Held = Released, time.Since(w.start)
		w.observe(w.ctx, w.event)
	}
}
