package sched

import (
	"maps"
	"strings"
)

const (
	cacheSize    = 128 // idle hosts kept, so that steady traffic allocates nothing
	maxCachedKey = 300 // above any DNS name and port; a data: URL is its own key
)

// A table finds hosts by key, and forgets those that are not in use.
type table struct {
	byKey  map[string]*host
	peak   int              // the most entries that byKey has had
	cache  [cacheSize]*host // a ring; a host stays in it when it is used again
	oldest int
}

func (t *table) add(key string) *host {
	if t.byKey == nil {
		t.byKey = map[string]*host{}
	}
	// A key is often a slice of a long URL.
	h := &host{key: strings.Clone(key)}
	t.byKey[h.key] = h
	t.peak = max(t.peak, len(t.byKey))
	return h
}

// retire takes a host that is neither in use nor in the cache.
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
	t.cache[t.oldest], h.cached = h, true
	t.oldest = (t.oldest + 1) % cacheSize
}

func (t *table) drop(h *host) {
	delete(t.byKey, h.key)
	// A Go map never shrinks. The deletions since the peak pay for the copy,
	// which is left until few entries remain, since nothing starts meanwhile.
	if t.peak > 8*cacheSize && len(t.byKey) < t.peak/32+cacheSize {
		small := make(map[string]*host, len(t.byKey))
		maps.Copy(small, t.byKey)
		t.byKey, t.peak = small, len(small)
	}
}
