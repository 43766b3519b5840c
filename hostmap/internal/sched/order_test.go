package sched_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// BenchmarkChoice starts and finishes one waiter, and adds one for a random
// host. A scan would take ten times as long with each tenfold.
func BenchmarkChoice(b *testing.B) {
	for _, order := range []struct {
		name string
		sched.Order
	}{{"LongestQueue", sched.LongestQueue}, {"FinishSoonest", sched.FinishSoonest}} {
		for hosts := 10; hosts <= 100_000; hosts *= 10 {
			b.Run(fmt.Sprintf("%s/hosts=%d", order.name, hosts), func(b *testing.B) {
				s := sched.New(sched.Config{Config: policy.Config{Global: 20, PerHost: 4}, Order: order.Order})
				keys := make([]string, 2*hosts)
				for i := range keys {
					keys[i] = fmt.Sprint(i / 2)
					s.Enqueue(s.Lane(0, keys[i]), new(sched.Ticket), 0, s.ReserveSeq(1))
				}
				rng, record := rand.New(rand.NewPCG(1, 1)), new(policy.SlotRecord)
				for b.Loop() {
					lane := s.Next()
					t, _ := s.Pop(lane)
					*record = policy.SlotRecord{}
					s.Start(lane, 0, record)
					s.Advance(s.Now() + time.Duration(1+rng.IntN(100))*tick)
					s.FireAlarms(math.MaxInt)
					s.Finish(lane, record)
					s.Enqueue(s.Lane(0, keys[rng.IntN(len(keys))]), t, 0, s.ReserveSeq(1))
				}
			})
		}
	}
}
