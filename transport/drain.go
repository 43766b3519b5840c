package transport

import (
	"net/http"
	"time"
)

// baseDrains is true from Go 1.27 on, where net/http goes on reading an HTTP/1 body after
// its Close, so that it can reuse the connection. The server is then still at work, so the
// slot must still be held. But net/http does not say when it has finished, so stopReading
// does that reading itself.
var baseDrains bool

// drainTime matches net/http's limit on the time spent draining, as maxAhead matches its
// limit on the bytes. A longer time would save more connections, and make Close slower.
const drainTime = 50 * time.Millisecond

// drains reports whether net/http would drain resp's body after its Close.
func drains(resp *http.Response) bool {
	return baseDrains && resp.ProtoMajor == 1 && !resp.Close && resp.ContentLength <= maxAhead
}

// stopReading prepares for closing base. If base would drain the body after its Close,
// stopReading does that first, and returns once the server has sent the whole body or lost
// its connection.
//
// Some bases must not be closed during a Read, so a running fill is stopped by ending the
// context. A base that ignores its context is closed all the same, after a short wait.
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
		b.call.watchdog.Stop() // Ending the context closes an HTTP/1 connection at once.
		awaitBriefly(filling)
	}
}

// awaitBriefly waits up to drainTime for a fill to stop. A nil channel means that none is
// running.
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
