package admit

import (
	"context"
	"errors"
	"fmt"
)

// Terms are what a context says about the work that is done under it.
type Terms struct{ Priority, Cost int }

// termsKey holds all the terms, so that an admission needs one look-up.
type termsKey struct{}

// WithTerms returns a context that carries t.
func WithTerms(ctx context.Context, t Terms) context.Context {
	return context.WithValue(ctx, termsKey{}, t)
}

// TermsOf returns the terms that ctx carries, or the zero ones.
func TermsOf(ctx context.Context) Terms {
	t, _ := ctx.Value(termsKey{}).(Terms)
	return t
}

// A taskContext is the context of one task. It tells the limiter which task a
// request or a nested task belongs to.
type taskContext struct {
	context.Context
	slot  Slot
	level int
}

// taskKey names the limiter, because a task of another limiter holds none of this
// one's slots.
type taskKey struct{ limiter *Limiter }

// TaskContext returns the context for the task that holds the slot.
func (s Slot) TaskContext(ctx context.Context) context.Context {
	return &taskContext{ctx, s, s.state.lane.Level()}
}

func (c *taskContext) Value(key any) any {
	if key == (taskKey{c.slot.state.limiter}) {
		return c
	}
	return c.Context.Value(key)
}

// taskOf returns the task that ctx comes from, or else a zero one, of level 0.
func (l *Limiter) taskOf(ctx context.Context) taskContext {
	c, found := ctx.Value(taskKey{l}).(*taskContext)
	if !found {
		return taskContext{}
	}
	return *c
}

// WhyEnded returns an error that matches both the error and the cause of an
// ended context.
func WhyEnded(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if cause == nil || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}
