package journal

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// A Line is one record for the log.
type Line struct {
	sched.Notice
	at      policy.Time
	slots   *Slots // for the topics that are about slots
	dropped int    // if positive, the line is a summary of so many dropped lines
}

// Slots describes the slots of one cap, and names the code that took one of them.
type Slots struct {
	Tasks    bool // the slots are those of tasks, and not of requests
	Hosts    []string
	Count    int
	Held     time.Duration // how long the slot taken at CallSite has been held
	CallSite *CallSite
}

// wording has each topic's log level and message, and the summary for its dropped lines.
// topicStuck needs no summary, since a line that has no room is offered again later.
var wording = [numTopics]struct {
	level            slog.Level
	message, summary string
}{
	policy.LongPause:  {slog.LevelInfo, "paused, so nothing starts for it", "more pauses"},
	policy.QuotaSpent: {slog.LevelInfo, "the host's quota is spent", "more hosts have spent their quotas"},
	policy.WentDown:   {slog.LevelWarn, "the host is down, and one request at a time will try it", "more hosts are down"},
	policy.CameBack:   {slog.LevelInfo, "the host is back", "more hosts are back"},
	policy.CapLearned: {slog.LevelDebug, "learned a new cap for the host", "more caps were learned"},
	topicLent: {
		level:   slog.LevelWarn,
		message: "requests waited a second for slots whose callers are idle, and now borrow them; look for a body that is held open while another request is sent",
		summary: "more slots were lent",
	},
	topicStuck: {
		level:   slog.LevelWarn,
		message: "requests wait behind slots that have been held for long; if those are not long downloads, look for an unclosed response body",
	},
}

// Write logs the line. It runs the user's handler, so the caller must not hold the
// limiter's lock. epoch is the wall-clock time at which the scheduler's time was zero.
func (l Line) Write(logger *slog.Logger, epoch time.Time) {
	ctx, w := context.Background(), wording[l.Topic]
	if !logger.Enabled(ctx, w.level) {
		return
	}
	text, attrs := w.message, []slog.Attr{slog.String("host", l.Name)}
	if l.IsGroup {
		attrs[0].Key = "group"
	}
	switch {
	case l.dropped > 0:
		text, attrs = w.summary, []slog.Attr{slog.Int("count", l.dropped)}
	case l.slots != nil:
		attrs = l.slots.attrs()
		if l.slots.Tasks {
			text = "tasks wait behind others that have been running for long"
		}
	case l.Topic == policy.CapLearned:
		attrs = append(attrs, slog.Int("cap", l.Limit))
	case l.Topic == policy.LongPause, l.Topic == policy.QuotaSpent:
		until := epoch.Add(l.Until).Round(0) // Round(0) strips the monotonic reading.
		attrs = append(attrs, slog.Time("until", until), slog.Duration("for", (l.Until-l.at).Round(time.Second)))
		if l.AskedWait > 0 {
			attrs = append(attrs, slog.Duration("server_asked_for", l.AskedWait.Round(time.Second)))
		}
	}
	logger.LogAttrs(ctx, w.level, "hostlimit: "+text, attrs...)
}

func (s *Slots) attrs() []slog.Attr {
	attrs := []slog.Attr{
		slog.String("hosts", strings.Join(s.Hosts, ", ")),
		slog.Int("slots", s.Count),
		slog.Duration("held", s.Held.Round(time.Second)),
	}
	lines := s.CallSite.lines()
	if len(lines) > 0 {
		attrs = append(attrs, slog.String("taken_at", lines[0]))
	}
	if len(lines) > 1 {
		attrs = append(attrs, slog.String("called_from", strings.Join(lines[1:min(len(lines), 3)], ", ")))
	}
	return attrs
}
