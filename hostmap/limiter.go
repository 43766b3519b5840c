package hostmap

import (
	"sync"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// A Limiter decides when work may start, so that no more runs at once than its
// caps allow, in all and for each host. Make one with [NewLimiter], and share it
// among all the clients and tasks that should count against the same caps.
//
// It is safe for concurrent use, and the zero value has the defaults. It keeps no
// goroutine running while it is idle, and needs no closing. It must not be copied
// after first use.
//
// It works in a testing/synctest bubble, but must not leave that bubble while its
// timer is set. That is so while a pause, an interval or a quota is pending, or
// while it remembers what it learned about a host.
type Limiter struct {
	config Config
	once   sync.Once
	inner  *admit.Limiter
}

// NewLimiter returns a limiter with the given configuration.
func NewLimiter(c Config) *Limiter {
	return &Limiter{config: c}
}

// core makes the inner limiter at first use, so that the zero value works.
func (l *Limiter) core() *admit.Limiter {
	l.once.Do(func() { l.inner = admit.New(l.config.inner()) })
	return l.inner
}

// coreOrNew is for the functions that accept a nil limiter.
func (l *Limiter) coreOrNew() *admit.Limiter {
	if l == nil {
		l = new(Limiter)
	}
	return l.core()
}
