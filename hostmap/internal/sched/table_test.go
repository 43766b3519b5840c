package sched

import (
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// LongKey is never cached, so its host is made anew each time it falls idle.
var LongKey = strings.Repeat("b", maxCachedKey+1)

func globalCap(global int) *Scheduler {
	return New(Config{Config: policy.Config{Global: global, PerHost: 1}})
}

func use(s *Scheduler, key string) {
	lane := s.Lane(0, key)
	s.Start(lane, 1, new(policy.SlotRecord))
	s.Finish(lane, new(policy.SlotRecord))
}

func TestIdleHostsAreForgotten(t *testing.T) {
	const hosts = 20_000
	s := New(Config{Config: policy.Config{Global: 1, PerHost: 1, Interval: time.Second}})
	for i := range hosts {
		s.Enqueue(s.Lane(0, strconv.Itoa(i)), new(Ticket), 0, s.ReserveSeq(1))
		s.Change(Target{Name: "paused" + strconv.Itoa(i)}, func(h *policy.Host, now policy.Time) { h.Pause(now, time.Minute) })
	}
	for lane := s.Next(); lane != nil; lane = s.Next() {
		s.Pop(lane)
		s.Start(lane, 1, new(policy.SlotRecord))
		s.Finish(lane, new(policy.SlotRecord))
	}
	if n := len(s.hosts.byKey); n != 2*hosts {
		t.Fatalf("%d hosts known while their times are pending, want %d", n, 2*hosts)
	}
	s.Advance(time.Minute)
	s.FireAlarms(10)
	if left := len(s.alarms); left != 2*hosts-10 {
		t.Errorf("a step of 10 fired %d alarms", 2*hosts-left)
	}
	s.FireAlarms(2 * hosts)
	if n := len(s.hosts.byKey); n != cacheSize {
		t.Errorf("%d hosts kept, want the %d of the cache", n, cacheSize)
	}
	if s.hosts.peak > 8*cacheSize || cap(s.alarms) > 64 || cap(s.levels[0].ready) > 64 {
		t.Errorf("room kept for %d hosts, %d alarms and %d lanes", s.hosts.peak, cap(s.alarms), cap(s.levels[0].ready))
	}
	if at := s.NextAlarm(); at != policy.Never {
		t.Errorf("an alarm is left at %v", at)
	}
}

func TestBusyHostOutlivesItsPlaceInTheCache(t *testing.T) {
	s := globalCap(9)
	use(s, "busy")
	s.Start(s.Lane(0, "busy"), 1, new(policy.SlotRecord))
	for i := range 2 * cacheSize {
		use(s, strconv.Itoa(i))
	}
	if s.CanStart(s.Lane(0, "busy"), 1) {
		t.Error("the host's running work was forgotten")
	}
}

func TestLongKeyIsNotCached(t *testing.T) {
	s := globalCap(1)
	if use(s, LongKey); len(s.hosts.byKey) != 0 {
		t.Error("it was kept")
	}
}

func TestKeyIsCopied(t *testing.T) {
	url := "example.org/a/long/path"
	if key := globalCap(1).Lane(0, url[:11]).Key(); unsafe.StringData(key) == unsafe.StringData(url) {
		t.Error("the key keeps its URL alive")
	}
}

func TestDeepNestingLeavesNothingToWalk(t *testing.T) {
	s := globalCap(1)
	var nested []*Lane
	for level := 1000; level >= 0; level-- {
		nested = append(nested, s.Lane(level, "a"))
		s.Start(nested[len(nested)-1], 1, new(policy.SlotRecord))
	}
	for _, lane := range nested {
		s.Finish(lane, new(policy.SlotRecord))
	}
	use(s, "a")
	lanes := 0
	for range s.Lanes(Target{Name: "a"}) {
		lanes++
	}
	if lanes > policy.MaxCommonLevel+1 || s.Dirty() {
		t.Errorf("%d lanes are left; dirty levels: %v", lanes, s.Dirty())
	}
}

func TestFinishWithoutStartPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	s := globalCap(1)
	s.Finish(s.Lane(0, "a"), new(policy.SlotRecord))
}

func TestIdleGroupsAreForgotten(t *testing.T) {
	s := New(Config{Config: policy.Config{Global: 1, PerHost: 1}, GroupRule: policy.Rule{Interval: time.Second}})
	for i := range 10 * cacheSize {
		lane := s.LaneIn(i%5, strconv.Itoa(i), strconv.Itoa(i))
		s.Start(lane, 1, new(policy.SlotRecord))
		s.Finish(lane, new(policy.SlotRecord))
	}
	s.Advance(time.Second)
	s.FireAlarms(10 * cacheSize)
	if hosts, groups := len(s.hosts.byKey), len(s.groups.byKey); hosts != cacheSize || groups != cacheSize {
		t.Errorf("%d hosts and %d groups kept, want the %d of each cache", hosts, groups, cacheSize)
	}
}

// Eight more bytes would put either into the allocator's next size class.
func TestHostsStaySmall(t *testing.T) {
	if plain, more := unsafe.Sizeof(host{}), unsafe.Sizeof(managed{}); plain > 128 || more > 80 {
		t.Errorf("a host takes %d bytes, and %d more if it is managed", plain, more)
	}
}
