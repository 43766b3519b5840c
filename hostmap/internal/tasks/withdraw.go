package tasks

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
)

var errRemoved = errors.New("the item was removed from the queue")

// pendingEntries returns the entries that have not started, been refused or been
// withdrawn. They are in the sequence in which they were queued, or for delayed ones
// added.
func (p *pipeline[T, R]) pendingEntries() (entries []*entry[T, R]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for e := p.added.head; e != nil; e = e.next {
		if !e.settled && e.state.Load() == statePending {
			entries = append(entries, e)
		}
	}
	return entries
}

func (p *pipeline[T, R]) withdraw(cause error) { p.withdrawEntries(p.pendingEntries(), cause) }

// withdrawEntries makes sure that those of the entries which have not started never do,
// and returns how many they are. It overwrites the slice.
//
// An entry may be delayed, on its way to the limiter, queued or just granted. Its state
// decides each of those races: whichever goroutine handles the entry next finds it
// withdrawn, and refuses it. Those refusals come in any sequence, so the sequence in which
// the entries will be yielded is fixed here.
func (p *pipeline[T, R]) withdrawEntries(entries []*entry[T, R], cause error) int {
	p.mu.Lock()
	withdrawn := slices.DeleteFunc(entries, func(e *entry[T, R]) bool {
		return e.settled || !e.state.CompareAndSwap(statePending, stateWithdrawn)
	})
	delayed := p.takeWithdrawnDelaysLocked()
	if !p.ordered {
		sortByStart(withdrawn, delayed)
		for _, e := range withdrawn {
			p.added.remove(e)
			p.withdrawn.push(e)
		}
	}
	p.mu.Unlock()

	for _, d := range delayed {
		p.refuseUnqueued(&d.Value.entry.ticket, d.Value.key.Key, cause)
	}
	for _, e := range withdrawn {
		p.limiter.Withdraw(&e.ticket, cause)
	}
	return len(withdrawn)
}

// sortByStart puts entries in the order in which they would have started: by priority, and
// then by when they were queued, or would have been. An entry that is not delayed has a
// due time of zero here, and so goes before the delayed ones.
func sortByStart[T, R any](entries []*entry[T, R], delayed []heap.Entry[delay[T, R]]) {
	due := make(map[*entry[T, R]]int64, len(delayed))
	for _, d := range delayed {
		due[d.Value.entry] = d.Rank.Load // The heap of delays keeps the due time in Load.
	}
	slices.SortStableFunc(entries, func(a, b *entry[T, R]) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(due[a], due[b]))
	})
}
