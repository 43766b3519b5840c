package policy

import "strings"

// patterns holds the rules for all subdomains of some domains.
type patterns struct {
	byDomain map[string]Rule
	longest  int // no domain is longer, so a key with many labels costs no more
}

// SetPattern replaces the rule for the subdomains of domain, and reports whether
// that changed anything. If so, each host that lies Under it needs a Rematch.
func (s *Settings) SetPattern(domain string, r Rule) (changed bool) {
	p := &s.patterns
	old := p.byDomain[domain]
	s.replaceRule(old, r)
	if r == (Rule{}) {
		delete(p.byDomain, domain)
		return old != r
	}
	if p.byDomain == nil {
		p.byDomain = map[string]Rule{}
	}
	p.byDomain[domain], p.longest = r, max(p.longest, len(domain))
	return old != r
}

// match returns the rule of the longest domain that key lies under.
func (p *patterns) match(key string) Rule {
	if len(p.byDomain) == 0 {
		return Rule{}
	}
	name := nameOf(key)
	for i := max(len(name)-p.longest, 2); i < len(name); i++ {
		if name[i-1] != '.' {
			continue
		}
		r, found := p.byDomain[name[i:]]
		if found {
			return r
		}
	}
	return Rule{}
}

// IsSubdomain reports whether key is that of a subdomain of domain.
func IsSubdomain(key, domain string) bool {
	rest, found := strings.CutSuffix(nameOf(key), domain)
	return found && len(rest) > 1 && rest[len(rest)-1] == '.'
}

// nameOf returns a key without its port or a final dot, or "" for a key that is no host name,
// such as a whole URL.
func nameOf(key string) string {
	name, port, _ := strings.Cut(key, ":")
	if strings.Trim(port, "0123456789") != "" || strings.ContainsAny(name, "/@ ") {
		return ""
	}
	return strings.TrimSuffix(name, ".")
}
