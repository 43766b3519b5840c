package ratehdr

import (
	"net/http"
	"strings"
	"time"
)

// headers reads one response's header fields. Names must be given in canonical form, since
// most look-ups index the map directly, and Header.Get allocates for any other spelling.
type headers struct {
	fields http.Header
	date   time.Time // when the response was sent; zero until it is needed
}

func (h *headers) hasValue(name, value string) bool {
	return strings.EqualFold(trim(h.fields.Get(name)), value)
}

// Services use the same header with different units, so a number's size decides what it
// means. As a wait, 1e9 seconds would be 31 years, and as a Unix time it is in 2001.
const (
	minUnixSeconds = 1e9
	minUnixMillis  = 1e12
)

// parseWait reads a duration or a point in time, and returns how long there is to wait. That
// is negative for a time in the past.
func (h *headers) parseWait(value string) (time.Duration, bool) {
	d, ok := parseDuration(value)
	if ok {
		return d, true
	}
	return h.parseTimeUntil(value)
}

// parseDuration reads a number of seconds that is too small to be a Unix time, or a Go
// duration with no sign.
func parseDuration(value string) (time.Duration, bool) {
	n, ok := parseNumber(value)
	if ok {
		return n.duration(time.Second), n.whole < minUnixSeconds
	}
	if value == "" || value[0] == '-' || value[0] == '+' {
		return 0, false
	}
	d, err := time.ParseDuration(value)
	return d, err == nil
}

func parseMilliseconds(value string) (time.Duration, bool) {
	n, ok := parseNumber(value)
	return n.duration(time.Millisecond), ok
}

// parseTimeUntil reads a Unix time or a date, and returns the time until then.
func (h *headers) parseTimeUntil(value string) (time.Duration, bool) {
	n, ok := parseNumber(value)
	switch {
	case ok && n.whole >= minUnixMillis:
		return h.until(time.UnixMilli(n.whole)), true
	case ok && n.whole >= minUnixSeconds:
		return h.until(time.Unix(n.whole, n.billionths)), true
	}
	t, ok := parseDate(value)
	if !ok {
		return 0, false
	}
	return h.until(t), true
}

// until returns the time from the response's Date header to t, since the server's clock may
// differ from ours. With no readable Date, it measures from now.
func (h *headers) until(t time.Time) time.Duration {
	if h.date.IsZero() {
		date, ok := parseDate(trim(h.fields.Get("Date")))
		if !ok || date.IsZero() { // A zero date would be parsed again for each value.
			date = time.Now()
		}
		h.date = date
	}
	return t.Sub(h.date)
}

// longest returns the longest of a header's values that read accepts.
func longest(lines []string, read func(string) (time.Duration, bool)) (most time.Duration, found bool) {
	values := list{lines: lines}
	for value := values.next(); value != ""; value = values.next() {
		d, ok := read(value)
		if ok && (!found || d > most) {
			most, found = d, true
		}
	}
	return most, found
}

// dateLayouts are the accepted forms of a date. They spell out GMT and UTC, because
// time.Parse would treat any zone name that it does not know as UTC. The exception is RFC
// 850, which is accepted as http.ParseTime accepts it.
var dateLayouts = [...]string{
	"Mon, 2 Jan 2006 15:04:05 GMT", time.RFC3339, "2006-01-02T15:04Z07:00",
	"Mon, 2 Jan 2006 15:04:05 UTC", "Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 -07:00",
	time.RFC850, time.ANSIC,
}

func parseDate(s string) (time.Time, bool) {
	if len(s) < len("2006-01-02T5:04Z") { // No date is shorter. This keeps a long list of junk cheap.
		return time.Time{}, false
	}
	for _, layout := range dateLayouts {
		t, err := time.Parse(layout, s)
		if err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
