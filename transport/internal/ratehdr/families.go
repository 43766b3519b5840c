package ratehdr

import (
	"math"
	"strings"
	"time"
)

// A family names the headers that state one quota. One that it lacks is "".
type family struct {
	remaining, reset     string
	resetAfter, interval string // of a fixed window
	limit                string
	isBucket             bool // it refills steadily, and is full at its reset
	tokens, output       bool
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

func bucketFamily(pattern string) family {
	name := func(part string) string { return strings.Replace(pattern, "*", part, 1) }
	return family{
		remaining: name("Remaining"), reset: name("Reset"), limit: name("Limit"), isBucket: true,
		tokens: strings.Contains(pattern, "Tokens"), output: strings.Contains(pattern, "Output"),
	}
}

// nearlySpent is the share below which a quota of output tokens holds work back. A larger
// one would charge prompts to it more often, and a smaller one draw more rejections.
const nearlySpent = 0.25

// quotas holds the strictest quota of each kind that a response states.
type quotas struct {
	requests, costs, output quota
	spentWithoutReset       bool // a window is spent, and only its length is known
}

func (h *headers) quotas(tooMany bool) (q quotas) {
	age, _ := longest(h.fields["Age"], parseMilliseconds) // the unit does not matter
	if age > 0 {
		return q // a cache kept this answer, so its quota is old, or another client's
	}
	q.requests = h.ietf()
	for i := range families {
		q.add(h, &families[i], tooMany)
	}
	// A cost is the request's size, which says nothing of its answer's.
	if q.output.fractionLeft() < min(nearlySpent, q.costs.fractionLeft()) {
		q.costs = q.output
	}
	return q
}

// add matches a family's lists by position, as in "0, 900" with "1, 86400" for a
// second's quota and a day's. If their lengths differ, the longest reset holds for all.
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
	hasReset, byPosition := false, countValues(remainings.lines) == countValues(resets.lines)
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

// resets prefers Reset-After, which needs no clock. But some services count it in
// milliseconds, which shows when Reset is far sooner than rounding explains.
func (h *headers) resets(f *family) []string {
	after, hasAfter := longest(h.fields[f.resetAfter], h.parseWait)
	if !hasAfter {
		return h.fields[f.reset]
	}
	until, hasMoment := longest(h.fields[f.reset], h.parseTimeUntil)
	if hasMoment && until < after/10 && max(until, 0)+2*time.Second < after {
		return h.fields[f.reset]
	}
	return h.fields[f.resetAfter]
}

// parseCount drops a fraction, and parameters as in "76;w=21600".
func parseCount(value string) (int, bool) {
	value, _ = cut(value, ';')
	n, ok := parseNumber(value)
	return int(min(n.whole, math.MaxInt)), ok
}

func hasWindow(value string) bool {
	for part := range strings.SplitSeq(value, ";") {
		if strings.HasPrefix(trim(part), "w=") {
			return true
		}
	}
	return false
}
