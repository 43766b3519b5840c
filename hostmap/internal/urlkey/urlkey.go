// Package urlkey turns a URL into the key under which its host is counted.
//
// A key is the host as the WHATWG URL standard gives it. Keys reach errors, logs and a
// coordinator's store, so text that may contain a secret is replaced by a digest.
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
		return hostlessKey(s)
	}
	hostport := authority[strings.LastIndexByte(authority, '@')+1:]
	key := hostKey(scheme, unescapeHost(hostport))
	// In http://me:pass/word@example.org, the authority is "me:pass", which is part of a
	// password and must not become the key. A bad port with a later @ gives that away.
	mayBePassword := hasBadPort(key) && strings.Count(s, "@") != strings.Count(authority, "@")
	if key != "" && !mayBePassword {
		return key
	}
	// In file://localhost/, http://:80/ and a host of Unicode spaces, net/url sees a host
	// and the standard sees none. Of and OfURL must agree on such URLs, so OfURL decides.
	u, err := url.Parse(rawURL)
	if err == nil && u.Host != "" {
		return OfURL(u)
	}
	return hostlessKey(s)
}

// maxKeyBytes is longer than any name in DNS with its port. A longer host is replaced by a
// digest, which bounds the size of a key but hides the name.
const maxKeyBytes = 260

// maxHostlessBytes is the longest string without a host that is its own key. A longer one,
// such as a data: URL, may contain a secret.
const maxHostlessBytes = 256

// maxSchemeBytes is the longest scheme that a digest shows. Anything longer is more likely
// a token, as in KEY:x@example.org.
const maxSchemeBytes = 10

// hostlessKey returns the key of a string that names no host. That is the string itself, unless
// it may contain a password or a token, which must not reach errors, logs or a shared store.
func hostlessKey(s string) string {
	if len(s) <= maxHostlessBytes && !strings.ContainsAny(s, "@?=") {
		return s
	}
	return digest(s)
}

// digest returns a key that shows the scheme of s, and a short hash in place of the rest.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	scheme, _ := cutScheme(s)
	if scheme == "" || len(scheme) > maxSchemeBytes {
		return fmt.Sprintf("#%x", sum[:8])
	}
	return fmt.Sprintf("%s:#%x", scheme, sum[:8])
}

// hasBadPort reports whether key has a colon that neither begins a port nor is part of an
// IPv6 address.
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
	return hostlessKey(u.String())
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
	first := upTo(s, `/\?#`)
	if looksLikeHost(first, len(first) < len(s)) {
		return "", first
	}
	return scheme, ""
}

// cutScheme returns the scheme of s in lower case, and what follows its colon. If s has no
// scheme, it returns "" and s.
func cutScheme(s string) (scheme, rest string) {
	for i := range len(s) {
		c := s[i]
		switch {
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

// upTo returns the part of s before the first of the characters in stops, or all of s.
func upTo(s, stops string) string {
	i := strings.IndexAny(s, stops)
	if i >= 0 {
		return s[:i]
	}
	return s
}

// dots are the characters that IDNA reads as the end of a label.
const dots = ".。．｡"

// looksLikeHost reports whether s, the first segment of a URL without "//", is a host. It
// is if its name has a dot, is localhost or is in brackets. A bare name with a port counts
// only before a path, which tells "db:8080/x" from "tel:911".
func looksLikeHost(s string, beforePath bool) bool {
	name, port := splitPort(s)
	if name == "" || name[0] == '.' || strings.Contains(name, " ") {
		return false
	}
	if name != s {
		_, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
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

// unescapeHost drops tabs and line breaks, as the standard does, and decodes percent
// escapes, as url.Parse does. A host with a bad escape is not decoded.
func unescapeHost(s string) string {
	if !strings.ContainsAny(s, "%\t\n\r") {
		return s
	}
	s = dropBreaks.Replace(s)
	plain, err := url.PathUnescape(s)
	if err == nil {
		return plain
	}
	return s
}
