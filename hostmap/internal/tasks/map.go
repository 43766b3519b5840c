package tasks

import (
	"context"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// Items is a slice of inputs with a place for each one's result.
type Items interface {
	Len() int
	Key(i int) string
	Run(ctx context.Context, i int)
	Refused(i int, err error)
}

// Map runs or refuses each of the items, and returns when all are settled. If a task
// panicked or called Goexit, Map then does the same.
func Map(ctx context.Context, l *admit.Limiter, items Items) {
	m := &mapCall{items: items}
	keys := m.makeTickets()
	groups := l.GroupsOf(keys)
	m.init(ctx, l, m)
	m.unsettled.Add(items.Len())
	m.enqueue(keys, groups)
	m.watch()
	m.wait()
	m.repeatFailure()
}

// A mapCall is one call of Map. It is both the source of its items and the owner of all
// their tickets.
type mapCall struct {
	taskSet
	items   Items
	tickets []admit.Ticket // one for each host
}

// makeTickets makes one ticket for each key, and returns the keys in the same sequence. A
// ticket's items are a chain of indexes, so a waiting item needs no object of its own.
func (m *mapCall) makeTickets() (keys []string) {
	type chain struct{ first, last, n int }
	var chains []chain
	links := make([]int, m.items.Len()) // links[i] is the next item with the same key as i
	byKey := map[string]int{}           // indexes into chains
	for i := range links {
		key := m.items.Key(i)
		n, known := byKey[key]
		if !known {
			byKey[key] = len(chains)
			chains = append(chains, chain{first: i, last: i, n: 1})
			keys = append(keys, key)
			continue
		}
		c := &chains[n]
		links[c.last] = i
		c.last = i
		c.n++
	}
	m.tickets = make([]admit.Ticket, len(chains))
	for n, c := range chains {
		m.tickets[n].Owner = m
		m.tickets[n].Chain(c.first, c.n, &links)
	}
	return keys
}

// enqueue queues all the tickets, or refuses them all if the context has already ended.
func (m *mapCall) enqueue(keys, groups []string) {
	cause := m.stopCause()
	if cause != nil {
		for n, key := range keys {
			m.refuseUnqueued(&m.tickets[n], key, cause)
		}
		return
	}
	m.limiter.EnqueueAll(admit.Bulk{Level: m.level, WorkOptions: m.options, Tickets: m.tickets, Keys: keys, Groups: groups, Items: m.items.Len()})
}

func (m *mapCall) withdraw(cause error) {
	for n := range m.tickets {
		m.limiter.Withdraw(&m.tickets[n], cause)
	}
}

// failed has nothing to do, since Map waits only for its items to be settled.
func (m *mapCall) failed() {}

func (m *mapCall) Admit(g admit.Grant)               { go m.work(m, g) }
func (m *mapCall) Refuse(r admit.Refusal)            { m.refuse(r) }
func (m *mapCall) belongsTo() *taskSet               { return &m.taskSet }
func (m *mapCall) begin() error                      { return m.stopCause() }
func (m *mapCall) run(ctx context.Context, item int) { m.items.Run(ctx, item) }
func (m *mapCall) refused(item int, err error)       { m.items.Refused(item, err) }
