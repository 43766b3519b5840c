package interop

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"testing"

	"github.com/destel/rill"
	"github.com/sourcegraph/conc/stream"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

const streamed = million

func distinctHosts(yield func(string) bool) {
	for i := 0; i < streamed && yield("host"+strconv.Itoa(i)+".example"); {
		i++
	}
}

// BenchmarkStream compares ordered streams. The peers have no per-host cap.
func BenchmarkStream(b *testing.B) {
	b.Run("distinct", func(b *testing.B) { benchStreams(b, distinctHosts) })
	for _, hosts := range []int{100, 1000} {
		b.Run(strconv.Itoa(hosts), func(b *testing.B) { benchStreams(b, slices.Values(onHosts(streamed, hosts))) })
	}
}

func benchStreams(b *testing.B, items iter.Seq[string]) {
	ctx := context.Background()
	bench := func(name string, run func(emit func(int))) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				sum := 0
				if run(func(v int) { sum += v }); sum != streamed {
					b.Fatalf("%d results", sum)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*streamed), "ns/op")
		})
	}
	bench("Stream", func(emit func(int)) {
		for _, r := range hostmap.Stream(ctx, nil, 0, items, itself, nothing) {
			emit(r.Value)
		}
	})
	bench("Queue", func(emit func(int)) {
		q, input := hostmap.NewQueue(ctx, nil, itself, nothing), make(chan struct{})
		go func() {
			defer close(input)
			for item := range items {
				_ = q.Add(ctx, item)
			}
		}()
		left := streamed
		for _, r := range q.UntilClosed() {
			emit(r.Value)
			if left--; left == 0 {
				q.Close()
			}
		}
		<-input
	})
	bench("conc", func(emit func(int)) {
		s := stream.New().WithMaxGoroutines(global)
		for item := range items {
			s.Go(func() stream.Callback {
				v, _ := nothing(ctx, item)
				return func() { emit(v) }
			})
		}
		s.Wait()
	})
	bench("rill", func(emit func(int)) {
		for r := range rill.OrderedMap(rill.FromSeq(items, nil), global, func(item string) (int, error) { return nothing(ctx, item) }) {
			emit(r.Value)
		}
	})
}

// BenchmarkMemoryStream weighs the heap ten times along the way. A task does it,
// and holds up the others meanwhile, so that the window fills with waiting hosts.
func BenchmarkMemoryStream(b *testing.B) {
	var peak int64
	for b.Loop() {
		before, l := testkit.LiveHeap(), hostmap.NewLimiter(hostmap.Config{Global: 1})
		done := 0
		for range hostmap.Stream(context.Background(), l, 0, distinctHosts, itself, func(context.Context, string) (int, error) {
			if done++; done%100_000 == 1 && done < streamed-10_000 {
				testkit.Await(b, "the window is full", func() bool { return l.Stats().TasksWaiting == 9999 })
				peak = max(peak, testkit.LiveHeap()-before)
			}
			return 1, nil
		}) {
			continue
		}
	}
	b.ReportMetric(float64(peak)/1e6, "MB-live")
}
