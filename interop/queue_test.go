package interop

import (
	"context"
	"fmt"
	"testing"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// backlog returns a queue with all the items added, and none finished before open.
func backlog(tb testing.TB, items []string) (q *hostmap.Queue[string, int], open func()) {
	gate := make(chan struct{})
	q = hostmap.NewQueue(context.Background(), nil, itself, func(context.Context, string) (int, error) { <-gate; return 1, nil })
	for _, item := range items {
		must(tb, q.Add(context.Background(), item))
	}
	return q, func() { close(gate) }
}

func BenchmarkQueueBacklog(b *testing.B) {
	for _, n := range []int{100_000, million} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			items := onHosts(n, n/1000)
			for b.Loop() {
				q, open := backlog(b, items)
				open()
				for range q.UntilIdle() {
					continue
				}
			}
		})
	}
}

// BenchmarkMemoryOfAQueue weighs a burst, and then ten million items on as many
// hosts, with a thousand in the queue at a time.
func BenchmarkMemoryOfAQueue(b *testing.B) {
	items := onHosts(million, 1000)
	for b.Loop() {
		before := testkit.LiveHeap()
		q, open := backlog(b, items)
		b.ReportMetric(float64(testkit.LiveHeap()-before)/million, "B/item")
		open()
		var done int
		var peak int64
		for range q.UntilIdle() {
			if done++; done > million-1000 && done <= 11*million {
				must(b, q.Add(context.Background(), fmt.Sprint(done)))
			}
			if done%million == 0 {
				peak = max(peak, testkit.LiveHeap()-before)
			}
		}
		b.ReportMetric(float64(peak)/1e3, "kB-after-burst")
	}
}
