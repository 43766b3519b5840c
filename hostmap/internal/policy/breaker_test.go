package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// A breakerStep is some events at one time, and what the host then allows.
//
// An event is a verb and a slot's name. "+" starts the slot and "-" ends it. "!",
// "=" and "~" report Unreachable, Served and Overloaded, and "?" NoOutcome. A name
// that begins with T is a task's.
type breakerStep struct {
	second          time.Duration
	events          string
	requests, tasks string // how many may start, or "refused"
	nextCheck       time.Duration
}

func TestBreaker(t *testing.T) {
	const fail, idle = "+a !a -a ", -1
	down := []breakerStep{{0, fail + fail + fail, "0", "0", 10}}
	for name, steps := range map[string][]breakerStep{
		"three in a row": {
			{0, fail + fail, "4", "4", 300},
			{1, "+a =a -a", "4", "4", 31},
			{2, fail + fail + "+a ~a -a " + fail + fail, "4", "4", 302},
			{3, "+a ?a -a +a -a", "4", "4", 303},
			{4, fail, "0", "0", 14},
		},
		"gaps double, and then it gives up": slices.Concat(down, []breakerStep{
			{1, "", "1", "1", 10},
			{1, "+a", "0", "1", 10},
			{2, "!a -a", "0", "0", 10},
			{3, "", "0", "0", 10},
			{4, fail, "0", "0", 10},
			{9, fail, "0", "0", 10},
			{10, "", "refused", "refused", 60},
			{17, "", "1", "1", 60},
			{17, "+a", "refused", "1", 60},
			{17, "+T", "0", "0", 60},
			{18, "=a", "3", "3", 48},
		}),
		"tasks are refused only once a request has failed": slices.Concat(down, []breakerStep{
			{20, "+T", "1", "0", 60},
			{21, "-T +T +a", "0", "0", 60},
			{22, "!a -a -T", "refused", "refused", 322},
		}),
		"tasks alone keep no host down": slices.Concat(down, []breakerStep{
			{299, "+T -T +T", "1", "0", 300},
			{300, "", "4", "3", idle},
		}),
		"a probe ends with its streak": slices.Concat(down, []breakerStep{
			{1, "+T +a =a -a " + fail + fail + fail, "0", "0", 11},
			{2, "", "1", "1", 11},
			{2, "+TU -T", "1", "0", 11},
		}),
		"a late failure widens no gap": {
			{0, "+a +b +c +d !a !b !c -a -b -c", "0", "0", 10},
			{1, "!d -d", "1", "1", 10},
		},
		"a probe that reports nothing repeats the gap": slices.Concat(down, []breakerStep{
			{1, "+T -T", "1", "1", 10},
			{1, "+a +T", "0", "0", 10},
			{1, "?a -T", "0", "0", 10},
			{2, "-a", "1", "1", 10},
			{2, "+b -b", "0", "0", 10},
			{3, "", "1", "1", 10},
		}),
		"tasks wait while the host may be going down": {
			{0, "+a +b +c", "1", "4", idle},
			{0, "!a -a", "2", "0", 300},
			{0, "-b", "3", "4", 300},
			{0, "+b", "2", "0", 300},
			{1, "", "2", "4", 300},
			{1, "=b", "2", "4", 31},
		},
		"resume": slices.Concat(down, []breakerStep{
			{1, "+a resume", "3", "4", idle},
			{1, "!a -a " + fail, "4", "4", 301},
		}),
		"forgotten without work": slices.Concat(down, []breakerStep{
			{299, "", "1", "1", 300},
			{300, "", "4", "4", idle},
		}),
		"not forgotten during a probe": slices.Concat(down, []breakerStep{
			{1, "+a", "0", "1", 10},
			{400, "", "refused", "1", idle},
			{400, "!a -a", "refused", "refused", 700},
		}),
	} {
		t.Run(name, func(t *testing.T) { playBreaker(t, steps) })
	}
}

func playBreaker(t *testing.T, steps []breakerStep) {
	settings := Settings{Config: Config{Global: 20, PerHost: 4, GiveUpAfter: 10 * time.Second}}
	h, slots, lanes := newHost(settings.Config), map[string]*SlotRecord{}, []LaneState{{Level: 0}, {Level: 1}}
	outcomes := map[byte]Outcome{'!': Unreachable, '=': Served, '~': Overloaded, '?': NoOutcome}
	for i, step := range steps {
		now := step.second * time.Second
		for event := range strings.FieldsSeq(step.events) {
			name := event[1:]
			l := &lanes[strings.Count(name[:1], "T")]
			switch event[0] {
			case 'r':
				h.Resume()
			case '+':
				l.Running, slots[name] = l.Running+1, new(SlotRecord)
				h.Start(now, *l, slots[name])
			case '-':
				l.Running--
				h.Finish(now, *l, slots[name])
			default:
				h.Report(now, Report{Feedback: Feedback{Outcome: outcomes[event[0]]}}, slots[name])
			}
		}
		allowed := func(l LaneState) string {
			v := h.Allow(now, l)
			if errors.Is(v.Refuse, ErrHostDown) && v.Room(now) == 0 {
				return "refused"
			}
			return fmt.Sprint(v.Room(now))
		}
		got := breakerStep{step.second, step.events, allowed(lanes[0]), allowed(lanes[1]), -1}
		if due := h.NextCheck(now); due != Never {
			got.nextCheck = due / time.Second
		}
		if got != step {
			t.Fatalf("step %d: %#v, want %#v", i, got, step)
		}
	}
}
