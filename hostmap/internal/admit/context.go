package admit

import (
	"context"
	"errors"
	"fmt"
)

// WorkOptions are what a context says about the work that is done under it.
type WorkOptions struct{ Priority, Cost int }

// optionsKey holds all the terms, so that an admission needs one look-up.
type optionsKey struct{}

// WithOptions returns a context that carries t.
func WithOptions(ctx context.Context, t WorkOptions) context.Context {
	return context.WithValue(ctx, optionsKey{}, t)
}

// OptionsOf returns the terms that ctx carries, or the zero ones.
func OptionsOf(ctx context.Context) WorkOptions {
	t, _ := ctx.Value(optionsKey{}).(WorkOptions)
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

// ContextError returns an error that matches both the error and the cause of an
// ended context.
func ContextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if cause == nil || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}
