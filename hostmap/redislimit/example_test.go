package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
)

func Example() {
	server, err := miniredis.Run() // stands in for your server
	if err != nil {
		panic(err)
	}
	defer server.Close()
	addr := server.Addr()

	rdb := redis.NewClient(&redis.Options{Addr: addr})
	defer rdb.Close()
	config := hostmap.Config{
		Global: 50, PerHost: 1,
		Coordinator: redislimit.New(rdb, redislimit.Options{Name: "crawler"}),
	}
	limiter := hostmap.NewLimiter(config)

	slot, err := limiter.Acquire(context.Background(), "a.example")
	if err != nil {
		panic(err)
	}
	defer slot.Release()

	// Another replica now has to wait for that host.
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_, err = hostmap.NewLimiter(config).Acquire(ctx, "a.example")
	fmt.Println(errors.Is(err, hostmap.ErrNotAdmitted))
	// Output: true
}
