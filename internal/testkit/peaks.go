package testkit

import (
	"sync"
	"testing"
)

// Peaks counts the work in progress, in all and for each host. The zero value
// is ready.
type Peaks struct {
	mu                 sync.Mutex
	byHost             map[string]int
	now, total         int
	global, forOneHost int
}

// Enter counts one piece of work until leave is first called.
func (p *Peaks) Enter(host string) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byHost == nil {
		p.byHost = map[string]int{}
	}
	p.now++
	p.total++
	p.byHost[host]++
	p.global, p.forOneHost = max(p.global, p.now), max(p.forOneHost, p.byHost[host])
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.now--
		p.byHost[host]--
	})
}

// Count returns how many pieces are in progress, and how many have entered.
func (p *Peaks) Count() (now, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now, p.total
}

// Max returns the most that were in progress at once, in all and for one host.
func (p *Peaks) Max() (global, perHost int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.global, p.forOneHost
}

// Want fails the test unless the peaks are exactly these.
func (p *Peaks) Want(tb testing.TB, global, perHost int) {
	tb.Helper()
	g, h := p.Max()
	if g != global || h != perHost {
		tb.Errorf("peaks of %d in all and %d on one host, want %d and %d", g, h, global, perHost)
	}
}

// Within fails the test if a peak is above these caps.
func (p *Peaks) Within(tb testing.TB, global, perHost int) {
	tb.Helper()
	g, h := p.Max()
	if g > global || h > perHost {
		tb.Errorf("peaks of %d in all and %d on one host break the caps of %d and %d", g, h, global, perHost)
	}
}
