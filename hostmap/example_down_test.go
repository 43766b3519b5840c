package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

func ExampleConfig_giveUpAfter() {
	// A minute suits a real batch.
	limiter := hostmap.NewLimiter(hostmap.Config{GiveUpAfter: time.Millisecond})

	for range 4 {
		slot, err := limiter.Acquire(context.Background(), "dead.example")
		if errors.Is(err, hostmap.ErrHostDown) {
			fmt.Println("given up; down:", limiter.Hosts()["dead.example"].Down)
			continue
		}
		fmt.Println("no answer")
		slot.Report(hostmap.Feedback{Outcome: hostmap.Unreachable}) // package transport does this for you
		slot.Release()
	}
	// Output:
	// no answer
	// no answer
	// no answer
	// given up; down: true
}

func ExampleOrder_finishSoonest() {
	limiter := hostmap.NewLimiter(hostmap.Config{Global: 1, Order: hostmap.FinishSoonest})
	limiter.SetRule("paced.example", hostmap.Rule{Interval: time.Minute})

	// The paced host's item is last in the list, but that host needs the most time.
	urls := []string{"https://a.example/", "https://b.example/", "https://paced.example/"}
	hostmap.Map(context.Background(), limiter, urls, hostmap.Key, func(_ context.Context, url string) (int, error) {
		return fmt.Println(url)
	})
	// Output:
	// https://paced.example/
	// https://a.example/
	// https://b.example/
}
