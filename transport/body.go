package transport

import (
	"context"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport/internal/blame"
)

// A body is a response's body that ends its flight when it ends. While its caller is
// away, it reads ahead: see readahead.go. Close may run beside a Read.
type body struct {
	// These are fixed before the caller has the response.
	flight  *flight
	base    io.ReadCloser
	unwatch func() bool
	drains  bool // see baseDrains
	// detached says that base may not return when the context ends, so that every call of
	// it needs a goroutine of its own.
	detached bool

	// The base writes the trailers into its response, perhaps during a read-ahead, when the
	// caller may be looking at them. So the caller gets a copy.
	source *http.Response
	copied http.Response

	mu      sync.Mutex
	left    int64 // of Content-Length, not yet read from base; negative if unknown
	readers int   // calls of Read
	closed  bool
	over    bool // base has ended
	readAhead
}

// init takes over resp's body, and returns the response for the caller.
func (b *body) init(watched context.Context, f *flight, resp *http.Response) *http.Response {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flight, b.base, b.source, b.copied = f, resp.Body, resp, *resp
	b.copied.Body, b.copied.Trailer = b, resp.Trailer.Clone()
	b.unwatch = afterEnd(watched, b.abandon)
	b.expectCallerLocked()
	return &b.copied
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.read(p)
	if err == io.EOF && len(b.source.Trailer) > 0 { //nolint:errorlint // only a bare EOF is a clean end
		b.copyTrailers()
	}
	if err != nil {
		b.finish()
		b.flight.repeatPanic()
	}
	return n, err
}

func (b *body) read(p []byte) (int, error) {
	b.flight.activity.NoteProgress(1, 0)
	defer b.flight.activity.NoteProgress(-1, 0)
	b.mu.Lock()
	b.readers++
	defer b.leave()
	n, ready, err := b.takeLocked(p)
	b.mu.Unlock()
	if ready {
		return n, err
	}

	n, err = b.base.Read(p)
	b.mu.Lock()
	complete := b.countLocked(n, err)
	b.mu.Unlock()
	err = b.explain(err)
	if complete { // The context must live on: HTTP/2 may still have trailers to send.
		b.flight.free()
	}
	return n, err
}

// leave ends a call of Read.
func (b *body) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readers--
	b.expectCallerLocked()
}

// countLocked takes the result of a read from base, and reports whether that brought the
// last byte of Content-Length.
func (b *body) countLocked(n int, err error) (complete bool) {
	b.over = b.over || err != nil
	if b.left <= 0 {
		return false
	}
	b.left = max(b.left-int64(n), 0)
	return b.left == 0
}

func (b *body) copyTrailers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.copied.Trailer == nil {
		b.copied.Trailer = http.Header{}
	}
	maps.Copy(b.copied.Trailer, b.source.Trailer)
}

// explain returns the error to give for one of base's. It tells the limiter of a body that
// broke off, unless the caller ended it.
func (b *body) explain(err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // only a bare EOF is a clean end
		return err
	}
	f := b.flight
	err = f.watchdog.Explain(err)
	if !b.isClosed() && (blame.Facts{Request: f.req}).Outcome(err) == hostmap.Unreachable {
		f.slot.Report(hostmap.Feedback{Outcome: hostmap.Served, Failed: true})
	}
	return err
}

func (b *body) isClosed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.closed
}

// Close frees the slot last, or the server could see one request too many.
func (b *body) Close() error {
	b.mu.Lock()
	again := b.closed
	b.closed = true
	b.mu.Unlock()
	if again {
		return nil
	}
	defer b.flight.repeatPanic()
	defer b.finish()
	b.flight.activity.NoteProgress(1, 0)
	b.stopReading()
	if b.detached {
		return b.closeDetached()
	}
	return b.base.Close()
}

func (b *body) closeDetached() error {
	closed := make(chan error, 1)
	go func() {
		defer close(closed)
		defer b.flight.keepPanic()
		closed <- b.base.Close()
	}()
	select {
	case err := <-closed:
		return err
	case <-b.flight.watchdog.Context().Done():
		return nil // nobody is left to mind how the closing goes
	}
}

// finish also keeps a long-lived context from collecting a callback for each request.
func (b *body) finish() {
	b.mu.Lock()
	b.over = true
	if b.timer != nil {
		b.timer.Stop()
	}
	b.dropLocked()
	b.mu.Unlock()
	b.unwatch()
	b.flight.end()
}

// abandon frees the slot when the context ends, since the caller may never read again.
func (b *body) abandon() {
	defer b.flight.keepPanic()
	defer b.flight.free()
	b.flight.pooled.End()
	if b.detached && !b.isClosed() {
		go func() { _ = b.closeDetached() }()
	}
	_ = b.explain(context.Canceled)
}

// baseDrains says that net/http goes on reading an HTTP/1 body after its Close, to
// save the connection. The server is then still at work, so the slot must be held.
// net/http does not say when it has finished, so Close does that reading itself.
var baseDrains bool

// drainTime is net/http's limit on that reading. Its limit on the bytes is maxAhead.
const drainTime = 50 * time.Millisecond

func drains(resp *http.Response) bool {
	return baseDrains && resp.ProtoMajor == 1 && !resp.Close && resp.ContentLength <= maxAhead
}
