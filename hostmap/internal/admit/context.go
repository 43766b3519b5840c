package admit

import (
	"context"
	"errors"
	"fmt"

	"github.com/hostlimit/hostlimit/hostmap/internal/journal"
	"github.com/hostlimit/hostlimit/internal/activity"
)

// WorkOptions are the priority and the cost that a context gives to the work done under
// it.
type WorkOptions struct{ Priority, Cost int }

// optionsKey is the one context key for all the options, so that an admission needs only
// one look-up.
type optionsKey struct{}

// WithOptions returns a context that carries options.
func WithOptions(ctx context.Context, options WorkOptions) context.Context {
	return context.WithValue(ctx, optionsKey{}, options)
}

// OptionsOf returns the options that ctx carries, or the zero value.
func OptionsOf(ctx context.Context) WorkOptions {
	options, _ := ctx.Value(optionsKey{}).(WorkOptions)
	return options
}

// A taskContext is the context of one task. It tells the limiter which task a
// request or a nested task belongs to.
type taskContext struct {
	context.Context
	slot  Slot
	level int
}

// taskKey is the context key of a taskContext. It includes the limiter, because a task of
// another limiter holds none of this one's slots.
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

// taskOf returns the innermost task of this limiter that ctx comes from. If there is none,
// it returns the zero value, whose level is 0.
func (l *Limiter) taskOf(ctx context.Context) taskContext {
	c, found := ctx.Value(taskKey{l}).(*taskContext)
	if !found {
		return taskContext{}
	}
	return *c
}

// A Requester says who asked for some work.
type Requester struct {
	callSite     *journal.CallSite // nil without a logger
	task         Slot              // of the task that asked, if any
	request      *activity.Request // nil unless the transport asked
	ownTimeLimit bool              // the request is a redirect with a time limit that its task lacks
}

// RequesterOf returns the requester of the tasks that are started under ctx, and their
// level. It must be called on the user's goroutine, whose stack it may record.
func (l *Limiter) RequesterOf(ctx context.Context) (from Requester, level int) {
	task := l.taskOf(ctx)
	return Requester{callSite: l.callSite(), task: task.slot}, task.level + 1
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
