package redislimit

import (
	"net/url"
	"strconv"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A layout names a fleet's Redis keys, as version 1 of the key layout has them. Processes of
// different releases share a fleet, so neither the names nor the meaning of the values may
// change. docs/fleet.md describes them.
type layout struct{ prefix string }

// newLayout makes the fleet's name a hash tag, which puts all its keys in one cluster slot.
// Escaping keeps a brace in the name from ending the tag.
func newLayout(name string) layout {
	return layout{"hostlimit:v1:{" + url.QueryEscape(name) + "}:"}
}

// A lane is one host or one group on one level.
type lane struct {
	level int
	hostmap.Target
}

// resumedName returns a target's member in the set of recent resumes. A zero byte before a
// group's name tells it from a key.
func resumedName(t hostmap.Target) string {
	if t.IsGroup {
		return "\x00" + t.Name
	}
	return t.Name
}

func (l layout) resumed() string { return l.prefix + "resumed" }

func (l layout) pause(t hostmap.Target) string {
	if t.IsGroup {
		return l.prefix + "grouppause:" + t.Name
	}
	return l.prefix + "pause:" + t.Name
}

func (l layout) levelLeases(level int) string { return l.levelKey("fleet", level) }
func (l layout) levelLine(level int) string   { return l.levelKey("fleetline", level) }

func (l layout) laneLeases(ln lane) string { return l.laneKey("host", "group", ln) }
func (l layout) laneLine(ln lane) string   { return l.laneKey("hostline", "groupline", ln) }
func (l layout) laneBucket(ln lane) string { return l.laneKey("pace", "grouppace", ln) }

func (l layout) levelKey(kind string, level int) string {
	return l.prefix + kind + ":" + strconv.Itoa(level)
}

func (l layout) laneKey(hostKind, groupKind string, ln lane) string {
	if ln.IsGroup {
		return l.levelKey(groupKind, ln.level) + ":" + ln.Name
	}
	return l.levelKey(hostKind, ln.level) + ":" + ln.Name
}
