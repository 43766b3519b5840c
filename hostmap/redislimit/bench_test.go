package redislimit_test

import (
	"context"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/redislimit"
)

func BenchmarkAdmission(b *testing.B) {
	s, ctx := realServer(b), context.Background()
	b.Run("hostlimit", func(b *testing.B) {
		l := s.limiter(redislimit.Options{})
		for b.Loop() {
			slot, err := l.Acquire(ctx, "host.example")
			must(b, err)
			slot.Release()
		}
	})
	b.Run("two-pings", func(b *testing.B) {
		for b.Loop() {
			must(b, s.admin.Ping(ctx).Err())
			must(b, s.admin.Ping(ctx).Err())
		}
	})
}

// BenchmarkFleetBatch includes starting the three processes.
func BenchmarkFleetBatch(b *testing.B) {
	s := realServer(b)
	var took time.Duration
	for b.Loop() {
		took += fleetBatch(b, s)
	}
	b.ReportMetric(float64(took)/float64(b.N)/float64(300*requestTime/5), "x-bound")
}

func BenchmarkWaitingLoad(b *testing.B) {
	const d = 3 * time.Second
	bench := func(name string, o redislimit.Options, hosts int) {
		b.Run(name, func(b *testing.B) {
			s := realServer(b)
			var trips int64
			for b.Loop() {
				trips += waitingLoad(b, s, o, hosts, d)
			}
			b.ReportMetric(float64(trips)/float64(b.N)/d.Seconds(), "trips/s")
		})
	}
	bench("one-full-host", redislimit.Options{PerHost: 1}, 1)
	bench("10000-hosts-full-fleet", redislimit.Options{Global: 1}, 10_000)
}
