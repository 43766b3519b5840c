package urlkey

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// ParsePattern returns the keys of the host that a pattern names. If the pattern
// begins with "*.", it returns the domain after that, and subdomains is true.
func ParsePattern(pattern string) (keys []string, subdomains bool, err error) {
	key, subdomains, err := parseAsURL(pattern)
	// With no scheme, port 80 may well be meant for http, whose keys leave it out.
	name, isHTTP := strings.CutSuffix(key, ":80")
	if isHTTP && !strings.Contains(pattern, "://") {
		return []string{key, name}, subdomains, err
	}
	return []string{key}, subdomains, err
}

// parseAsURL checks a pattern and returns its one key. A pattern with no scheme is read as
// an https URL.
func parseAsURL(pattern string) (key string, subdomains bool, err error) {
	scheme, rest, hasScheme := strings.Cut(strings.TrimSpace(pattern), "://")
	if !hasScheme {
		scheme, rest = "https", strings.TrimPrefix(scheme, "//")
	}
	rest, subdomains = strings.CutPrefix(strings.TrimSuffix(rest, "/"), "*.")
	switch {
	case strings.Contains(rest, "@"):
		return "", false, errors.New("it has a user name, and a rule is for a whole host")
	case strings.ContainsAny(rest, `/\?#`):
		return "", false, errors.New("it has a path, and a rule is for a whole host")
	case strings.Contains(rest, "*"):
		return "", false, errors.New(`it has a misplaced *, which can only come first, as in "*.example.org"`)
	}
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil {
		return "", false, errNoHost
	}
	key = canonicalHost(u.Scheme, u.Host)
	name, port := splitPort(key)
	_, portErr := strconv.ParseUint(port, 10, 16)
	switch {
	case !isHostName(name):
		return "", false, errNoHost
	case port != "" && portErr != nil:
		return "", false, errors.New("its port is above 65535")
	case subdomains && u.Port() != "":
		return "", false, errors.New("it has a port, and a * matches on any port")
	case subdomains && (name[0] == '[' || strings.Trim(name, "0123456789.") == ""):
		return "", false, errors.New("it has a * before an address, which has no subdomains")
	}
	if subdomains {
		key = strings.TrimSuffix(key, ".")
	}
	return key, subdomains, nil
}

var errNoHost = errors.New(`it names no host; write "example.org", "example.org:8080" or "*.example.org"`)

// isHostName reports whether a canonical name, which net/url has accepted, can be a real
// host. net/url also allows empty labels and some punctuation.
func isHostName(name string) bool {
	if strings.HasPrefix(name, "[") {
		return true
	}
	for label := range strings.SplitSeq(strings.TrimSuffix(name, "."), ".") {
		if label == "" || strings.ContainsAny(label, `!"$&'()+,:;<=>[]`) {
			return false
		}
	}
	return true
}
