package hostmap

import (
	"context"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// WithPriority returns a context whose requests and tasks go before those of a
// lower priority, among waiters whose host has room. The default is 0. Nothing
// running is interrupted, and steady urgent work can starve the rest.
func WithPriority(ctx context.Context, p int) context.Context {
	terms := admit.TermsOf(ctx)
	terms.Priority = p
	return admit.WithTerms(ctx, terms)
}

// WithCost returns a context whose requests and tasks each take n tokens from
// their host's bucket, in place of one. Use it where a quota counts something
// other than requests. It does nothing for a host with no [Config.Interval], and
// less than 1 counts as 1.
//
// A host's waiters keep their order, so cheap ones cannot starve a dear one. A
// cost above [Config.Burst] waits for a full bucket, and leaves it in debt.
func WithCost(ctx context.Context, n int) context.Context {
	terms := admit.TermsOf(ctx)
	terms.Cost = n
	return admit.WithTerms(ctx, terms)
}
