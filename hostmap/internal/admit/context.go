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

// WhyEnded returns an error that matches both the error and the cause of an
// ended context.
func WhyEnded(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if cause == nil || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}
