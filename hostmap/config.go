package hostmap

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// DefaultGlobal and DefaultPerHost are the caps that apply when a [Config] sets
// none.
const (
	DefaultGlobal  = 20
	DefaultPerHost = 4
)

// Config holds the settings of a [Limiter]. Most programs need only Global and
// PerHost. The zero value gives the default caps, starts work in order of arrival,
// and leaves everything else off. A negative number counts as zero.
type Config struct {
	// Global is how many may run at once in all, and PerHost is how many for one
	// host. Zero means DefaultGlobal and DefaultPerHost. Requests and tasks each
	// get the full caps: see Levels in the package's documentation.
	Global, PerHost int

	// MaxTasks is how many tasks may run at once in all, on each of their levels.
	// Raise it if tasks spend time on other things than requests. Requests are still
	// capped by Global, and each host's tasks by that host's cap.
	//
	// Zero means Global, not counting up to 1,000 tasks that are set aside. A task is set
	// aside while its HTTP request waits for the task's own host, or for one that it was
	// redirected to. A positive MaxTasks is a hard cap, and sets none aside.
	MaxTasks int

	// Order decides which host goes next when several have work waiting and room
	// for it. A higher priority still goes first: see [WithPriority].
	Order Order

	// Interval limits each host's rate. It is the least time between two starts for
	// one host, unless Burst allows several at once. Work that waits for it holds
	// no slot. Each level is paced separately.
	Interval time.Duration

	// Burst lets a host that has been quiet start several at once, in spite of
	// Interval. Zero means one. It does nothing without an Interval.
	//
	// The two make a token bucket. The host earns one token in each Interval, holds
	// at most Burst, and begins with that many. Each start takes one token, or as
	// many as [WithCost] says.
	Burst int

	// Group adds a second tier of limits, which several keys share: the routes of
	// one API, the subdomains of one site, or the endpoints of one tenant. It names a
	// key's group, or returns "" for none. A group may be spelled like a key.
	//
	// Work starts only when its key, its group and Global all allow it, and holds
	// nothing while it waits. Like a key, a group is counted separately on each level.
	// Learned caps, quotas and being down belong to keys alone.
	//
	// Group must give the same answer for the same key. It is called as work arrives,
	// from many goroutines at once, and outside the limiter's lock. If it panics, the
	// call that brought the work panics.
	Group func(key string) string

	// GroupRule holds the limits of each group, unless [Limiter.SetGroupRule] gives
	// it others. A zero field is no limit. A group's bucket counts starts, so a cost
	// from [WithCost] is charged to the key alone.
	GroupRule Rule

	// MaxPerHost, if positive, has the limiter learn how much each host can take. A
	// host's cap starts at PerHost, and never passes MaxPerHost or Global. It tries
	// a higher cap only while work is waiting for the present one. It falls when
	// the host is [Overloaded], fails under load, or gets slower as it is given more.
	// If the host rejects starts that come close together, the limiter leaves a gap
	// between them, of at most a minute.
	//
	// It learns from the outcomes and latencies of requests, which package
	// transport reports. If you call Acquire yourself, call [Slot.Report] too. What
	// was learned is forgotten after five minutes without work.
	MaxPerHost int

	// GiveUpAfter, if positive, keeps dead hosts from using up slots, and is how
	// long their work waits before it fails.
	//
	// A host is down after three [Unreachable] outcomes in a row. Its work then
	// waits, and holds nothing, while one request at a time tries the host. Tries
	// come from all over the queue, since bad URLs come in runs, but under a cap of 1
	// the first in line tries, which keeps the order. The gaps between tries double
	// from a second to ten, and then are a tenth of the outage, up to a minute. Any
	// answer brings the host back at once.
	//
	// Once the host has been down for GiveUpAfter, its work is refused with
	// [ErrHostDown], except that one request or task still tries it after each gap.
	// A queue of more than three first waits for one try, for up to a minute. A host
	// that answered just before its failures, or such a queue under a cap of 1, gets
	// five tries, within five minutes.
	//
	// Package transport reports the outcomes. Set its Timeout too, or a deadline, or a
	// host that hangs never counts as unreachable.
	GiveUpAfter time.Duration

	// MaxWaiting keeps a host's queue from growing without end. When this many
	// wait for one host, a further Acquire or [Queue.Add] fails at once with
	// [ErrQueueFull]. Zero means no bound.
	//
	// Each level is counted separately. The items of Map and Stream are never
	// refused for this reason, but they do count as waiting tasks. With a
	// Coordinator, a burst can pass the bound by up to the host's cap, until the
	// coordinator has answered.
	MaxWaiting int

	// MaxPause, if positive, refuses work in place of making it wait for long. While a
	// pause or a spent quota, of a key or its group, has longer than this to run, the
	// key's requests and tasks fail at once with a [NotAdmittedError] that says until
	// when. That goes for those that were already waiting too.
	//
	// The pause itself stays in force, so work that comes in its last MaxPause waits
	// and is served. In a fleet, the pauses of other processes count too.
	MaxPause time.Duration

	// Logger, if set, is told why the program waits. It gets a line when a host is
	// paused or out of quota for ten seconds or more, goes down or comes back, and at
	// debug level when a cap is learned. It gets a warning when work waits behind slots
	// of which none has been freed for 30 seconds. That names the line of your code
	// which took the oldest, and so finds a response body that was never closed. It gets
	// a similar warning when idle requests lend their slots, which costs a second each time.
	//
	// Each kind gets three lines a second at most, and then a count of the rest. A
	// goroutine of the limiter's writes them, so a slow handler holds nothing up. A
	// handler's panic is dropped.
	Logger *slog.Logger

	// Observe, if set, is called with an [Event] whenever work starts, ends or is
	// refused. Use it for logs and metrics. It gets the context that was given to
	// Acquire, Map, Stream or NewQueue.
	//
	// It is called from many goroutines at once, and not always from the one that
	// does the work. It runs outside the limiter's lock, so it may call the
	// limiter. It has returned by the time that the Acquire, Release, Map or loop
	// behind the event returns.
	//
	// If it panics, that call panics, and no slot is lost. When package transport
	// frees a slot by itself, as at the end of a request's context, there is no such
	// call. It then keeps the panic for the body's next Close, or a Read that ends the
	// body, and drops it if neither comes.
	Observe func(context.Context, Event)

	// Coordinator, if set, shares caps, pauses and intervals between processes.
	// Package redislimit has one. The caps above still hold for this process.
	Coordinator Coordinator
}

