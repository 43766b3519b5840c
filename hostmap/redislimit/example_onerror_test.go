package redislimit_test

import (
	"context"
	"fmt"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
)

// With FailOpen, only OnError shows that the fleet's caps are off.
func ExampleOptions_onError() {
	server, err := miniredis.Run() // stands in for your server
	if err != nil {
		panic(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	log := make(chan string, 8) // stands in for your logger
	limiter := hostmap.NewLimiter(hostmap.Config{
		Coordinator: redislimit.New(rdb, redislimit.Options{
			FailOpen: true,
			OnError: func(err error) {
				if err != nil {
					log <- "only the local caps hold: " + err.Error()
				} else {
					log <- "the fleet's caps hold again"
				}
			},
		}),
	})

	server.SetError("ERR out of order")
	slot, err := limiter.Acquire(context.Background(), "a.example") // starts all the same
	if err != nil {
		panic(err)
	}
	defer slot.Release()
	fmt.Println(<-log)

	server.SetError("")
	fmt.Println(<-log)
	// Output:
	// only the local caps hold: redislimit: ERR out of order
	// the fleet's caps hold again
}
