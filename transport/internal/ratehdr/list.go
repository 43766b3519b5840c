package ratehdr

import (
	"strings"
	"time"
)

// A list iterates over a header's values, whether they are on separate lines or separated by
// commas.
type list struct {
	lines []string
	rest  string // the unread part of the current line
}

// next returns the next value, or "" at the end.
func (l *list) next() string {
	for l.rest != "" || len(l.lines) > 0 {
		if l.rest == "" {
			l.rest, l.lines = l.lines[0], l.lines[1:]
		}
		value, rest := cut(l.rest, ',')
		if isWeekday(value) { // This comma is part of a date, as in "Fri, 25 Dec".
			date, after, _ := strings.Cut(rest, ",")
			value, rest = trim(l.rest[:len(l.rest)-len(rest)+len(date)]), after
		}
		l.rest = rest
		if value != "" {
			return value
		}
	}
	return ""
}

func countValues(lines []string) (n int) {
	l := list{lines: lines}
	for l.next() != "" {
		n++
	}
	return n
}

// cut splits s at the first sep outside quotes, and trims the first part.
func cut(s string, sep byte) (first, rest string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case quoted && s[i] == '\\':
			i++
		case s[i] == '"':
			quoted = !quoted
		case !quoted && s[i] == sep:
			return trim(s[:i]), s[i+1:]
		}
	}
	return trim(s), ""
}

func trim(s string) string { return strings.Trim(s, " \t") }

func isWeekday(s string) bool {
	for day := time.Sunday; day <= time.Saturday; day++ {
		name := day.String()
		if strings.EqualFold(s, name[:3]) || strings.EqualFold(s, name) {
			return true
		}
	}
	return false
}
