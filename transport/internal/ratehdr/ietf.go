package ratehdr

import "strings"

// ietf reads the RateLimit field. Early drafts spread one quota over the
// list, as in "remaining=5, reset=9". Later ones give each a member, `"a";r=5;t=9`.
func (h *headers) ietf() (strictest quota) {
	var spread partialQuota
	members, otherUnits := list{lines: h.fields["Ratelimit"]}, h.policiesOfOtherUnits()
	for member := members.next(); member != ""; member = members.next() {
		part, rest := cut(member, ';')
		if otherUnits[unquote(part)] || hasOtherUnit(rest) {
			continue
		}
		strictest = stricter(strictest, spread.add(h, part, "remaining", "reset"))
		var own partialQuota
		for rest != "" {
			part, rest = cut(rest, ';')
			strictest = stricter(strictest, own.add(h, part, "r", "t"))
		}
	}
	return strictest
}

// policiesOfOtherUnits returns the names of the policies that count bytes, say, and not requests.
func (h *headers) policiesOfOtherUnits() (names map[string]bool) {
	policies := list{lines: h.fields["Ratelimit-Policy"]}
	for policy := policies.next(); policy != ""; policy = policies.next() {
		name, parameters := cut(policy, ';')
		if !hasOtherUnit(parameters) {
			continue
		}
		if names == nil {
			names = map[string]bool{}
		}
		names[unquote(name)] = true
	}
	return names
}

func hasOtherUnit(parameters string) bool {
	for parameters != "" {
		var parameter string
		parameter, parameters = cut(parameters, ';')
		unit, found := strings.CutPrefix(parameter, "qu=")
		if found {
			return unquote(unit) != "requests"
		}
	}
	return false
}

func unquote(s string) string { return strings.Trim(s, `"`) }

// partialQuota collects a quota whose two parts may come in either order.
type partialQuota struct {
	quota
	hasRemaining, hasReset bool
}

// add takes a "name=value", and returns the quota if that completes it.
func (p *partialQuota) add(h *headers, part, remainingName, resetName string) quota {
	name, value, _ := strings.Cut(part, "=")
	switch trim(name) {
	case remainingName:
		p.remaining, p.hasRemaining = parseCount(value)
	case resetName:
		p.reset, p.hasReset = h.parseWait(trim(value))
	}
	if !p.hasRemaining || !p.hasReset {
		return quota{}
	}
	p.hasRemaining, p.hasReset = false, false
	return newQuota(p.remaining, 0, p.reset)
}
