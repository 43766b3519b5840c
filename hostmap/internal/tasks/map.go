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

// Map runs or refuses each of the items, and then returns or repeats a panic.
func Map(ctx context.Context, l *admit.Limiter, items Items) {
	m := &mapping{items: items}
	keys := m.chain()
	groups := l.GroupsOf(keys)
	m.init(ctx, l, m)
	m.unsettled.Add(items.Len())
	m.enqueue(keys, groups)
	m.watch()
	m.wait()
	m.repeatFailure()
}

// A mapping is one call of Map. It is a crew with a single job.
type mapping struct {
	taskSet
	items   Items
	tickets []admit.Ticket // one for each host
}

// chain links each host's items into a ticket, and returns the tickets' keys.
func (m *mapping) chain() (keys []string) {
	type chain struct{ first, last, n int }
	var chains []chain
	links, byKey := make([]int, m.items.Len()), map[string]int{}
	for i := range links {
		key := m.items.Key(i)
		n, known := byKey[key]
		if !known {
			byKey[key] = len(chains)
			chains, keys = append(chains, chain{i, i, 1}), append(keys, key)
			continue
		}
		c := &chains[n]
		links[c.last], c.last = i, i
		c.n++
	}
	m.tickets = make([]admit.Ticket, len(chains))
	for n, c := range chains {
		m.tickets[n].Owner = m
		m.tickets[n].Chain(c.first, c.n, &links)
	}
	return keys
}

func (m *mapping) enqueue(keys, groups []string) {
	cause := m.ended()
	if cause != nil {
		for n, key := range keys {
			m.refuseUnqueued(&m.tickets[n], key, cause)
		}
		return
	}
	m.limiter.EnqueueAll(admit.Bulk{Level: m.level, WorkOptions: m.options, Tickets: m.tickets, Keys: keys, Groups: groups, Items: m.items.Len()})
}

func (m *mapping) withdraw(cause error) {
	for n := range m.tickets {
		m.limiter.Withdraw(&m.tickets[n], cause)
	}
}

func (m *mapping) failed() {}

func (m *mapping) Admit(g admit.Grant)               { go m.work(m, g) }
func (m *mapping) Refuse(r admit.Refusal)            { m.refuse(r) }
func (m *mapping) belongsTo() *taskSet               { return &m.taskSet }
func (m *mapping) begin() error                      { return m.ended() }
func (m *mapping) run(ctx context.Context, item int) { m.items.Run(ctx, item) }
func (m *mapping) refused(item int, err error)       { m.items.Refused(item, err) }
