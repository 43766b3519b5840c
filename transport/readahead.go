package transport

import (
	"errors"
	"net/http"
	"time"
)

// Ordinary code leaves small bodies open: it defers Close in a loop, or forgets it after
// an error. So when a caller stays away, the rest of the body is read into memory, and
// if it ends there, the slot is freed. The server has then finished, so the caps stay exact.

const (
	// readAheadAfter is what a body that is left open costs its slot. A shorter time would
	// start a goroutine for callers that were about to read.
	readAheadAfter = 10 * time.Millisecond

	// maxAhead bounds the memory of one response. The buffer doubles from firstAhead.
	firstBufferSize, maxAhead = 4 << 10, 256 << 10
)

// readAhead is guarded by body.mu.
type readAhead struct {
	timer *time.Timer // nil until the caller is first expected

	buf   []byte // buf[taken:] is yet to be given to the caller
	taken int
	err   error // comes after buf

	// filling is not nil while a goroutine reads from base into the end of buf. It is
	// closed when that goroutine has stopped.
	filling chan struct{}
	stopped bool // by Close
}

var errAbnormalRead = errors.New("transport: a Read of the response's body panicked, or ended its goroutine")

// armReadAhead may come before the response does.
func (b *responseBody) armReadAhead() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.base != nil {
		b.armReadAheadLocked()
	}
}

// armReadAheadLocked sets the timer. A body whose slot was freed early is a stream, which
// is left alone, unless it has no more bytes to come and only its end is missing.
func (b *responseBody) armReadAheadLocked() {
	switch {
	case b.closed || b.baseEnded || b.remaining > maxAhead || b.remaining != 0 && b.call.slotFreed.Load():
	case b.timer == nil:
		b.timer = time.AfterFunc(readAheadAfter, b.onReadAheadTimer)
	default:
		b.timer.Reset(readAheadAfter)
	}
}

// onReadAheadTimer races with Read and Close, and mu decides: only one of them reads from base.
// It waits for an upload, which net/http would cut short at the end of an early answer.
func (b *responseBody) onReadAheadTimer() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.readers == 0 && !b.closed && !b.call.uploading.Load() {
		b.startFillingLocked()
	}
}

func (b *responseBody) startFillingLocked() {
	if b.filling == nil && !b.baseEnded && len(b.buf)-b.taken < maxAhead {
		b.filling = make(chan struct{})
		go b.fill()
	}
}

// fill reads until the body ends, the buffer is full, or the caller is back.
func (b *responseBody) fill() {
	defer b.call.savePanic()
	complete, err := false, errAbnormalRead
	defer func() { b.endFill(complete, err) }()
	for more := true; more; {
		b.mu.Lock()
		space := b.spaceLocked()
		b.mu.Unlock()

		n, readErr := b.base.Read(space)

		b.mu.Lock()
		b.buf = b.buf[:len(b.buf)+n]
		complete = b.countLocked(n, nil)
		more = readErr == nil && n > 0 && !complete && b.readers == 0 && !b.stopped && len(b.buf)-b.taken < maxAhead
		b.mu.Unlock()
		if !more {
			err = b.noteError(readErr)
		}
	}
}

// endFill ends a fill. It frees the slot last, since the observer may call this body.
func (b *responseBody) endFill(complete bool, err error) {
	b.mu.Lock()
	b.err, b.baseEnded = err, b.baseEnded || err != nil
	close(b.filling)
	b.filling = nil
	b.dropBufferLocked()
	closed := b.closed
	if complete && b.readers == 0 { // only the trailers are left
		b.armReadAheadLocked()
	}
	b.mu.Unlock()
	switch {
	case closed: // Close frees the slot
	case err != nil:
		b.finish() // so a body that is whole in memory outlives Timeout
	case complete:
		b.call.freeSlot()
	}
}

// dropBufferLocked frees a buffer that is of no more use, since a caller may keep the response.
func (b *responseBody) dropBufferLocked() {
	if b.buf == nil || b.filling != nil || !b.closed && b.taken < len(b.buf) {
		return
	}
	b.buf, b.taken = nil, 0
	if b.closed {
		b.err = http.ErrBodyReadAfterClose
	}
}

// spaceLocked returns room at the end of buf, which has fewer than maxAhead bytes unread.
func (b *responseBody) spaceLocked() []byte {
	if len(b.buf) == cap(b.buf) {
		unread, room := b.buf[b.taken:], b.buf[:0]
		if 2*len(unread) >= cap(room) && cap(room) < maxAhead {
			room = make([]byte, 0, max(2*cap(room), firstBufferSize))
		}
		b.buf, b.taken = room[:len(unread)], 0
		copy(b.buf, unread)
	}
	return b.buf[len(b.buf):cap(b.buf)]
}

// takeLocked gives a Read what was read ahead, and waits for it if need be. If ready is
// false, the caller must read from base itself.
func (b *responseBody) takeLocked(p []byte) (n int, ready bool, err error) {
	if b.taken == len(b.buf) && b.baseMayHang {
		b.startFillingLocked()
	}
	if b.taken == len(b.buf) && b.filling != nil {
		b.awaitFillLocked()
	}
	switch {
	case b.closed && b.filling != nil:
		return 0, true, http.ErrBodyReadAfterClose
	// The end of a body also ends the context, so that counts only if the fill is not over.
	case b.taken == len(b.buf) && b.filling != nil:
		return 0, true, b.call.watchdog.Explain(b.call.watchdog.Context().Err())
	case b.taken == len(b.buf):
		return 0, b.err != nil || b.baseMayHang && !b.baseEnded, b.err
	}
	n = copy(p, b.buf[b.taken:])
	b.taken += n
	if b.taken == len(b.buf) {
		err = b.err
	}
	return n, true, err
}

// awaitFillLocked lets go of the lock meanwhile.
func (b *responseBody) awaitFillLocked() {
	filling := b.filling
	var ended <-chan struct{}
	if b.baseMayHang {
		ended = b.call.watchdog.Context().Done()
	}
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-filling:
	case <-ended:
	}
}

// stopReading prepares for closing base. It returns once the server has sent the whole
// body or lost its connection, if base would otherwise read on.
//
// Not every base may be closed during a Read, so a fill is ended through the context.
// A base that ignores its context is closed after a short wait all the same.
func (b *responseBody) stopReading() {
	b.mu.Lock()
	draining := b.drains && !b.call.slotFreed.Load()
	if draining && b.readers == 0 {
		b.startFillingLocked()
	}
	filling := b.filling
	b.mu.Unlock()
	if draining {
		awaitBriefly(filling)
	}

	b.mu.Lock()
	b.stopped, filling = true, b.filling
	unfinished := filling != nil || draining && !b.baseEnded
	b.mu.Unlock()
	if unfinished {
		b.call.watchdog.Stop() // which closes an HTTP/1 connection at once
		awaitBriefly(filling)
	}
}

// awaitBriefly takes a channel that may be nil.
func awaitBriefly(filling <-chan struct{}) {
	if filling == nil {
		return
	}
	timer := time.NewTimer(drainTime)
	defer timer.Stop()
	select {
	case <-filling:
	case <-timer.C:
	}
}
