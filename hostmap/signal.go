package hostmap

import "sync/atomic"

// A signal wakes one goroutine, once for each call of listen. The two calls may
// come in either order, which lets both happen outside the limiter's lock.
type signal struct {
	calls atomic.Uint32 // the second of each pair closes fired
	fired chan struct{} // never reused, since a channel belongs to its synctest bubble
}

func (s *signal) listen() <-chan struct{} {
	s.fired = make(chan struct{})
	s.fire()
	return s.fired
}

func (s *signal) fire() {
	if s.calls.Add(1)%2 == 0 {
		close(s.fired)
	}
}
