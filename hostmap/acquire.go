package hostmap

import (
	"context"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
)

// A Slot is the right to run one piece of work. It may be copied.
type Slot struct {
	slot admit.Slot
}

// Acquire waits until key's host and the limiter both have room, and takes a
// slot, which the caller must release.
//
// If ctx ends first, or had already ended, Acquire takes nothing. Its error then
// names the key and matches [ErrNotAdmitted], ctx.Err() and the context's cause.
// It has a Timeout method, which is true for a deadline.
func (l *Limiter) Acquire(ctx context.Context, key string) (Slot, error) {
	slot, err := l.core().Acquire(ctx, key)
	return Slot{slot}, err
}

// Release frees the slot. A second call, from any copy, does nothing, and so
// does a call on the zero Slot.
func (s Slot) Release() { s.slot.Release(nil) }
