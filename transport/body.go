package transport

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// A body ends its exchange when it ends. Close may run beside a Read.
type body struct {
	exchange
	base    io.ReadCloser
	left    int64       // of Content-Length, negative if unknown; for Read alone
	unwatch func() bool // nil if the context cannot end

	closing  sync.Once
	closeErr error
}

func newBody(x exchange, resp *http.Response) *body {
	b := &body{exchange: x, base: resp.Body, left: resp.ContentLength}
	if x.ctx.Done() != nil {
		b.unwatch = context.AfterFunc(x.ctx, x.slot.Release)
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
			b.stopWatching()
			b.slot.Release()
		}
	}
	return n, err
}

// Close frees the slot last, or the server could see one request too many.
func (b *body) Close() error {
	defer b.finish()
	b.closing.Do(func() { b.closeErr = b.base.Close() })
	return b.closeErr
}

func (b *body) finish() {
	b.stopWatching()
	b.end()
}

// stopWatching keeps a long-lived context from collecting a callback for each
// request.
func (b *body) stopWatching() {
	if b.unwatch != nil {
		b.unwatch()
	}
}
