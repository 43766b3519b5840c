package hostmap

import (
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

// HostStats describes one host at one moment: its work, and what holds it back.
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
