package hostmap_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

func measure(_ context.Context, url string) (int, error) { return len(url), nil }

func ExampleMap() {
	ctx := context.Background()
	limiter := hostmap.NewLimiter(hostmap.Config{Global: 20, PerHost: 4})
	urls := []string{"https://a.example/one", "https://b.example/three"}

	for i, r := range hostmap.Map(ctx, limiter, urls, hostmap.Key, measure) {
		fmt.Println(urls[i], r.Value, r.Err)
	}
	// Output:
	// https://a.example/one 21 <nil>
	// https://b.example/three 23 <nil>
}

func ExampleStream() {
	ctx := context.Background()
	urls := strings.FieldsSeq("https://a.example/one https://b.example/three")

	for url, r := range hostmap.Stream(ctx, nil, 0, urls, hostmap.Key, measure) {
		fmt.Println(url, r.Value, r.Err)
	}
	fmt.Println("cut short:", ctx.Err() != nil)
	// Output:
	// https://a.example/one 21 <nil>
	// https://b.example/three 23 <nil>
	// cut short: false
}

func ExampleStreamUnordered() {
	urls := strings.FieldsSeq("https://a.example/one https://b.example/three")
	for url, r := range hostmap.StreamUnordered(context.Background(), nil, 0, urls, hostmap.Key, measure) {
		fmt.Println(url, r.Value)
	}
	// Unordered output:
	// https://a.example/one 21
	// https://b.example/three 23
}

func ExampleLimiter_Acquire() {
	limiter := hostmap.NewLimiter(hostmap.Config{PerHost: 1})
	slot, err := limiter.Acquire(context.Background(), "a.example")
	if err != nil {
		panic(err)
	}
	defer slot.Release()

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	_, err = limiter.Acquire(ctx, "a.example")
	fmt.Println(errors.Is(err, hostmap.ErrNotAdmitted), err)
	// Output: true hostmap: not admitted for "a.example": context deadline exceeded
}

func ExampleKey() {
	fmt.Println(hostmap.Key("HTTPS://user@Bücher.example:443/a b"))
	fmt.Println(hostmap.Key("example.org:8080/x"))
	fmt.Println(hostmap.Key("urn:isbn:0451450523"))
	// Output:
	// xn--bcher-kva.example
	// example.org:8080
	// urn:isbn:0451450523
}

func ExampleLimiter_SetRule() {
	limiter := new(hostmap.Limiter)
	// An API's quota of 600 requests a minute, two at a time.
	limiter.SetRule("api.example", hostmap.Rule{Limit: 2, Interval: time.Minute / 600})

	start := time.Now()
	hostmap.Map(context.Background(), limiter, []string{"https://api.example/1", "https://api.example/2"}, hostmap.Key, measure)
	fmt.Println(time.Since(start) >= 100*time.Millisecond)
	// Output: true
}

func ExampleConfig_maxWaiting() {
	limiter := hostmap.NewLimiter(hostmap.Config{MaxWaiting: 1})
	limiter.Pause("a.example", time.Minute)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	errs := make(chan error, 2)
	for range 2 {
		go func() {
			_, err := limiter.Acquire(ctx, "a.example")
			errs <- err
		}()
	}
	fmt.Println(errors.Is(<-errs, hostmap.ErrQueueFull))
	// Output: true
}

func announce(_ context.Context, item string) (int, error) { return fmt.Println(item) }

func ExampleWithPriority() {
	limiter := hostmap.NewLimiter(hostmap.Config{PerHost: 1})
	limiter.Pause("a.example", 200*time.Millisecond) // so that both have to wait

	ctx, done := context.Background(), make(chan []hostmap.Result[int])
	go func() {
		done <- hostmap.Map(hostmap.WithPriority(ctx, -1), limiter, []string{"a.example/backfill"}, hostmap.Key, announce)
	}()
	hostmap.Map(ctx, limiter, []string{"a.example/page"}, hostmap.Key, announce)
	<-done
	// Output:
	// a.example/page
	// a.example/backfill
}

func ExampleOrder() {
	limiter := hostmap.NewLimiter(hostmap.Config{Global: 1, Order: hostmap.LongestQueue})
	hostmap.Map(context.Background(), limiter, []string{"a.example/1", "b.example/1", "b.example/2"}, hostmap.Key, announce)
	// Output:
	// b.example/1
	// a.example/1
	// b.example/2
}

func ExampleEvent() {
	limiter := hostmap.NewLimiter(hostmap.Config{Observe: func(_ context.Context, e hostmap.Event) {
		fmt.Println(e.Kind, e.Key, e.Task)
	}})
	hostmap.Map(context.Background(), limiter, []string{"a.example/1"}, hostmap.Key, measure)
	// Output:
	// admitted a.example true
	// released a.example true
}
