package hostmap

import (
	"context"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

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
