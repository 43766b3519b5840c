package redislimit

import (
	"net/url"
	"strconv"
)

// A layout names the keys of version 1. Old and new processes share a fleet, so
// neither the names nor the meaning of the values may change. docs/fleet.md
// describes them.
type layout struct{ prefix string }

// newLayout makes the name a hash tag, which puts all keys in one cluster slot
// whatever follows. Escaping keeps a brace in the name from ending the tag.
func newLayout(name string) layout {
	return layout{"hostlimit:v1:{" + url.QueryEscape(name) + "}:"}
}

// A place is one host on one level.
type place struct {
	level int
	key   string
}

func (l layout) resumed() string         { return l.prefix + "resumed" }
func (l layout) pause(key string) string { return l.prefix + "pause:" + key }

// ofLevel names a level's "fleet" or "fleetline".
func (l layout) ofLevel(kind string, level int) string {
	return l.prefix + kind + ":" + strconv.Itoa(level)
}

// ofHost names a host's "host", "hostline" or "pace".
func (l layout) ofHost(kind string, p place) string { return l.ofLevel(kind, p.level) + ":" + p.key }
