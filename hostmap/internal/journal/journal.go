// Package journal decides what a limiter logs. A Journal has no lock, clock or
// goroutine: its owner takes its lines away to write them.
package journal

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// These topics are about slots. The others are a host's.
const (
	stuck = policy.NumTopics + iota
	lent
	topics // how many there are
)

const (
	perSecond = 3  // lines on one topic; the rest are counted
	maxLines  = 64 // that wait for a slow handler
)

// A Journal holds the lines that are yet to be written.
type Journal struct {
	sched   *sched.Scheduler
	lines   []Line
	topics  [topics]topic
	writing bool // from when WantsWriter says so, until Take returns nothing
}

// A topic counts the lines of the second that ends at until.
type topic struct {
	until         policy.Time
	kept, leftOut int
}

// New returns a journal that listens to s.
func New(s *sched.Scheduler) *Journal {
	j := &Journal{sched: s}
	s.OnNotice(func(n sched.Notice) { j.addOrCount(Line{Notice: n}) })
	return j
}

// AddStuck adds a line for slots that have been held for long while work waits. It
// reports false if there is no room for the line.
func (j *Journal) AddStuck(s *Slots) bool {
	return j.add(Line{Notice: sched.Notice{Topic: stuck}, slots: s})
}

// AddLent adds a line for slots that have just been lent.
func (j *Journal) AddLent(s *Slots) { j.addOrCount(Line{Notice: sched.Notice{Topic: lent}, slots: s}) }

func (j *Journal) addOrCount(l Line) {
	if !j.add(l) {
		j.topics[l.Topic].leftOut++
	}
}

// add reports false if there is no room for the line.
func (j *Journal) add(l Line) bool {
	l.at = j.sched.Now()
	t := &j.topics[l.Topic]
	if l.at >= t.until && t.leftOut == 0 {
		*t = topic{until: policy.After(l.at, time.Second)}
	}
	if t.kept == perSecond || len(j.lines) >= maxLines {
		return false
	}
	t.kept++
	j.lines = append(j.lines, l)
	return true
}

// countsDue returns when a count of the lines that were left out must be written.
func (j *Journal) countsDue() policy.Time {
	first := policy.Never
	for _, t := range j.topics {
		if t.leftOut > 0 {
			first = min(first, t.until)
		}
	}
	return first
}

// NextAlarm returns the first time at which Ring has work to do, or Never.
func (j *Journal) NextAlarm() policy.Time {
	if len(j.lines) >= maxLines { // the writer's Take will bring the counts back
		return policy.Never
	}
	return j.countsDue()
}

// FireAlarms adds the lines that time has brought.
func (j *Journal) FireAlarms() {
	now := j.sched.Now()
	for i, t := range j.topics {
		if t.leftOut > 0 && t.until <= now && len(j.lines) < maxLines {
			j.lines = append(j.lines, Line{Notice: sched.Notice{Topic: policy.Topic(i)}, at: now, leftOut: t.leftOut})
			j.topics[i] = topic{}
		}
	}
}

// WantsWriter reports whether the caller must start a goroutine that calls Take.
// There is one at a time, which keeps the lines in order.
func (j *Journal) WantsWriter() bool {
	wanted := len(j.lines) > 0 && !j.writing
	j.writing = j.writing || wanted
	return wanted
}

// Take returns the lines to write. If there are none, the writer must end.
func (j *Journal) Take() (lines []Line) {
	lines, j.lines = j.lines, nil
	j.writing = len(lines) > 0
	return lines
}
