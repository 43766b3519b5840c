// Package heap is a priority queue whose members know their own positions, so that one can
// be moved or removed without a search. It does not use container/heap, where each
// comparison on the hot path would be an interface call.
package heap

// A Rank orders a heap: high Priority first, then low Load, then low Seq.
type Rank struct {
	Priority  int
	Load, Seq int64
}

// Before reports whether a is the better rank.
func (a *Rank) Before(b *Rank) bool {
	if a.Priority != b.Priority {
		return a.Priority > b.Priority
	}
	if a.Load != b.Load {
		return a.Load < b.Load
	}
	return a.Seq < b.Seq
}

// A Node is a field of the value that it queues. It can be in one heap at a time.
type Node[T any] struct {
	Value T   // the value that contains the node; set by the caller
	pos   int // index in the heap plus one; zero while outside
}

// InHeap reports whether n is in a heap.
func (n *Node[T]) InHeap() bool { return n.pos != 0 }

// An Entry is one element of a Heap. The rank is stored here and not in the node, so that
// a comparison follows no pointer.
type Entry[T any] struct {
	Rank Rank
	*Node[T]
}

// A Heap is a binary heap that keeps its best entry at index 0. The zero value is an empty
// heap.
type Heap[T any] []Entry[T]

// Set inserts n with rank r, or changes its rank if it is in the heap already.
func (h *Heap[T]) Set(n *Node[T], r Rank) {
	if n.pos == 0 {
		*h = append(*h, Entry[T]{})
		n.pos = len(*h)
	} else if (*h)[n.pos-1].Rank == r {
		return
	}
	h.sift(Entry[T]{r, n}, n.pos-1)
}

// MoveTo copies the heap into space, which must be empty, if that has the greater
// capacity. It lets a caller allocate a large heap before it takes a lock.
func (h *Heap[T]) MoveTo(space Heap[T]) {
	if cap(space) > cap(*h) {
		*h = append(space, *h...)
	}
}

// RankOf returns the rank of a node that is in the heap.
func (h Heap[T]) RankOf(n *Node[T]) Rank { return h[n.pos-1].Rank }

// Remove takes n out of the heap. It does nothing if n is in no heap.
func (h *Heap[T]) Remove(n *Node[T]) {
	if n.pos == 0 {
		return
	}
	s, end := *h, len(*h)-1
	last := s[end]
	s[end] = Entry[T]{}
	s = s[:end]
	if last.Node != n {
		s.sift(last, n.pos-1)
	}
	n.pos = 0
	// Give memory back once the heap has shrunk a lot. The removals since it was full
	// pay for the copy, and a small heap is not worth copying.
	if cap(s) > 64 && len(s) < cap(s)/8 {
		s = append(make(Heap[T], 0, 2*len(s)), s...)
	}
	*h = s
}

// sift treats index i as a hole, moves it up or down until e fits there, and stores e.
func (h Heap[T]) sift(e Entry[T], i int) {
	for i > 0 && e.Rank.Before(&h[(i-1)/2].Rank) {
		h.put(h[(i-1)/2], i)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].Rank.Before(&h[child].Rank) {
			child++
		}
		if !h[child].Rank.Before(&e.Rank) {
			break
		}
		h.put(h[child], i)
		i = child
	}
	h.put(e, i)
}

func (h Heap[T]) put(e Entry[T], i int) {
	h[i] = e
	e.pos = i + 1
}
