package tasks

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

var errRemoved = errors.New("the item was removed from the queue")

// waiting returns the entries that have neither started nor left, in the order in which
// they joined their lines.
func (p *pipeline[T, R]) waiting() (entries []*entry[T, R]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for e := p.added.head; e != nil; e = e.next {
		if !e.settled && e.fate.Load() == undecided {
			entries = append(entries, e)
		}
	}
	return entries
}

func (p *pipeline[T, R]) withdraw(cause error) { p.turnAway(p.waiting(), cause) }

// turnAway sees to it that those of the entries that have not started never do, and
// returns how many they are.
//
// An entry may be delayed, on its way to the limiter, queued or just granted. Its fate
// decides every such race: whoever has it in hand next finds that it is to leave, and
// refuses it. Those refusals come in any order, so the entries are put in line here.
func (p *pipeline[T, R]) turnAway(entries []*entry[T, R], cause error) int {
	p.mu.Lock()
	leaving := slices.DeleteFunc(entries, func(e *entry[T, R]) bool { return e.settled || !e.fate.CompareAndSwap(undecided, leaves) })
	delayed := p.takeLeavingLocked()
	if !p.ordered {
		sortByStart(leaving, delayed)
		for _, e := range leaving {
			p.added.remove(e)
			p.leaving.push(e)
		}
	}
	p.mu.Unlock()

	for _, d := range delayed {
		p.refuseUnqueued(&d.entry.ticket, d.address.Key, cause)
	}
	for _, e := range leaving {
		p.limiter.Withdraw(&e.ticket, cause)
	}
	return len(leaving)
}

// sortByStart puts entries in the order in which they would have started: by priority, and
// then by when they joined their line, or would have.
func sortByStart[T, R any](entries []*entry[T, R], delayed []delay[T, R]) {
	due := make(map[*entry[T, R]]time.Duration, len(delayed))
	for _, d := range delayed {
		due[d.entry] = d.due
	}
	slices.SortStableFunc(entries, func(a, b *entry[T, R]) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(due[a], due[b]))
	})
}
