package transport

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
)

// A body ends its exchange when it ends. Close may run beside a Read.
type body struct {
	exchange
	base          io.ReadCloser
	left          int64       // of Content-Length, negative if unknown; for Read alone
	unwatch       func() bool // nil if the context cannot end
	closed, freed atomic.Bool
}

func newBody(ctx context.Context, x exchange, resp *http.Response) *body {
	b := &body{exchange: x, base: resp.Body, left: resp.ContentLength}
	if ctx.Done() != nil {
		b.unwatch = context.AfterFunc(ctx, x.slot.Release)
	}
	return b
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.base.Read(p)
	if err != nil {
		if err != io.EOF { //nolint:errorlint // only a bare EOF is a clean end
			err = b.explain(err)
		}
		b.finish()
	} else if b.left > 0 {
		if b.left -= int64(n); b.left <= 0 {
			// The context must live on: HTTP/2 may still have trailers to send.
			b.free()
		}
	}
	return n, err
}

// Close frees the slot last, or the server could see one request too many.
func (b *body) Close() error {
	if b.closed.Swap(true) {
		return nil
	}
	defer b.finish()
	return b.base.Close()
}

func (b *body) finish() {
	defer b.deadline.end()
	b.free()
}

// free also keeps a long-lived context from collecting a callback for each request.
func (b *body) free() {
	if b.freed.Load() { // saves a turn at the limiter's lock
		return
	}
	if b.unwatch != nil {
		b.unwatch()
	}
	b.slot.Release()
	b.freed.Store(true)
}
