package interop

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

const million = 1_000_000

// BenchmarkMemoryQueued weighs the heap while the first tasks are held.
func BenchmarkMemoryQueued(b *testing.B) {
	bench := func(name string, run mapper[string], hosts int) {
		b.Run(name, func(b *testing.B) {
			items := onHosts(million, hosts)
			var grown int64
			for b.Loop() {
				before := testkit.LiveHeap()
				weigh := sync.OnceFunc(func() { grown = testkit.LiveHeap() - before })
				run(items, itself, func(context.Context, string) (int, error) { weigh(); return 1, nil })
			}
			b.ReportMetric(float64(grown)/million, "B/item")
		})
	}
	bench("hostlimit", withMap[string](hostmap.Config{}), 1000)
	bench("errgroup", withErrgroup, 1000)
	bench("hostlimit-all-distinct", withMap[string](hostmap.Config{}), million)
}

// BenchmarkMemoryKept weighs a limiter that has seen a million hosts.
func BenchmarkMemoryKept(b *testing.B) {
	ctx, keys := context.Background(), onHosts(million, million)
	benchKept(b, "hostlimit-all-at-once", func() *hostmap.Limiter {
		l := new(hostmap.Limiter)
		hostmap.Map(ctx, l, keys, itself, nothing)
		return l
	})
	benchKept(b, "hostlimit-in-turn", func() *hostmap.Limiter {
		l := new(hostmap.Limiter)
		for _, key := range keys {
			slot, _ := l.Acquire(ctx, key)
			slot.Release()
		}
		return l
	})
	benchKept(b, "semaphores", func() *semaphores {
		s := newSemaphores()
		for _, key := range keys {
			h, _ := s.acquire(ctx, key)
			s.release(h)
		}
		return s
	})
}

func benchKept[L any](b *testing.B, name string, use func() L) {
	b.Run(name, func(b *testing.B) {
		var kept int64
		for b.Loop() {
			before := testkit.LiveHeap()
			limiter := use()
			kept = testkit.LiveHeap() - before
			runtime.KeepAlive(limiter)
		}
		b.ReportMetric(float64(kept)/1e3, "kB-kept")
	})
}
