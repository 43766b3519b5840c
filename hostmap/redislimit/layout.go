package redislimit

import (
	"net/url"
	"strconv"

	"github.com/hostlimit/hostlimit/hostmap"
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

// resumedName returns a target's entry in the set of resumed ones. The layout spells a group
// with a zero byte before its name.
func resumedName(t hostmap.Target) string {
	if t.IsGroup {
		return "\x00" + t.Name
	}
	return t.Name
}

// A place is one target on one level.
type place struct {
	level int
	hostmap.Target
}

func (l layout) resumed() string { return l.prefix + "resumed" }

func (l layout) pause(t hostmap.Target) string {
	if t.IsGroup {
		return l.prefix + "grouppause:" + t.Name
	}
	return l.prefix + "pause:" + t.Name
}

// ofLevel names a level's "fleet" or "fleetline".
func (l layout) ofLevel(kind string, level int) string {
	return l.prefix + kind + ":" + strconv.Itoa(level)
}

func (l layout) ofPlace(ofKey, ofGroup string, p place) string {
	if p.IsGroup {
		return l.ofLevel(ofGroup, p.level) + ":" + p.Name
	}
	return l.ofLevel(ofKey, p.level) + ":" + p.Name
}

func (l layout) leases(p place) string { return l.ofPlace("host", "group", p) }
func (l layout) line(p place) string   { return l.ofPlace("hostline", "groupline", p) }
func (l layout) pace(p place) string   { return l.ofPlace("pace", "grouppace", p) }
