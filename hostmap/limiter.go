package hostmap

import (
	"context"
	"sync"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// A Limiter decides when work may start, so that no more runs at once than its
// caps allow, in all and for each host. Make one with [NewLimiter], and share it
// among all the clients and tasks that should count against the same caps.
//
// It is safe for concurrent use, and the zero value has the defaults. It keeps no
// goroutine running while it is idle, and needs no closing. It must not be copied
// after first use.
//
// It works in a testing/synctest bubble, but must not leave that bubble while its
// timer is set. That is so while a pause, an interval or a quota is pending, or
// while it remembers what it learned about a host.
type Limiter struct {
	config Config
	once   sync.Once
	inner  *admit.Limiter
}

// NewLimiter returns a limiter with the given configuration.
func NewLimiter(c Config) *Limiter {
	return &Limiter{config: c}
}

// core makes the inner limiter at first use, so that the zero value works.
func (l *Limiter) core() *admit.Limiter {
	l.once.Do(func() { l.inner = admit.New(l.config.inner()) })
	return l.inner
}

// coreOrNew is core for Map, Stream and NewQueue, where a nil limiter means a new one with
// the defaults.
func (l *Limiter) coreOrNew() *admit.Limiter {
	if l == nil {
		l = new(Limiter)
	}
	return l.core()
}

// A Slot is permission to run one piece of work. Get one from [Limiter.Acquire],
// and call [Slot.Release] when the work is done. It may be copied, and all the
// copies are the same slot.
type Slot struct {
	slot admit.Slot
}

// Acquire takes a slot for one piece of work on the host that key names. It waits
// until that host and the limiter both have room. The caller must release the
// slot.
//
// If Acquire returns an error, it has taken nothing. The error names the key and
// matches [ErrNotAdmitted]. If ctx ended first, or had already ended, it also
// matches ctx.Err() and the context's cause, and its Timeout method is true for a
// deadline. The other causes are [ErrQueueFull], [ErrHostDown], [Config.MaxPause]
// and a failure of the [Coordinator]. It is a [NotAdmittedError], which says why the
// work was waiting.
func (l *Limiter) Acquire(ctx context.Context, key string) (Slot, error) {
	slot, err := l.core().Acquire(ctx, key)
	return Slot{slot}, err
}

// Release frees the slot, so that other work can start. A second call, from any
// copy, does nothing, and so does a call on the zero Slot.
func (s Slot) Release() { s.slot.Release(nil) }

// WithPriority lets urgent work go first. Requests and tasks under the returned
// context start before those of a lower priority, as long as their own host has
// room. The default priority is 0.
//
// Nothing that is running is interrupted. A steady flow of urgent work can starve
// the rest.
func WithPriority(ctx context.Context, p int) context.Context {
	options := admit.OptionsOf(ctx)
	options.Priority = p
	return admit.WithOptions(ctx, options)
}

// WithCost makes some work count for more than other work against a host's rate.
// Use it where a quota counts something other than requests, such as points or
// bytes. Each request and task under the returned context takes n tokens from its
// host's bucket, in place of one: see [Config.Burst]. A request also counts as n
// against a quota of costs that the host reports: see [Feedback].
//
// Less than 1 is the same as giving no cost. A host's waiters keep their order, so
// cheap ones cannot starve a costly one. Work that costs more than Burst waits for
// a full bucket, and later work waits until the excess has been earned back.
func WithCost(ctx context.Context, n int) context.Context {
	options := admit.OptionsOf(ctx)
	options.Cost = n
	return admit.WithOptions(ctx, options)
}
