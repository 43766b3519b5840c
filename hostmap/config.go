package hostmap

import (
	"cmp"
	"context"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// The caps of a zero [Config].
const (
	DefaultGlobal  = 20
	DefaultPerHost = 4
)

// Config sets up a [Limiter]. The zero value gives the default caps, in order
// of arrival, and nothing else. A negative number counts as zero.
type Config struct {
	// Global is the most that run at once on each level, and PerHost the most
	// for one key. Zero means DefaultGlobal and DefaultPerHost.
	Global, PerHost int

	// Interval is the least time between two starts for one key, on each level.
	// Waiting for it holds no slot.
	Interval time.Duration

	// Order chooses among waiters of equal priority whose hosts have room.
	Order Order

	// MaxWaiting bounds the queue of each key. When so many wait, one more Acquire
	// or [Queue.Add] is refused at once with ErrQueueFull. Requests and tasks are
	// counted apart, and Map and Stream are never refused. Zero means no bound.
	// With a Coordinator, a burst can add up to PerHost more, before the fleet has
	// answered.
	MaxWaiting int

	// Observe, if set, is told of each Event, with the context that was given
	// to Acquire, Map, Stream or NewQueue. It is called from many goroutines at once, and
	// outside the limiter's lock, so it may call the limiter. It has returned by
	// the time that the Acquire, Release, Map or loop behind the event returns.
	// If it panics, that call panics, and no slot is lost. When the end of a
	// request's context frees a slot, package transport keeps the panic for the
	// body's next Close, and drops it if there is none.
	Observe func(context.Context, Event)

	// Coordinator, if set, adds caps, pauses and intervals that hold across
	// processes. The caps above still hold for this one.
	Coordinator Coordinator

	// Burst lets a host that has been quiet start several at once, in spite of
	// Interval. The host earns one token in each Interval, holds at most Burst,
	// and begins with that many. Each start takes one, or what [WithCost] says.
	// Zero means one. It does nothing without an Interval.
	Burst int

	// MaxPerHost, if positive, has the limiter learn each host's cap from the
	// outcomes and latencies of its requests. A cap starts at PerHost, and never
	// passes MaxPerHost or Global. It rises only while it holds work back. It falls
	// when the host is Overloaded, or gets slower as it is given more. Below one, it
	// becomes a gap between starts, of at most a minute.
	//
	// Package transport reports what is needed. With Acquire, call [Slot.Report].
	// What was learned is forgotten after five minutes without work.
	MaxPerHost int

	// GiveUpAfter, if positive, keeps hosts that cannot be reached from taking
	// slots. After three Unreachable outcomes in a row, a host is down. Its work
	// waits, and holds nothing, while one request at a time tries it, with gaps
	// that double from a second to a minute. Any answer ends that at once.
	//
	// Once the host has been down for GiveUpAfter, its work is refused with
	// ErrHostDown, except that one request or task still tries it after each gap.
	GiveUpAfter time.Duration

	// MaxTasks is the global cap for tasks, on each of their levels. Zero means
	// Global. Raise it if tasks spend time on other things than requests: a task
	// keeps its slot while it sleeps before a retry, or waits for a paused host,
	// so a few such hosts can fill every slot. Requests are still capped by Global,
	// and each host's tasks by its own cap.
	MaxTasks int
}

// Order says which host goes next when several have both waiters and room.
// Ties go to the earliest waiter. An unknown Order acts as [Arrival].
type Order int

// The orders.
const (
	// Arrival starts the earliest waiter, so a large Map goes before a later one.
	Arrival Order = iota

	// LeastBusy prefers the host with the fewest in flight, so that stalled
	// hosts cannot crowd out healthy ones.
	LeastBusy

	// LongestQueue prefers the host with the most waiters, so that a batch does
	// not end with one big host running alone. It can starve short queues.
	LongestQueue

	// FinishSoonest prefers the host whose waiters will take longest, going by
	// its cap, its interval and how long its work has taken so far. It is the best
	// order for ending a batch soon. Like LongestQueue, it can starve short queues.
	FinishSoonest
)

func (c *Config) inner() admit.Config {
	inner := admit.Config{
		Sched: sched.Config{
			Order:    sched.Order(c.Order),
			MaxTasks: c.MaxTasks,
			Config: policy.Config{
				Global:      cmp.Or(max(c.Global, 0), DefaultGlobal),
				PerHost:     cmp.Or(max(c.PerHost, 0), DefaultPerHost),
				Interval:    max(c.Interval, 0),
				Burst:       max(c.Burst, 0),
				MaxPerHost:  max(c.MaxPerHost, 0),
				GiveUpAfter: max(c.GiveUpAfter, 0),
			},
		},
		MaxWaiting: c.MaxWaiting,
		Clock:      admit.SystemClock{},
	}
	if c.Observe != nil {
		inner.Observe = func(ctx context.Context, e admit.Event) { c.Observe(ctx, eventOf(e)) }
	}
	if c.Coordinator != nil {
		inner.Coordinator = coordinator{c.Coordinator}
	}
	return inner
}
