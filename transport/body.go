package transport

import (
	"context"
	"io"
	"maps"
	"net/http"
	"sync"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport/internal/blame"
)

// A responseBody is the one wrapper around a response's body. It ends the call when the body
// ends, and reads ahead while the caller is not reading (see readahead.go). Close may be
// called during a Read.
type responseBody struct {
	// These are fixed before the caller has the response.
	call           *call
	base           io.ReadCloser
	unwatchContext func() bool // cancels the call of onContextDone
	drains         bool        // see baseDrains

	// baseMayHang is set if a Read or Close of base may stay blocked after the context ends.
	// Each then runs on a goroutine of its own, so that the caller can stop waiting for it.
	baseMayHang bool

	// The base writes the trailers into baseResp when its body ends. During a read-ahead, that
	// would race with a caller who is looking at them. So the caller gets a copy of the
	// response, and the Read that returns EOF copies the trailers over.
	baseResp   *http.Response
	callerResp http.Response

	// mu guards what follows. It is never held during a call of base or of the limiter.
	mu            sync.Mutex
	baseRemaining int64 // bytes of Content-Length not yet read from base; negative if unknown
	readers       int   // calls of Read in progress
	closed        bool
	baseEnded     bool // base has returned EOF or an error, or finish has run
	readAhead
}

// init takes over resp's body, and returns the response for the caller. It locks mu because
// the end of the upload or of the watched context can reach b at any moment.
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

// read returns what was read ahead, if there is any, and otherwise reads from base. While
// b.readers counts it, the timer starts no fill, so a fill never reads base alongside it.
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
	complete := b.noteBaseReadLocked(n, err)
	b.mu.Unlock()
	err = b.noteError(err)
	// The last byte frees the slot, but does not end the call. The context must stay alive,
	// because HTTP/2 may still have trailers to deliver.
	if complete {
		b.call.freeSlot()
	}
	return n, err
}

// endRead ends a call of Read, and restarts the read-ahead timer.
func (b *responseBody) endRead() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readers--
	b.armReadAheadLocked()
}

// noteBaseReadLocked records the result of a read from base, and reports whether that read brought
// the last byte of Content-Length.
func (b *responseBody) noteBaseReadLocked(n int, err error) (complete bool) {
	b.baseEnded = b.baseEnded || err != nil
	if b.baseRemaining <= 0 {
		return false
	}
	b.baseRemaining = max(b.baseRemaining-int64(n), 0)
	return b.baseRemaining == 0
}

func (b *responseBody) copyTrailers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.callerResp.Trailer == nil {
		b.callerResp.Trailer = http.Header{}
	}
	maps.Copy(b.callerResp.Trailer, b.baseResp.Trailer)
}

// noteError returns the error that the caller should see for an error from base. If the host
// is to blame for it, and the caller has not closed the body, it also reports to the limiter
// that the response failed.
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

// Close closes base before it frees the slot. Otherwise the next request could start while
// this one is still open, and the server would see one more than the cap.
func (b *responseBody) Close() error {
	b.mu.Lock()
	wasClosed := b.closed
	b.closed = true
	b.mu.Unlock()
	if wasClosed {
		return nil
	}
	defer b.call.rethrowPanic()
	defer b.finish()
	b.call.activity.NoteProgress(1, 0) // Closing may wait for the server, so it is not idle time.
	b.stopReading()
	if b.baseMayHang {
		return b.closeInBackground()
	}
	return b.base.Close()
}

// closeInBackground closes base on another goroutine, and waits for that only until the
// request's context ends.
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
		return nil // The request is over, so the result no longer matters.
	}
}

// finish ends the call, once the body has ended or been closed. It also stops watching the
// context, or a long-lived one would collect a callback for each request. It may be called
// more than once.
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

// onContextDone frees the slot when the context ends, since the caller may never read or
// close the body. It runs on a goroutine of its own.
func (b *responseBody) onContextDone() {
	defer b.call.savePanic()
	defer b.call.freeSlot()
	b.call.pooled.End()
	if b.baseMayHang && !b.isClosed() {
		go func() { _ = b.closeInBackground() }()
	}
	// If a timeout ended the context, this reports the failure while the slot is still held.
	_ = b.noteError(context.Canceled)
}
