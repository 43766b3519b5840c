package redislimit

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	probeEvery = 50 * time.Millisecond // while the server is unreachable
	faultLasts = time.Second           // after which nobody knows, so the server is asked

	// A call outlives the wait for it, to bring the client's own error: at its
	// defaults, go-redis takes about two seconds to report a refused connection.
	callLasts = 10 * time.Second
)

var errNoAnswer = errors.New("redislimit: the server did not answer in time")

// A call is a round trip that may block for as long as the client likes.
type call func() (int64, error)

func (c *Coordinator) run(s *redis.Script, keys []string, args ...string) (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callLasts)
	defer cancel()
	boxed := make([]any, len(args))
	for i, arg := range args {
		boxed[i] = arg
	}
	n, err := s.Run(ctx, c.client, keys, boxed...).Int64()
	if err == nil {
		return n, nil
	}
	if ctx.Err() != nil {
		return 0, errNoAnswer
	}
	err = fmt.Errorf("redislimit: %w", err)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault != nil { // a late error explains a fault, but starts none
		c.fault = err
	}
	return 0, err
}

// await bounds the wait for a call. A context would not: go-redis ignores it
// on the socket unless ContextTimeoutEnabled is set.
func (c *Coordinator) await(do call) (int64, error) {
	type answer struct {
		n   int64
		err error
	}
	answered := make(chan answer, 1)
	go func() {
		n, err := do()
		answered <- answer{n, err}
	}()
	timeout := time.NewTimer(min(max(c.opts.LeaseTTL/3, 250*time.Millisecond), time.Second))
	defer timeout.Stop()
	a := answer{err: errNoAnswer}
	select {
	case a = <-answered:
	case <-timeout.C:
	}
	if a.err == nil {
		return a.n, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.faultAt = time.Now(); c.fault == nil || !errors.Is(a.err, errNoAnswer) {
		c.fault = a.err
	}
	c.unscheduleLocked() // a fault brings the next renewal forward
	c.scheduleLocked()
	return 0, c.fault
}

// tell makes a call that nothing can be done about if it fails. It does not wait
// for a server that is known to be unreachable.
func (c *Coordinator) tell(do call) {
	if c.unreachable() != nil {
		go func() { _, _ = do() }()
		return
	}
	_, _ = c.await(do)
}

// unreachable returns the current fault, so that one caller's timeout is not
// repeated by every other. A renewal finds out meanwhile whether it is over.
func (c *Coordinator) unreachable() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.fault == nil || c.renewing:
	case time.Since(c.faultAt) > faultLasts && len(c.held) == 0:
		c.fault = nil
	case time.Since(c.renewedAt) >= probeEvery:
		c.renewLocked()
	}
	return c.fault
}

// roundUp returns d as a number of units. Stopping at a century keeps the
// scripts' sums exact, since Lua counts in floating point.
func roundUp(d, unit time.Duration) string {
	if d <= 0 {
		return "0"
	}
	return strconv.FormatInt(int64((min(d, 100*365*24*time.Hour)-1)/unit+1), 10)
}
