package sched

import (
	"maps"
	"strings"
)

const (
	// cacheSize is how many unused hosts are kept. A larger cache lets steady traffic to
	// more hosts run without allocating, and keeps more memory after the traffic ends.
	cacheSize = 128
	// maxCachedKey bounds the bytes that a cached key keeps alive. It is above the length
	// of any DNS name with a port. A data: URL is its own key, and can be far longer.
	maxCachedKey = 300
)

// A table finds hosts by key, and forgets those that are not in use.
type table struct {
	byKey  map[string]*host
	peak   int              // the most entries that byKey has had
	cache  [cacheSize]*host // a circular buffer; a host stays in it when it is used again
	oldest int              // the index in cache to overwrite next
}

func (t *table) add(key string) *host {
	if t.byKey == nil {
		t.byKey = map[string]*host{}
	}
	// A key is often a slice of a long URL, which it must not keep alive.
	h := &host{key: strings.Clone(key)}
	t.byKey[h.key] = h
	t.peak = max(t.peak, len(t.byKey))
	return h
}

// retire puts a host in the cache, in place of the oldest entry, which is dropped unless
// it is in use again. h must be neither in use nor in the cache.
func (t *table) retire(h *host) {
	if len(h.key) > maxCachedKey {
		t.drop(h)
		return
	}
	old := t.cache[t.oldest]
	if old != nil {
		old.cached = false
		if !old.inUse() {
			t.drop(old)
		}
	}
	t.cache[t.oldest] = h
	h.cached = true
	t.oldest = (t.oldest + 1) % cacheSize
}

func (t *table) drop(h *host) {
	delete(t.byKey, h.key)
	// A Go map never shrinks, so copy it once it is far below its peak. The deletions
	// since the peak pay for the copy. It is put off until few entries remain, because
	// nothing can start while it runs.
	if t.peak > 8*cacheSize && len(t.byKey) < t.peak/32+cacheSize {
		small := make(map[string]*host, len(t.byKey))
		maps.Copy(small, t.byKey)
		t.byKey, t.peak = small, len(small)
	}
}
