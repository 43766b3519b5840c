package redislimit_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
)

// metered counts the leases that are granted. It inherits the other methods.
type metered struct {
	hostmap.Coordinator
	granted atomic.Int64
}

func (m *metered) Exchange(b hostmap.Batch) []hostmap.LeaseReply {
	replies := m.Coordinator.Exchange(b)
	for _, r := range replies {
		if r.Release != nil {
			m.granted.Add(1)
		}
	}
	return replies
}

// A wrapper, here for metrics, embeds the interface and overrides what it wants to watch.
func ExampleCoordinator_Exchange() {
	server, err := miniredis.Run() // stands in for your server
	if err != nil {
		panic(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	fleet := &metered{Coordinator: redislimit.New(rdb, redislimit.Options{})}
	limiter := hostmap.NewLimiter(hostmap.Config{Coordinator: fleet})
	limiter.Pause("a.example", time.Hour)

	// Another process ends the pause, and this one hears of it.
	other := hostmap.NewLimiter(hostmap.Config{Coordinator: redislimit.New(rdb, redislimit.Options{})})
	other.Resume("a.example")

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	slot, err := limiter.Acquire(ctx, "a.example")
	if err != nil {
		panic(err)
	}
	slot.Release()
	fmt.Println("leases granted:", fleet.granted.Load())
	// Output: leases granted: 1
}
