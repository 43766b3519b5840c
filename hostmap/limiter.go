package hostmap

import (
	"sync"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// A Limiter admits work under a global and a per-host cap. It is safe for
// concurrent use, and the zero value has the defaults. It has no goroutine of
// its own and needs no closing. It must not be copied after first use.
//
// It works in a testing/synctest bubble, but must not leave that bubble while a
// pause or an interval is pending.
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
