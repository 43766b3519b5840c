package admit

import (
	"context"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// An Event is what the observer is told.
type Event struct {
	Kind         EventKind
	Key          string
	Task         bool
	Waited, Held time.Duration
	Outcome      policy.Outcome
}

// EventKind says what happened.
type EventKind int

// The kinds of event.
const (
	Admitted EventKind = iota
	Abandoned
	Released
)

// Abandoned tells the observer of a refusal. since is a Stamp of the arrival.
func (l *Limiter) Abandoned(ctx context.Context, key string, task bool, since time.Duration) {
	if l.cfg.Observe != nil {
		l.cfg.Observe(ctx, Event{Kind: Abandoned, Key: key, Task: task, Waited: l.Timestamp() - since})
	}
}

// Admitted tells the observer that the slot's holder goes ahead, and has Release
// tell it of the end. The holder calls it before it shares the slot.
func (s Slot) Admitted(ctx context.Context, since time.Duration) {
	l, ln := s.state.limiter, s.state.lane
	if l.cfg.Observe == nil {
		return
	}
	now := l.Timestamp()
	e := Event{Kind: Admitted, Key: ln.Key(), Task: ln.Level() > 0, Waited: now - since}
	s.state.watch = &watch{limiter: l, ctx: ctx, event: e, start: now}
	l.cfg.Observe(ctx, e)
}

// A watch is what the observer needs to be told when a slot ends.
type watch struct {
	limiter *Limiter
	ctx     context.Context
	event   Event
	start   time.Duration
}

func (w *watch) released(outcome policy.Outcome) {
	w.event.Kind, w.event.Outcome, w.event.Held = Released, outcome, w.limiter.Timestamp()-w.start
	w.limiter.cfg.Observe(w.ctx, w.event)
}

// Observed reports whether there is an observer.
func (l *Limiter) Observed() bool { return l.cfg.Observe != nil }
