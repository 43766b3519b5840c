package policy

import (
	"reflect"
	"testing"
	"time"
)

func newHost(c Config) *Host {
	s, h := NewSettings(c), new(Host)
	h.Init(&s, "a")
	return h
}

func TestAllowChangesNothing(t *testing.T) {
	troubled := func() *Host {
		h := newHost(Config{Global: 20, PerHost: 4, Interval: time.Second, MaxPerHost: 8, GiveUpAfter: time.Second, MeasureServiceTime: true})
		for _, outcome := range []Outcome{Overloaded, Unreachable, Unreachable, Unreachable} {
			m := new(SlotRecord)
			h.Start(1, LaneState{Running: 1}, m)
			h.Report(2, Report{Feedback: Feedback{Outcome: outcome, Pause: time.Second, Remaining: 1, Reset: time.Second}, Running: 1}, m)
			h.Finish(2, LaneState{}, m)
		}
		return h
	}
	h := troubled()
	if v := h.Allow(time.Hour, LaneState{}); v.Down || v.Limit != 4 {
		t.Errorf("an hour later, the verdict is %+v", v)
	}
	if !reflect.DeepEqual(h, troubled()) {
		t.Error("the host has changed")
	}

	h.Start(time.Hour, LaneState{Running: 1}, new(SlotRecord))
	if v := h.Allow(time.Hour, LaneState{Running: 1}); v.Down || v.Limit != 4 {
		t.Errorf("a start brought back what had lapsed: %+v", v)
	}
}
