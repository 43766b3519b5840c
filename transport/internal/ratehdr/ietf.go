package ratehdr

import "strings"

// ietf returns the strictest quota in the IETF RateLimit field. Early drafts spread one
// quota over the list's members, as in `remaining=5, reset=9`. Later ones give each quota a
// member with parameters, as in `"a";r=5;t=9`.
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

// policiesOfOtherUnits returns the names of the policies in RateLimit-Policy that count
// something other than requests, such as bytes.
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

// hasOtherUnit reports whether the parameters have a quota unit, "qu", other than requests.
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

// A partialQuota collects a quota's remaining count and its reset, which may come in either
// order.
type partialQuota struct {
	quota
	hasRemaining, hasReset bool
}

// add reads part, which has the form "name=value". If that completes a quota, add returns it
// and starts on the next. Otherwise it returns the zero quota.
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
