package ratehdr

import (
	"math"
	"strings"
	"time"
)

// A family is the names of the headers that together state one quota. A name is "" if the
// family has no such header.
type family struct {
	remaining, reset     string
	resetAfter, interval string // only for a fixed window
	limit                string
	isBucket             bool // it refills steadily, and is full at its reset
	tokens               bool // it counts tokens, not requests
	output               bool // it counts output tokens
}

var families = [...]family{
	windowFamily("Ratelimit-"), windowFamily("X-Ratelimit-"), windowFamily("X-Rate-Limit-"), windowFamily("X-Hubspot-Ratelimit-"),
	bucketFamily("X-Ratelimit-*-Requests"), bucketFamily("X-Ratelimit-*-Tokens"), bucketFamily("X-Ratelimit-*-Project-Tokens"),
	bucketFamily("Anthropic-Ratelimit-Requests-*"), bucketFamily("Anthropic-Ratelimit-Tokens-*"),
	bucketFamily("Anthropic-Ratelimit-Input-Tokens-*"), bucketFamily("Anthropic-Ratelimit-Output-Tokens-*"),
}

func windowFamily(prefix string) family {
	return family{
		remaining: prefix + "Remaining", reset: prefix + "Reset", limit: prefix + "Limit",
		resetAfter: prefix + "Reset-After", interval: prefix + "Interval-Milliseconds",
	}
}

// bucketFamily returns the family whose names are pattern, with "*" replaced by Remaining,
// Reset and Limit.
func bucketFamily(pattern string) family {
	name := func(part string) string { return strings.Replace(pattern, "*", part, 1) }
	return family{
		remaining: name("Remaining"), reset: name("Reset"), limit: name("Limit"), isBucket: true,
		tokens: strings.Contains(pattern, "Tokens"), output: strings.Contains(pattern, "Output"),
	}
}

// nearlySpent is the fraction left below which a quota of output tokens is obeyed. A larger
// one would more often charge prompts to that quota, and a smaller one would draw more
// rejections.
const nearlySpent = 0.25

// quotas is the strictest quota of each kind that a response states.
type quotas struct {
	requests, costs, output quota
	spentWithoutReset       bool // a window is spent, and only its length is known
}

// quotas reads every quota that the headers state. tooMany says that the status is 429.
func (h *headers) quotas(tooMany bool) (q quotas) {
	age, _ := longest(h.fields["Age"], parseMilliseconds) // Only zero or not matters, so any unit will do.
	if age > 0 {
		return q // A cache kept this response, so its quota is old, or another client's.
	}
	q.requests = h.ietf()
	for i := range families {
		q.add(h, &families[i], tooMany)
	}
	// A request's cost measures its input, and says nothing about its output. So the quota of
	// output tokens is used for costs only when it is nearly spent, and is the scarcer one.
	if q.output.fractionLeft() < min(nearlySpent, q.costs.fractionLeft()) {
		q.costs = q.output
	}
	return q
}

// add reads one family's headers, and keeps each quota that is the strictest so far. Lists
// of values are paired by position: a Remaining of "0, 900" with a Reset of "1, 86400"
// states a quota for a second and one for a day. If the lists differ in length, the longest
// reset applies to all.
func (q *quotas) add(h *headers, f *family, tooMany bool) {
	remainings := list{lines: h.fields[f.remaining]}
	if len(remainings.lines) == 0 {
		return
	}
	strictest := &q.requests
	switch {
	case f.output:
		strictest = &q.output
	case f.tokens:
		strictest = &q.costs
	}
	resets, limits := list{lines: h.resets(f)}, list{lines: h.fields[f.limit]}
	several := countValues(remainings.lines) > 1
	var reset time.Duration
	var hasReset bool
	byPosition := countValues(remainings.lines) == countValues(resets.lines)
	if !byPosition {
		reset, hasReset = longest(resets.lines, h.parseWait)
	}
	for value := remainings.next(); value != ""; value = remainings.next() {
		if byPosition {
			reset, hasReset = h.parseWait(resets.next())
		}
		limit, hasLimit := parseCount(limits.next())
		// A limit of 0 is no limit, unless it is all that explains a 429.
		unlimited := hasLimit && limit == 0 && (!tooMany || several)
		if !f.isBucket {
			limit = 0
		}
		remaining, ok := parseCount(value)
		switch {
		case unlimited:
		case ok && hasReset:
			*strictest = stricter(*strictest, newQuota(remaining, limit, reset))
		case ok && remaining == 0 && (hasWindow(value) || len(h.fields[f.interval]) > 0):
			q.spentWithoutReset = true
		}
	}
}

// resets returns the values of the header that gives a family's reset. It prefers
// Reset-After, which does not depend on clocks. But some services send that in milliseconds,
// so Reset is used if it is far sooner than rounding could explain.
func (h *headers) resets(f *family) []string {
	after, hasAfter := longest(h.fields[f.resetAfter], h.parseWait)
	if !hasAfter {
		return h.fields[f.reset]
	}
	until, hasUntil := longest(h.fields[f.reset], h.parseTimeUntil)
	if hasUntil && until < after/10 && max(until, 0)+2*time.Second < after {
		return h.fields[f.reset]
	}
	return h.fields[f.resetAfter]
}

// parseCount reads a count. It ignores a fraction, and parameters as in "76;w=21600".
func parseCount(value string) (int, bool) {
	value, _ = cut(value, ';')
	n, ok := parseNumber(value)
	return int(min(n.whole, math.MaxInt)), ok
}

// hasWindow reports whether a value states the length of its window, as "76;w=21600" does.
func hasWindow(value string) bool {
	for part := range strings.SplitSeq(value, ";") {
		if strings.HasPrefix(trim(part), "w=") {
			return true
		}
	}
	return false
}
