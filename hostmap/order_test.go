package hostmap_test

import (
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

func TestFinishSoonestWeighsBacklogs(t *testing.T) {
	for _, c := range []struct {
		name  string
		rule  hostmap.Rule  // for b, which has 2 waiters against a's 3
		takes time.Duration // on b, against a second on a
		next  string
	}{
		{"more waiters", hostmap.Rule{}, time.Second, "a1"},
		{"slower", hostmap.Rule{}, 2 * time.Second, "b1"},
		{"slower, but a higher cap", hostmap.Rule{Limit: 3}, 2 * time.Second, "a1"},
		{"lower cap", hostmap.Rule{Limit: 1}, time.Second, "b1"},
		{"long interval", hostmap.Rule{Interval: time.Second}, time.Second, "b1"},
		{"short interval", hostmap.Rule{Interval: 600 * time.Millisecond}, time.Second, "a1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			onStage(t, hostmap.Config{Global: 3, PerHost: 2, Order: hostmap.FinishSoonest}, func(s *stage) {
				s.l.SetRule("b", c.rule)
				s.arrive("a0", "b0", "x0", "a1", "a2", "a3", "b1", "b2")
				s.arriveWith(hostmap.WithPriority(s.Context(), 1), "p0", "q0") // priority beats order
				time.Sleep(time.Second)
				s.finish("a0")
				time.Sleep(c.takes - time.Second)
				s.finish("b0")
				s.want("p0", "q0", "x0")
				s.finish("p0")
				s.want(c.next, "q0", "x0")
			})
		})
	}
}

func TestFinishSoonestMeasuresOnlyHostsAboveTheirCap(t *testing.T) {
	onStage(t, hostmap.Config{Global: 2, PerHost: 2, Order: hostmap.FinishSoonest}, func(s *stage) {
		s.arrive("a0", "x0", "b1", "b2", "c1", "c2", "c3", "a1", "a2", "a3", "a4", "a5")
		time.Sleep(time.Second)
		s.finish("a0")
		s.want("c1", "x0")
		s.finish("x0") // c has had its one start, and b needs none
		s.want("a1", "c1")
	})
}
