// Package urlkey turns a URL into the key under which its host is counted.
package urlkey

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// Of returns the key of a URL in text form, which need not be well formed.
func Of(rawURL string) string {
	s := strings.TrimFunc(rawURL, func(r rune) bool { return r <= ' ' || unicode.IsSpace(r) })
	scheme, authority := splitURL(s)
	if authority == "" && s == rawURL {
		return ownKey(s)
	}
	key := hostKey(scheme, unescapeHost(authority[strings.LastIndexByte(authority, '@')+1:]))
	// In http://me:pass/word@example.org, what seems to be a host and a port is neither.
	if key != "" && (!hasBadPort(key) || strings.Count(s, "@") == strings.Count(authority, "@")) {
		return key
	}
	// In file://localhost/, http://:80/ and a host of Unicode spaces, net/url
	// sees a host and the standard sees none. Spell them as OfURL must.
	u, err := url.Parse(rawURL)
	if err == nil && u.Host != "" {
		return OfURL(u)
	}
	return ownKey(s)
}

// maxKey is above any name in DNS with its port.
const maxKey = 260

// ownKey returns the key of a string that names no host. That is the string itself, unless
// it may hold a password or a token, which must not reach errors, logs or a shared store.
func ownKey(s string) string {
	if len(s) <= 256 && !strings.ContainsAny(s, "@?=") {
		return s
	}
	return digest(s)
}

// digest keeps the scheme of s, and hides the rest. What is too long for a scheme is more
// likely a token, as in KEY:x@example.org.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	scheme, _ := cutScheme(s)
	if scheme == "" || len(scheme) > 10 {
		return fmt.Sprintf("#%x", sum[:8])
	}
	return fmt.Sprintf("%s:#%x", scheme, sum[:8])
}

func hasBadPort(key string) bool {
	name, _ := splitPort(key)
	return strings.Contains(name, ":") && !strings.HasSuffix(name, "]")
}

// OfURL returns the key of a parsed URL, which may be nil.
func OfURL(u *url.URL) string {
	if u == nil {
		return ""
	}
	if u.Host == "" {
		return Of(u.String())
	}
	key := hostKey(strings.ToLower(u.Scheme), u.Host)
	if key != "" {
		return key
	}
	return ownKey(u.String())
}

// splitURL returns the scheme of s in lower case, and its authority. Either
// may be empty.
func splitURL(s string) (scheme, authority string) {
	scheme, rest := cutScheme(s)
	switch {
	case scheme != "" && defaultPort(scheme) != "":
		// After a web scheme, any run of either slash opens the authority.
		return scheme, upTo(strings.TrimLeft(rest, `/\`), `/\?#`)
	case scheme == "file" && strings.HasPrefix(rest, "//"):
		return scheme, upTo(rest[2:], `/\?#`)
	case strings.HasPrefix(rest, "//"):
		return scheme, upTo(rest[2:], "/?#")
	}
	if first := upTo(s, `/\?#`); looksLikeHost(first, len(first) < len(s)) {
		return "", first
	}
	return scheme, ""
}

func cutScheme(s string) (scheme, rest string) {
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
		case i > 0 && ('0' <= c && c <= '9' || c == '+' || c == '-' || c == '.'):
		case i > 0 && c == ':':
			return strings.ToLower(s[:i]), s[i+1:]
		default:
			return "", s
		}
	}
	return "", s
}

func upTo(s, stops string) string {
	if i := strings.IndexAny(s, stops); i >= 0 {
		return s[:i]
	}
	return s
}

// dots are the characters that IDNA reads as the end of a label.
const dots = ".。．｡"

// looksLikeHost tells "example.org" and "db:8080" before a path from the first
// segment of a relative path, and from "tel:911".
func looksLikeHost(s string, beforePath bool) bool {
	name, port := splitPort(s)
	if name == "" || name[0] == '.' || strings.Contains(name, " ") {
		return false
	}
	if name != s {
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return false
		}
	}
	if name[0] == '[' {
		return strings.HasSuffix(name, "]")
	}
	return !strings.Contains(name, ":") &&
		(strings.ContainsAny(name, dots) || strings.EqualFold(name, "localhost") || port != "" && beforePath)
}

var dropBreaks = strings.NewReplacer("\t", "", "\n", "", "\r", "")

// unescapeHost leaves a host as url.Parse would have stored it.
func unescapeHost(s string) string {
	if !strings.ContainsAny(s, "%\t\n\r") {
		return s
	}
	s = dropBreaks.Replace(s)
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}
