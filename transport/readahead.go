package transport

import (
	"errors"
	"net/http"
	"time"
)

// Ordinary code leaves small bodies open: it defers Close in a loop, or forgets it after
// an error. So when a caller stops reading, the rest of the body is read into memory, and
// if it ends there, the slot is freed. The server has then finished, so the caps stay exact.
//
// A fill is one run of the goroutine that reads ahead. A body has at most one at a time.

const (
	// readAheadAfter is how long a body is left unread before a fill starts. A longer time
	// would waste more of the slot, and a shorter one would start goroutines for callers that
	// were about to read.
	readAheadAfter = 10 * time.Millisecond

	// maxAhead is the most that is buffered for one response. More would free the slots of
	// larger bodies, and cost memory for each one that is left open.
	maxAhead = 256 << 10

	// firstBufferSize is the size from which the buffer doubles. A larger one would save
	// copying, and waste memory on short bodies.
	firstBufferSize = 4 << 10
)

// readAhead is the part of a responseBody that buffers. responseBody.mu guards it.
type readAhead struct {
	timer *time.Timer // starts a fill; nil until it is first armed

	buf   []byte // buf[taken:] is yet to be given to the caller
	taken int
	err   error // from base; the caller gets it with the last of buf

	// filling is not nil while a goroutine reads from base into the end of buf. It is
	// closed when that goroutine has stopped.
	filling chan struct{}
	stopped bool // Close has told the fill to stop
}

var errAbnormalRead = errors.New("transport: a Read of the response's body panicked, or ended its goroutine")

// unreadLocked returns how many buffered bytes the caller has yet to read.
func (b *responseBody) unreadLocked() int { return len(b.buf) - b.taken }

// armReadAhead restarts the timer. It does nothing before init, since an upload often ends
// before the response arrives.
func (b *responseBody) armReadAhead() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.base != nil {
		b.armReadAheadLocked()
	}
}

// armReadAheadLocked restarts the timer, unless reading ahead would gain nothing.
func (b *responseBody) armReadAheadLocked() {
	switch {
	case b.closed || b.baseEnded || b.baseRemaining > maxAhead:
		// There is nothing to read, or too much to fit.
	case b.baseRemaining != 0 && b.call.slotFreed.Load():
		// The slot was freed early, as a stream's is, so the body is left alone. But one with
		// no bytes remaining is still read to its EOF, which ends the call.
	case b.timer == nil:
		b.timer = time.AfterFunc(readAheadAfter, b.onReadAheadTimer)
	default:
		b.timer.Reset(readAheadAfter)
	}
}

// onReadAheadTimer starts a fill. It races with Read and Close, and mu decides: if either
// came first, no fill starts, and if not, they find the fill and wait for it.
//
// No fill starts during an upload, because net/http cuts an upload short when the response
// ends. uploadClosed arms the timer again.
func (b *responseBody) onReadAheadTimer() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.readers == 0 && !b.closed && !b.call.uploading.Load() {
		b.startFillingLocked()
	}
}

// startFillingLocked starts a fill, unless one is running, base has ended or buf is full.
func (b *responseBody) startFillingLocked() {
	if b.filling == nil && !b.baseEnded && b.unreadLocked() < maxAhead {
		b.filling = make(chan struct{})
		go b.fill()
	}
}

// fill reads from base into buf until the body ends, buf is full, or the caller reads or
// closes. It writes past the end of buf without the lock. That is safe because Read looks
// only below len(buf), and nothing else moves or drops buf during a fill.
func (b *responseBody) fill() {
	defer b.call.savePanic()
	complete, err := false, errAbnormalRead // err keeps this value only if base.Read never returns.
	defer func() { b.endFill(complete, err) }()
	for more := true; more; {
		b.mu.Lock()
		space := b.spaceLocked()
		b.mu.Unlock()

		n, readErr := b.base.Read(space)

		b.mu.Lock()
		b.buf = b.buf[:len(b.buf)+n]
		complete = b.noteBaseReadLocked(n, nil)
		baseHasMore := readErr == nil && n > 0 && !complete
		callerAway := b.readers == 0 && !b.stopped
		more = baseHasMore && callerAway && b.unreadLocked() < maxAhead
		b.mu.Unlock()
		if !more {
			err = b.noteError(readErr)
		}
	}
}

// endFill publishes the result of a fill, and wakes whoever waits for it. complete says that
// the last byte of Content-Length was read. The slot is freed last, because that calls the
// observer, which may read or close this body.
func (b *responseBody) endFill(complete bool, err error) {
	b.mu.Lock()
	b.err, b.baseEnded = err, b.baseEnded || err != nil
	close(b.filling)
	b.filling = nil
	b.dropBufferLocked()
	closed := b.closed
	if complete && b.readers == 0 { // One more fill will fetch the EOF and any trailers.
		b.armReadAheadLocked()
	}
	b.mu.Unlock()
	switch {
	case closed: // Close frees the slot.
	case err != nil:
		b.finish() // This stops the timers, so a body that is whole in memory outlives Timeout.
	case complete:
		b.call.freeSlot()
	}
}

// dropBufferLocked lets go of a buffer that is of no more use, since a caller may keep the
// response for a long time.
func (b *responseBody) dropBufferLocked() {
	stillWanted := !b.closed && b.unreadLocked() > 0
	if b.buf == nil || b.filling != nil || stillWanted {
		return
	}
	b.buf, b.taken = nil, 0
	if b.closed {
		b.err = http.ErrBodyReadAfterClose
	}
}

// spaceLocked returns the free space at the end of buf, which must have fewer than maxAhead
// bytes unread. If there is none, it moves the unread bytes to the front, or to a buffer of
// twice the size if they take up half or more.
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

// takeLocked serves a Read from buf, and first waits for a running fill if buf is empty. If
// ready is false, there was nothing to serve, and the Read must go to base. That never
// happens with a base that may hang: until it has ended, only fills read it.
func (b *responseBody) takeLocked(p []byte) (n int, ready bool, err error) {
	if b.unreadLocked() == 0 && b.baseMayHang {
		b.startFillingLocked()
	}
	if b.unreadLocked() == 0 && b.filling != nil {
		b.awaitFillLocked()
	}
	switch {
	case b.closed && b.filling != nil:
		return 0, true, http.ErrBodyReadAfterClose
	case b.unreadLocked() == 0 && b.filling != nil:
		// The context ended the wait. This tests the fill and not the context, because a
		// fill that reaches the end of the body ends the context too.
		return 0, true, b.call.watchdog.Explain(b.call.watchdog.Context().Err())
	case b.unreadLocked() == 0:
		return 0, b.err != nil || (b.baseMayHang && !b.baseEnded), b.err
	}
	n = copy(p, b.buf[b.taken:])
	b.taken += n
	if b.unreadLocked() == 0 {
		err = b.err
	}
	return n, true, err
}

// awaitFillLocked waits for the running fill to stop or, if base may hang, for the context
// to end. It unlocks mu while it waits.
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