// Order says which host goes next when several have work waiting and room for it.
// Set it in [Config.Order]. Ties go to the earliest waiter. An unknown Order acts
// as [Arrival].
type Order int

// The orders.
const (
	// Arrival, the default, starts the work that has waited longest. So a large Map
	// goes before a later one.
	Arrival Order = iota

	// LeastBusy keeps stalled hosts from crowding out healthy ones. It prefers the
	// host that has the least work running.
	LeastBusy

	// LongestQueue keeps a Map from ending with one big host running alone. It
	// prefers the host with the most waiters, so it can starve hosts that have few.
	LongestQueue

	// FinishSoonest is the best order for ending a Map soon. It prefers the host
	// whose waiters will take longest, going by its cap, its interval and how long
	// its work has taken so far. Like LongestQueue, it can starve hosts with few
	// waiters.
	FinishSoonest
)

// inner converts c to the core's settings, and fills in the defaults.
func (c *Config) inner() admit.Config {
	inner := admit.Config{
		Sched: sched.Config{
			Order:     sched.Order(c.Order),
			MaxTasks:  c.MaxTasks,
			GroupRule: c.GroupRule.inner(),
			Config: policy.Config{
				Global:      cmp.Or(max(c.Global, 0), DefaultGlobal),
				PerHost:     cmp.Or(max(c.PerHost, 0), DefaultPerHost),
				Interval:    max(c.Interval, 0),
				Burst:       max(c.Burst, 0),
				MaxPerHost:  max(c.MaxPerHost, 0),
				GiveUpAfter: max(c.GiveUpAfter, 0),
				MaxPause:    max(c.MaxPause, 0),
			},
		},
		MaxWaiting: c.MaxWaiting,
		Group:      c.Group,
		Logger:     c.Logger,
		Error:      notAdmitted,
		Clock:      admit.SystemClock{},
	}
	if c.Observe != nil {
		inner.Observe = func(ctx context.Context, e admit.Event) { c.Observe(ctx, eventOf(e)) }
	}
	if c.Coordinator != nil {
		inner.Coordinator = newAdapter(c, inner.Sched.Config)
	}
	return inner
}
