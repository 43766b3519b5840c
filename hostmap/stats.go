package hostmap

import (
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// Stats says how much work is running and waiting at one moment, in a whole
// limiter or for one host.
type Stats struct {
	// Limit is the global cap, or the host's cap that is now in force.
	Limit int
	// InFlight and Waiting count the callers of Acquire that hold a slot and that
	// wait for one. That includes HTTP requests.
	InFlight, Waiting int
	// TasksRunning and TasksWaiting count tasks, at every depth of nesting.
	TasksRunning, TasksWaiting int
}

// HostStats describes one host at one moment: its work, and what blocks it.
type HostStats struct {
	Stats
	PausedUntil time.Time // zero unless the host is paused

	// Interval is the time between the host's starts: the one that is set, or a
	// longer gap that was learned.
	Interval time.Duration
	// Down says that the host cannot be reached. See [Config.GiveUpAfter].
	Down bool

	// Reason is why the host's first waiter waits: its first request, or else its first
	// task. With no waiter, it is why a new request would wait, if the host itself is
	// the cause. Until is when that ends, or zero if that is not known.
	Reason Reason
	Until  time.Time
}

func statsOf(u sched.Usage) Stats {
	return Stats{
		Limit:    u.Limit,
		InFlight: u.Requests.Running, Waiting: u.Requests.Waiting,
		TasksRunning: u.Tasks.Running, TasksWaiting: u.Tasks.Waiting,
	}
}

// Stats returns how much work is running and waiting in all. It is cheap.
func (l *Limiter) Stats() Stats { return statsOf(l.core().Usage()) }

// Hosts returns the state of each host that the limiter knows of, by key. Use it
// to see why work waits, which hosts are paused or down, and what caps were learned.
//
// A host is listed if it has work running or waiting, an exact rule, a pause, a
// quota, tokens still to earn back, or something learned. Nothing can start during
// the call, whose time grows with the number of hosts.
func (l *Limiter) Hosts() map[string]HostStats { return l.hostStats(false) }

// Groups is [Limiter.Hosts] for groups. The counts are the sums over a group's keys,
// and Limit is zero for a group that has no cap. Reason is only ever the group's own:
// HostFull, Paced or Paused.
func (l *Limiter) Groups() map[string]HostStats { return l.hostStats(true) }

func (l *Limiter) hostStats(groups bool) map[string]HostStats {
	hosts := map[string]HostStats{}
	l.core().Hosts(groups, func(key string, u sched.Usage, epoch time.Time) {
		h := HostStats{Stats: statsOf(u), Interval: u.Interval, Down: u.Down, Reason: Reason(u.Reason)}
		if u.PausedUntil > 0 {
			h.PausedUntil = epoch.Add(u.PausedUntil)
		}
		if u.Until > 0 {
			h.Until = epoch.Add(u.Until)
		}
		hosts[key] = h
	})
	return hosts
}

// A Reason says why work waits. Find one in [HostStats] and in [NotAdmittedError].
//
// If several apply, the one that lasts longest is given, and one whose end is known
// goes before a full cap.
type Reason int

// The reasons.
const (
	// NoReason means that nothing blocks the work.
	NoReason Reason = iota
	// HostFull means that the host has as much running as its cap, set or learned, allows.
	HostFull
	// GlobalFull means that the host has room, but Global or MaxTasks has none.
	GlobalFull
	// Paced means that the host's interval, or a gap that was learned, has yet to pass.
	Paced
	// Paused means that the host has asked for a pause, or was given one.
	Paused
	// OutOfQuota means that a quota which the host reported has too little left.
	OutOfQuota
	// HostDown means that the host cannot be reached. The wait ends with its next try.
	HostDown
	// HeldByGroup means that the key's group is full, paced or paused. [Limiter.Groups] says which.
	HeldByGroup
	// HeldByFleet means that the [Coordinator] has said no, has yet to answer, or cannot be reached.
	HeldByFleet
)

var reasonNames = [...]string{
	NoReason: "no reason", HostFull: "host full", GlobalFull: "global full", Paced: "paced", Paused: "paused",
	OutOfQuota: "out of quota", HostDown: "host down", HeldByGroup: "held by group", HeldByFleet: "held by fleet",
}

// String returns the reason in lower-case words, such as "out of quota".
func (r Reason) String() string {
	if r < 0 || int(r) >= len(reasonNames) {
		return "Reason(" + strconv.Itoa(int(r)) + ")"
	}
	return reasonNames[r]
}
