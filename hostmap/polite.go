package hostmap

import (
	"context"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// A Rule overrides the [Config] for one key. A field that is zero or negative
// inherits from the Config.
type Rule struct {
	Limit    int           // in place of PerHost; Global still holds
	Interval time.Duration // in place of Interval
}

// SetRule sets the rule for exactly this key, on every level. The zero Rule
// deletes it. It acts at once: a raised limit admits waiters, a lowered one lets
// running work finish, and a new interval counts from the last paced start.
func (l *Limiter) SetRule(key string, r Rule) {
	l.core().SetRule(key, policy.Rule{Limit: max(r.Limit, 0), Interval: max(r.Interval, 0)})
}

// Pause starts nothing for key during the next d, on any level, even if the key
// is idle or unknown. Running work goes on. It never shortens an earlier pause.
// With a [Coordinator], it pauses the key for the whole fleet.
func (l *Limiter) Pause(key string, d time.Duration) {
	if d > 0 {
		l.core().Pause(key, d)
	}
}

// WithPriority returns a context whose requests and tasks go before those of a
// lower priority, among waiters whose host has room. The default is 0. Nothing
// running is interrupted, and steady urgent work can starve the rest.
func WithPriority(ctx context.Context, p int) context.Context {
	return admit.WithPriority(ctx, p)
}
