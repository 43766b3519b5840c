package e2e

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// nest runs a task on outer that works for a second, and then runs one on inner.
func nest(ctx context.Context, outer, inner *hostmap.Limiter) error {
	hosts, key := []string{"a.example"}, func(host string) string { return host }
	return hostmap.Map(ctx, outer, hosts, key, func(ctx context.Context, _ string) (int, error) {
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		return 0, hostmap.Map(ctx, inner, hosts, key, func(context.Context, string) (int, error) { return 0, nil })[0].Err
	})[0].Err
}

func TestTwoLimitersNestedInBothOrders(t *testing.T) {
	for _, bothOrders := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			a, b := hostmap.NewLimiter(hostmap.Config{Global: 1}), hostmap.NewLimiter(hostmap.Config{Global: 1})
			var first, second error
			var wg sync.WaitGroup
			wg.Go(func() { first = nest(t.Context(), a, b) })
			if bothOrders {
				second = nest(t.Context(), b, a)
			} else {
				second = nest(t.Context(), a, b)
			}
			wg.Wait()
			if err := errors.Join(first, second); errors.Is(err, context.DeadlineExceeded) != bothOrders {
				t.Errorf("both orders: %v, error: %v", bothOrders, err)
			}
		})
	}
}
