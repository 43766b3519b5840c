package main

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/temoto/robotstxt"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// robots is what one robots.txt asks of this crawler.
type robots struct {
	data    *robotstxt.RobotsData
	delay   time.Duration
	expires time.Time
}

func (r robots) allows(page string) bool {
	u, _ := url.Parse(page) // resolve has checked it
	return u.RequestURI() == "/robots.txt" || r.data.TestAgent("/"+respell(u.RequestURI()), userAgent)
}

// parseRobots gives package robotstxt only this crawler's rules, in a form that it reads as
// RFC 9309 says. Given the file itself, it would refuse it all for one bad line.
func parseRobots(text string) (robots, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return robots{}, err
	}
	g := findGroup(text)
	// Of two rules that are equally long, the package takes the first.
	data, err := robotstxt.FromString("User-agent: *\n" + g.allow.String() + g.disallow.String())
	return robots{data: data, delay: g.delay}, err
}

type group struct {
	allow, disallow strings.Builder
	delay           time.Duration
}

var (
	record       = regexp.MustCompile(`(?:^|[\r\n])[ \t]*([\w-]+)[ \t]*:([^#\r\n]*)`)
	productToken = regexp.MustCompile(`^[\w*-]*`)
	escape       = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// findGroup merges the groups that name this crawler, or else those for every crawler.
func findGroup(text string) *group {
	var ours, everyones group
	found, current, afterRule := &everyones, map[*group]bool{}, false
	for _, m := range record.FindAllStringSubmatch(text, -1) {
		name, value := strings.ToLower(m[1]), strings.TrimSpace(m[2])
		if name == "user-agent" {
			if afterRule { // several in a row share the rules that follow
				clear(current)
			}
			afterRule = false
			switch strings.ToLower(productToken.FindString(value)) {
			case strings.ToLower(userAgent):
				found, current[&ours] = &ours, true
			case "*":
				current[&everyones] = true
			}
		}
		afterRule = afterRule || name == "allow" || name == "disallow"
		for g := range current {
			switch {
			case value == "":
			case name == "allow":
				g.allow.WriteString("Allow: " + pattern(value) + "\n")
			case name == "disallow":
				g.disallow.WriteString("Disallow: " + pattern(value) + "\n")
			case name == "crawl-delay":
				delay, _ := time.ParseDuration(value + "s") // one that is no number counts as zero
				g.delay = cmp.Or(g.delay, max(delay, 0))
			}
		}
	}
	return found
}

// pattern respells a rule's path, but not its wildcards. The package matches those anywhere
// in a URL, so the one plain slash in front ties the rule to the start.
func pattern(path string) string {
	path, exact := strings.CutSuffix(path, "$")
	parts := strings.Split(path, "*")
	for i, part := range parts {
		parts[i] = respell(part)
	}
	path = "/" + strings.Join(parts, "*")
	if exact {
		return path + "$$" // two bytes, like every other octet
	}
	// The package drops a final *. In front, it matches the same and counts toward the length.
	trimmed := strings.TrimRight(path, "*")
	return path[len(trimmed):] + trimmed
}

// respell writes each octet, percent-encoded or not, as a letter of two bytes. The package
// decodes nothing, and counts * as two bytes, so this lets it find the longest match.
func respell(path string) string {
	decoded := escape.ReplaceAllStringFunc(path, func(s string) string {
		octet, _ := url.PathUnescape(s)
		return octet
	})
	var b strings.Builder
	for _, octet := range []byte(decoded) {
		b.WriteRune('Ā' + rune(octet))
	}
	return b.String()
}
