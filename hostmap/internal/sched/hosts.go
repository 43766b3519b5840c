package sched

import (
	"maps"
	"strings"
)

const (
	cacheSize    = 128 // idle hosts kept, so that steady traffic allocates nothing
	maxCachedKey = 300 // above any DNS name and port; a data: URL is its own key
)

// A host holds what the levels share for one key.
type host[W any] struct {
	first       Lane[W] // inline, since most hosts are used on one level
	key         string
	rule        Rule
	pausedUntil Time
	alarm       node[*host[W]]
	cached      bool
}

// lane returns the host's lane on a level, and makes it if need be.
func (h *host[W]) lane(lv *level[W]) *Lane[W] {
	l := &h.first
	for l.level != lv {
		if l.level == nil {
			l.host, l.level, l.ready.of = h, lv, l
			break
		}
		if l.sibling == nil {
			l.sibling = new(Lane[W])
		}
		l = l.sibling
	}
	return l
}

// lanes yields the lanes that the host has been used on.
func (h *host[W]) lanes(yield func(*Lane[W]) bool) {
	for l := &h.first; l != nil && l.level != nil && yield(l); {
		l = l.sibling
	}
}

func (h *host[W]) inUse() bool {
	for l := &h.first; l != nil; l = l.sibling {
		if l.Running > 0 || l.Waiting > 0 || l.reserved > 0 {
			return true
		}
	}
	return h.alarm.pos != 0 || h.rule != Rule{}
}

// A table finds hosts by key, and forgets those that are not in use.
type table[W any] struct {
	byKey  map[string]*host[W]
	peak   int                 // the most entries that byKey has had
	cache  [cacheSize]*host[W] // a ring; a host stays in it when it is used again
	oldest int
}

func (t *table[W]) get(key string) *host[W] {
	if h := t.byKey[key]; h != nil {
		return h
	}
	if t.byKey == nil {
		t.byKey = map[string]*host[W]{}
	}
	// A key is often a slice of a long URL.
	h := &host[W]{key: strings.Clone(key)}
	h.alarm.of = h
	t.byKey[h.key] = h
	t.peak = max(t.peak, len(t.byKey))
	return h
}

// retire takes a host that is no longer in use.
func (t *table[W]) retire(h *host[W]) {
	// A cached host must act as a new one would.
	for l := &h.first; l != nil; l = l.sibling {
		l.paced = false
	}
	if h.cached {
		return
	}
	if len(h.key) > maxCachedKey {
		t.drop(h)
		return
	}
	if old := t.cache[t.oldest]; old != nil {
		old.cached = false
		if !old.inUse() {
			t.drop(old)
		}
	}
	t.cache[t.oldest], h.cached = h, true
	t.oldest = (t.oldest + 1) % cacheSize
}

func (t *table[W]) drop(h *host[W]) {
	delete(t.byKey, h.key)
	// A Go map never shrinks. The deletions since the peak pay for the copy.
	if t.peak > 8*cacheSize && len(t.byKey) < t.peak/8 {
		small := make(map[string]*host[W], len(t.byKey))
		maps.Copy(small, t.byKey)
		t.byKey, t.peak = small, len(small)
	}
}
