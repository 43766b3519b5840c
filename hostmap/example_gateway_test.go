package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hostlimit/hostlimit/hostmap"
)

// newGatewayLimiter is for keys of the form "host/tenant".
func newGatewayLimiter() *hostmap.Limiter {
	limiter := hostmap.NewLimiter(hostmap.Config{
		Group:      func(key string) string { host, _, _ := strings.Cut(key, "/"); return host },
		GroupRule:  hostmap.Rule{Limit: 4}, // for each host, which one tenant may fill
		MaxWaiting: 10,                     // for each tenant at each host
		Order:      hostmap.LeastBusy,
	})
	return limiter
}

func ExampleConfig_gatewayWithBoundedQueues() {
	ctx, done := context.Background(), make(chan struct{})
	q := hostmap.NewQueue(ctx, newGatewayLimiter(), strings.Clone, func(context.Context, string) (struct{}, error) {
		return <-done, nil
	})
	refused := map[string]int{}
	for _, tenant := range strings.Fields(strings.Repeat("loud ", 100) + "quiet") {
		if errors.Is(q.Add(ctx, "api.example/"+tenant), hostmap.ErrQueueFull) {
			refused[tenant]++
		}
	}
	close(done)
	served := 0
	for range q.UntilIdle() {
		served++
	}
	fmt.Println("served", served, "and refused", refused)
	// Output: served 15 and refused map[loud:86]
}
