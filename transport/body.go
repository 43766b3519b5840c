package transport

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// A body ends its exchange when it ends. Close may run beside a Read.
type body struct {
	exchange
	base          io.ReadCloser
	left          int64       // of Content-Length, negative if unknown; for Read alone
	unwatch       func() bool // nil if the context cannot end
	closed, freed atomic.Bool

	// mu is held while the end of the context frees the slot.
	mu       sync.Mutex
	panicked any // with what the limiter's observer or coordinator panicked then
}

func newBody(ctx context.Context, x exchange, resp *http.Response) *body {
	b := &body{exchange: x, base: resp.Body, left: resp.ContentLength}
	if ctx.Done() != nil {
		b.unwatch = context.AfterFunc(ctx, b.abandon)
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

// abandon frees the slot when the context ends. It runs on a goroutine of its
// own, where a panic would end the process, so it keeps one for the body's owner.
func (b *body) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer func() { b.panicked = recover() }()
	b.slot.Release()
}

// free also keeps a long-lived context from collecting a callback for each request.
func (b *body) free() {
	if b.freed.Load() { // saves a turn at the limiter's lock
		return
	}
	raced := b.unwatch != nil && !b.unwatch()
	b.slot.Release()
	b.freed.Store(true)
	if raced {
		b.repeatPanic()
	}
}

// repeatPanic comes after free's own Release. If abandon has not taken mu by
// then, it will find nothing left to release.
func (b *body) repeatPanic() {
	b.mu.Lock()
	value := b.panicked
	b.panicked = nil
	b.mu.Unlock()
	if value != nil {
		panic(value)
	}
}
