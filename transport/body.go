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

// A responseBody is a response's body that ends its flight when it ends. While its caller is
// away, it reads ahead: see readahead.go. Close may run beside a Read.
type responseBody struct {
	// These are fixed before the caller has the response.
	call           *call
	base           io.ReadCloser
	unwatchContext func() bool
	drains         bool // see baseDrains
	// baseMayHang says that base may not return when the context ends, so that every call of
	// it needs a goroutine of its own.
	baseMayHang bool

	// The base writes the trailers into its response, perhaps during a read-ahead, when the
	// caller may be looking at them. So the caller gets a copy.
	baseResp   *http.Response
	callerResp http.Response

	mu        sync.Mutex
	remaining int64 // of Content-Length, not yet read from base; negative if unknown
	readers   int   // calls of Read
	closed    bool
	baseEnded bool // base has ended
	readAhead
}

// init takes over resp's body, and returns the response for the caller.
func (b *responseBody) init(watched context.Context, c *call, resp *http.Response) *http.Response {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.call, b.base, b.baseResp, b.callerResp = c, resp.Body, resp, *resp
	b.callerResp.Body, b.callerResp.Trailer = b, resp.Trailer.Clone()
	b.unwatchContext = afterDone(watched, b.onContextDone)
	b.armReadAheadLocked()
	return &b.callerResp
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.read(p)
	if err == io.EOF && len(b.baseResp.Trailer) > 0 { //nolint:errorlint // only a bare EOF is a clean end
		b.copyTrailers()
	}
	if err != nil {
		b.finish()
		b.call.rethrowPanic()
	}
	return n, err
}

func (b *responseBody) read(p []byte) (int, error) {
	b.call.activity.NoteProgress(1, 0)
	defer b.call.activity.NoteProgress(-1, 0)
	b.mu.Lock()
	b.readers++
	defer b.endRead()
	n, ready, err := b.takeLocked(p)
	b.mu.Unlock()
	if ready {
		return n, err
	}

	n, err = b.base.Read(p)
	b.mu.Lock()
	complete := b.countLocked(n, err)
	b.mu.Unlock()
	err = b.noteError(err)
	if complete { // The context must live on: HTTP/2 may still have trailers to send.
		b.call.freeSlot()
	}
	return n, err
}

// endRead ends a call of Read.
func (b *responseBody) endRead() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readers--
	b.armReadAheadLocked()
}

// countLocked takes the result of a read from base, and reports whether that brought the
// last byte of Content-Length.
func (b *responseBody) countLocked(n int, err error) (complete bool) {
	b.baseEnded = b.baseEnded || err != nil
	if b.remaining <= 0 {
		return false
	}
	b.remaining = max(b.remaining-int64(n), 0)
	return b.remaining == 0
}

func (b *responseBody) copyTrailers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.callerResp.Trailer == nil {
		b.callerResp.Trailer = http.Header{}
	}
	maps.Copy(b.callerResp.Trailer, b.baseResp.Trailer)
}

// noteError returns the error to give for one of base's. It tells the limiter of a body that
// broke off, unless the caller ended it.
func (b *responseBody) noteError(err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // only a bare EOF is a clean end
		return err
	}
	c := b.call
	err = c.watchdog.Explain(err)
	if !b.isClosed() && (blame.Facts{Request: c.req}).Outcome(err) == hostmap.Unreachable {
		c.slot.Report(hostmap.Feedback{Outcome: hostmap.Served, Failed: true})
	}
	return err
}

func (b *responseBody) isClosed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.closed
}

// Close frees the slot last, or the server could see one request too many.
func (b *responseBody) Close() error {
	b.mu.Lock()
	again := b.closed
	b.closed = true
	b.mu.Unlock()
	if again {
		return nil
	}
	defer b.call.rethrowPanic()
	defer b.finish()
	b.call.activity.NoteProgress(1, 0)
	b.stopReading()
	if b.baseMayHang {
		return b.closeInBackground()
	}
	return b.base.Close()
}

func (b *responseBody) closeInBackground() error {
	closed := make(chan error, 1)
	go func() {
		defer close(closed)
		defer b.call.savePanic()
		closed <- b.base.Close()
	}()
	select {
	case err := <-closed:
		return err
	case <-b.call.watchdog.Context().Done():
		return nil // nobody is left to mind how the closing goes
	}
}

// finish also keeps a long-lived context from collecting a callback for each request.
func (b *responseBody) finish() {
	b.mu.Lock()
	b.baseEnded = true
	if b.timer != nil {
		b.timer.Stop()
	}
	b.dropBufferLocked()
	b.mu.Unlock()
	b.unwatchContext()
	b.call.end()
}

// onContextDone frees the slot when the context ends, since the caller may never read again.
func (b *responseBody) onContextDone() {
	defer b.call.savePanic()
	defer b.call.freeSlot()
	b.call.pooled.End()
	if b.baseMayHang && !b.isClosed() {
		go func() { _ = b.closeInBackground() }()
	}
	_ = b.noteError(context.Canceled)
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
