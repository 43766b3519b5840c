package sched

import (
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"
)

func TestIdleHostsAreForgotten(t *testing.T) {
	const hosts = 20_000
	s := New[int](Config{Global: 1, PerHost: 1, Interval: time.Second})
	for i := range hosts {
		s.Enqueue(s.Lane(0, strconv.Itoa(i)), &Ticket[int]{Arrival: s.Arrive(1), Count: 1})
		s.Pause("paused"+strconv.Itoa(i), time.Minute)
	}
	for lane := s.Next(); lane != nil; lane = s.Next() {
		s.Start(lane)
		s.Finish(lane)
	}
	if n := len(s.hosts.byKey); n != 2*hosts {
		t.Fatalf("%d hosts known while their times are pending, want %d", n, 2*hosts)
	}
	s.Advance(time.Minute)
	if n := len(s.hosts.byKey); n != cacheSize {
		t.Errorf("%d hosts kept, want the %d of the cache", n, cacheSize)
	}
	if s.hosts.peak > 8*cacheSize || cap(s.alarms) > 64 || cap(s.levels[0].ready) > 64 {
		t.Errorf("room kept for %d hosts, %d alarms and %d lanes", s.hosts.peak, cap(s.alarms), cap(s.levels[0].ready))
	}
	if at := s.NextAlarm(); at != Never {
		t.Errorf("an alarm is left at %v", at)
	}
}

func TestBusyHostOutlivesItsPlaceInTheCache(t *testing.T) {
	s := New[int](Config{Global: 9, PerHost: 1})
	use := func(key string) {
		lane := s.Lane(0, key)
		s.TryStart(lane)
		s.Finish(lane)
	}
	use("busy")
	s.TryStart(s.Lane(0, "busy"))
	for i := range 2 * cacheSize {
		use(strconv.Itoa(i))
	}
	if s.TryStart(s.Lane(0, "busy")) {
		t.Error("the host's running work was forgotten")
	}
}

func TestLongKeyIsNotCached(t *testing.T) {
	s := New[int](Config{Global: 1, PerHost: 1})
	lane := s.Lane(0, strings.Repeat("x", maxCachedKey+1))
	s.TryStart(lane)
	if s.Finish(lane); len(s.hosts.byKey) != 0 {
		t.Error("it was kept")
	}
}

func TestKeyIsCopied(t *testing.T) {
	url := "example.org/a/long/path"
	key := New[int](Config{Global: 1, PerHost: 1}).Lane(0, url[:11]).Key()
	if unsafe.StringData(key) == unsafe.StringData(url) {
		t.Error("the key keeps its URL alive")
	}
}

func TestFinishWithoutStartPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	s := New[int](Config{Global: 1, PerHost: 1})
	s.Finish(s.Lane(0, "a"))
}
