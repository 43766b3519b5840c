package hostmap

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// Stats is a snapshot of a limiter, or of one host.
type Stats struct {
	// Limit is the global cap, or the host's cap that is now in force.
	Limit int
	// InFlight and Waiting count Acquire callers, which includes HTTP requests.
	InFlight, Waiting int
	// TasksRunning and TasksWaiting count tasks, at every depth of nesting.
	TasksRunning, TasksWaiting int
}

// HostStats is a snapshot of one host.
type HostStats struct {
	Stats
	PausedUntil time.Time // zero unless the host is paused

	// Interval is the time between the host's starts: the one that is set, or a
	// longer gap that was learned.
	Interval time.Duration
	// Down says that the host cannot be reached. See [Config.GiveUpAfter].
	Down bool
}

func statsOf(u sched.Usage) Stats {
	return Stats{
		Limit:    u.Limit,
		InFlight: u.Top.Running, Waiting: u.Top.Waiting,
		TasksRunning: u.Deeper.Running, TasksWaiting: u.Deeper.Waiting,
	}
}

// Stats returns the limiter's totals. It is cheap.
func (l *Limiter) Stats() Stats { return statsOf(l.core().Usage()) }

// Hosts returns a snapshot of each key that has work running or waiting, a
// rule, a pause, a quota, a bucket that is not yet full, or something learned.
// It holds up admissions for a time that grows with their number.
func (l *Limiter) Hosts() map[string]HostStats {
	hosts := map[string]HostStats{}
	l.core().Hosts(func(key string, u sched.Usage, epoch time.Time) {
		h := HostStats{Stats: statsOf(u), Interval: u.Interval, Down: u.Down}
		if u.PausedUntil > 0 {
			h.PausedUntil = epoch.Add(u.PausedUntil)
		}
		hosts[key] = h
	})
	return hosts
}
