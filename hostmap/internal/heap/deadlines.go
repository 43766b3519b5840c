package heap

import (
	"math"
	"time"
)

// never is later than any deadline. It equals policy.Never.
const never time.Duration = math.MaxInt64

// Deadlines is a queue of nodes by time, earliest first. Times count from an epoch
// of the caller's choice. Nodes with equal deadlines come out in no set sequence.
// The zero value is an empty queue.
type Deadlines[T any] Heap[T]

// Set inserts n with a deadline, or changes the deadline that it has.
func (d *Deadlines[T]) Set(n *Node[T], at time.Duration) {
	(*Heap[T])(d).Set(n, Rank{Seq: int64(at)})
}

// Remove takes n out of the queue. It does nothing if n is in no heap.
func (d *Deadlines[T]) Remove(n *Node[T]) { (*Heap[T])(d).Remove(n) }

// Next returns the earliest deadline, or the largest Duration if the queue is empty.
func (d Deadlines[T]) Next() time.Duration {
	if len(d) == 0 {
		return never
	}
	return time.Duration(d[0].Rank.Seq)
}

// First returns the value that has the earliest deadline. The queue must not be empty.
func (d Deadlines[T]) First() T { return d[0].Value }

// Of returns the deadline of n, or the largest Duration if n is in no heap.
func (d Deadlines[T]) Of(n *Node[T]) time.Duration {
	if !n.InHeap() {
		return never
	}
	return time.Duration(Heap[T](d).RankOf(n).Seq)
}
