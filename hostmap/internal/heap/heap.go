// Package heap is a priority queue whose members know their own places, so
// that one can be moved or removed without a search. With container/heap, each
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

// A Node is embedded in the thing that a heap orders.
type Node[T any] struct {
	Value T   // that thing
	pos   int // index in the heap plus one; zero while outside
}

// InHeap reports whether n is in a heap.
func (n *Node[T]) InHeap() bool { return n.pos != 0 }

// A Entry keeps the rank in the heap's own memory, so that comparing follows no
// pointer.
type Entry[T any] struct {
	Rank Rank
	*Node[T]
}

// A Heap keeps its best node at index 0.
type Heap[T any] []Entry[T]

// Set inserts n with rank r, or moves it there.
func (h *Heap[T]) Set(n *Node[T], r Rank) {
	if n.pos == 0 {
		*h = append(*h, Entry[T]{})
		n.pos = len(*h)
	} else if (*h)[n.pos-1].Rank == r {
		return
	}
	h.sift(Entry[T]{r, n}, n.pos-1)
}

// MoveTo has the heap use space, an empty one, if that has more room.
func (h *Heap[T]) MoveTo(space Heap[T]) {
	if cap(space) > cap(*h) {
		*h = append(space, *h...)
	}
}

// RankOf returns the rank of a node that is in the heap.
func (h Heap[T]) RankOf(n *Node[T]) Rank { return h[n.pos-1].Rank }

// Remove takes n out, if it is in. A heap that has shrunk a lot gives its
// memory back.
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
	if cap(s) > 64 && len(s) < cap(s)/8 {
		s = append(make(Heap[T], 0, 2*len(s)), s...)
	}
	*h = s
}

// sift moves the hole at i up or down until c fits there.
func (h Heap[T]) sift(c Entry[T], i int) {
	for i > 0 && c.Rank.Before(&h[(i-1)/2].Rank) {
		h.put(h[(i-1)/2], i)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].Rank.Before(&h[child].Rank) {
			child++
		}
		if !h[child].Rank.Before(&c.Rank) {
			break
		}
		h.put(h[child], i)
		i = child
	}
	h.put(c, i)
}

func (h Heap[T]) put(c Entry[T], i int) {
	h[i], c.pos = c, i+1
}
