package admit

import (
	"context"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/journal"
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

// Abandoned tells the observer of a refusal. since is the Timestamp of the work's arrival.
func (l *Limiter) Abandoned(ctx context.Context, key string, task bool, since time.Duration) {
	if l.cfg.Observe != nil {
		l.cfg.Observe(ctx, Event{Kind: Abandoned, Key: key, Task: task, Waited: l.Timestamp() - since})
	}
}

// Admitted tells the observer that the slot's work starts, and arranges for Release to
// report its end. It writes to the slot without the lock, so the holder must call it
// before sharing the slot with another goroutine.
func (s Slot) Admitted(ctx context.Context, since time.Duration) {
	l, ln := s.state.limiter, s.state.lane
	if l.cfg.Observe == nil {
		return
	}
	now := l.Timestamp()
	e := Event{Kind: Admitted, Key: ln.Key(), Task: ln.Level() > 0, Waited: now - since}
	s.state.observation = &observation{limiter: l, ctx: ctx, event: e, start: now}
	l.cfg.Observe(ctx, e)
}

// admittedOrRelease calls Admitted. If the observer panics, the caller of Acquire never
// gets the slot, so it is released here.
func (s Slot) admittedOrRelease(ctx context.Context, since time.Duration) {
	unclaimed := s
	defer func() { unclaimed.Release(nil) }()
	s.Admitted(ctx, since)
	unclaimed = Slot{}
}

// An observation keeps what is needed to tell the observer of a slot's release.
type observation struct {
	limiter *Limiter
	ctx     context.Context
	event   Event
	start   time.Duration
}

func (o *observation) released(outcome policy.Outcome) {
	o.event.Kind, o.event.Outcome = Released, outcome
	o.event.Held = o.limiter.Timestamp() - o.start
	o.limiter.cfg.Observe(o.ctx, o.event)
}

// Observed reports whether there is an observer.
func (l *Limiter) Observed() bool { return l.cfg.Observe != nil }

// callSite records the current stack, so that the log can name the user's line that asked
// for some work. It returns nil if there is no logger.
func (l *Limiter) callSite() *journal.CallSite {
	if l.journal == nil {
		return nil
	}
	return journal.NewCallSite()
}

// writeLog writes the journal's lines until none are left. It has a goroutine of its own,
// because the goroutine that caused a line may hold a slot, which a slow handler would
// keep from others.
func (l *Limiter) writeLog() {
	l.mu.Lock()
	l.catchUpLocked()
	lines, epoch := l.journal.Take(), l.clock.epoch
	l.dispatchAndUnlock(nil)
	if len(lines) == 0 {
		return
	}
	// A handler's panic is dropped, since there is no caller to pass it on to. A Goexit
	// cannot be stopped, so the next lines are left to a new goroutine, which a deferred
	// call starts.
	defer func() { go l.writeLog() }()
	for _, line := range lines {
		CatchPanic(func() { line.Write(l.cfg.Logger, epoch) }, func(*PanicError) {})
	}
}
