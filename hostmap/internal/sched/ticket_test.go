package sched

import (
	"math"
	"testing"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Each Pop moves one of the newest tickets to another part of the heap.
func TestPlaceIsFoundInAQueueOfAnyLength(t *testing.T) {
	const n = 3000
	s := New(Config{Config: policy.Config{Global: 1, PerHost: 1}})
	l := s.Lane(0, "a")
	for i := range n {
		s.Enqueue(l, &Ticket{Owner: i}, 0, s.ReserveSeq(1))
	}
	for first := range n - 10 {
		found, _ := l.itemNear(0.625)
		if got := float64(found.Owner.(int)-first) / float64(n-1-first); math.Abs(got-0.625) > 0.3 {
			t.Fatalf("among %d tickets, found the one at %.2f", n-first, got)
		}
		s.Pop(l)
	}
}
