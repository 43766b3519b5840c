// Package journal decides what a limiter logs, and limits the rate of each topic. A
// Journal has no lock, clock or goroutine. It only collects lines, which its owner takes
// and writes outside the lock.
package journal

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// These topics are about slots. They follow those of package policy, which are about hosts.
const (
	topicStuck = policy.NumTopics + iota
	topicLent
	numTopics
)

const (
	// linesPerSecond limits each topic. Further lines are only counted, which loses their
	// detail, but keeps an outage of thousands of hosts from flooding the log.
	linesPerSecond = 3
	// maxLines bounds the lines that wait to be written. More would ride out a slower
	// handler, and use more memory when it is stuck.
	maxLines = 64
)

// A Journal collects the lines that are yet to be written.
type Journal struct {
	sched   *sched.Scheduler
	lines   []Line
	windows [numTopics]window
	writing bool // from when WantsWriter returns true until Take returns no lines
}

// A window counts one topic's lines in the second that ends at until. If it has dropped
// any, it lasts until FireAlarms has logged their number.
type window struct {
	until         policy.Time
	kept, dropped int
}

// New returns a journal that logs the notices of s.
func New(s *sched.Scheduler) *Journal {
	j := &Journal{sched: s}
	s.OnNotice(func(n sched.Notice) { j.addOrCount(Line{Notice: n}) })
	return j
}

// AddStuck adds a line for slots that have been held for long while work waits. It
// reports false if there is no room for the line.
func (j *Journal) AddStuck(s *Slots) bool {
	return j.add(Line{Notice: sched.Notice{Topic: topicStuck}, slots: s})
}

// AddLent adds a line for slots that have just been lent.
func (j *Journal) AddLent(s *Slots) {
	j.addOrCount(Line{Notice: sched.Notice{Topic: topicLent}, slots: s})
}

// addOrCount adds a line, or counts it as dropped if there is no room for it.
func (j *Journal) addOrCount(l Line) {
	if !j.add(l) {
		j.windows[l.Topic].dropped++
	}
}

// add stamps a line with the time and queues it. It reports false if the topic's rate or
// maxLines leaves no room for it.
func (j *Journal) add(l Line) bool {
	l.at = j.sched.Now()
	w := &j.windows[l.Topic]
	if l.at >= w.until && w.dropped == 0 {
		*w = window{until: policy.After(l.at, time.Second)}
	}
	if w.kept == linesPerSecond || len(j.lines) >= maxLines {
		return false
	}
	w.kept++
	j.lines = append(j.lines, l)
	return true
}

// NextAlarm returns the first time at which FireAlarms has work to do, or Never.
func (j *Journal) NextAlarm() policy.Time {
	first := policy.Never
	if len(j.lines) >= maxLines {
		// There is no room for a summary. The owner asks again after the writer's next Take.
		return first
	}
	for _, w := range j.windows {
		if w.dropped > 0 {
			first = min(first, w.until)
		}
	}
	return first
}

// FireAlarms adds a summary line for each window that has ended with lines dropped.
func (j *Journal) FireAlarms() {
	now := j.sched.Now()
	for i, w := range j.windows {
		if w.dropped > 0 && w.until <= now && len(j.lines) < maxLines {
			j.lines = append(j.lines, Line{Notice: sched.Notice{Topic: policy.Topic(i)}, at: now, dropped: w.dropped})
			j.windows[i] = window{}
		}
	}
}

// WantsWriter reports whether the caller must start a goroutine that calls Take. There is
// only one such writer at a time, so that lines are written in sequence.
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
