package sched

// A rank is a place in a heap: high priority first, then low load, then low seq.
type rank struct {
	priority, load int
	seq            int64
}

func (a *rank) before(b *rank) bool {
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	if a.load != b.load {
		return a.load < b.load
	}
	return a.seq < b.seq
}

// A node is embedded in the thing that a heap orders, which can therefore be
// moved or removed without a search.
type node[T any] struct {
	pos int // index in the heap plus one; zero while outside
	of  T
}

// A cell keeps the rank in the heap's own memory, so that comparing follows no
// pointer.
type cell[T any] struct {
	rank rank
	*node[T]
}

// A heap keeps its best node at index 0. With container/heap, each comparison
// on the hot path would be an interface call.
type heap[T any] []cell[T]

// set inserts n with rank r, or moves it there.
func (h *heap[T]) set(n *node[T], r rank) {
	if n.pos == 0 {
		*h = append(*h, cell[T]{})
		n.pos = len(*h)
	} else if (*h)[n.pos-1].rank == r {
		return
	}
	h.sift(cell[T]{r, n}, n.pos-1)
}

// remove takes n out, if it is in.
func (h *heap[T]) remove(n *node[T]) {
	if n.pos == 0 {
		return
	}
	s, end := *h, len(*h)-1
	last := s[end]
	s[end] = cell[T]{}
	s = s[:end]
	if last.node != n {
		s.sift(last, n.pos-1)
	}
	n.pos = 0
	if cap(s) > 64 && len(s) < cap(s)/4 {
		s = append(make(heap[T], 0, 2*len(s)), s...)
	}
	*h = s
}

// sift moves the hole at i up or down until c fits there.
func (h heap[T]) sift(c cell[T], i int) {
	for i > 0 && c.rank.before(&h[(i-1)/2].rank) {
		h.put(h[(i-1)/2], i)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].rank.before(&h[child].rank) {
			child++
		}
		if !h[child].rank.before(&c.rank) {
			break
		}
		h.put(h[child], i)
		i = child
	}
	h.put(c, i)
}

func (h heap[T]) put(c cell[T], i int) {
	h[i], c.pos = c, i+1
}
