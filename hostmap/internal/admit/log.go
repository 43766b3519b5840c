package admit

import "github.com/hostlimit/hostlimit/hostmap/internal/journal"

// An CallSite is the user's call behind some work.
type CallSite = journal.CallSite

// here returns the origin of its caller's work, or nil if there is no logger.
func (l *Limiter) here() *CallSite {
	if l.journal == nil {
		return nil
	}
	return journal.Caller()
}

// writeLog has a goroutine of its own, since whoever brings the news holds a slot,
// which a slow handler must not keep from others.
func (l *Limiter) writeLog() {
	l.mu.Lock()
	l.catchUpLocked()
	lines, epoch := l.journal.Take(), l.clock.epoch
	l.dispatchAndUnlock(nil)
	if len(lines) == 0 {
		return
	}
	// There is no caller to pass a handler's panic on to, and nothing stops a Goexit.
	defer func() { go l.writeLog() }()
	for _, line := range lines {
		CatchPanic(func() { line.Write(l.cfg.Logger, epoch) }, func(*PanicError) {})
	}
}
