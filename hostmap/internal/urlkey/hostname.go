package urlkey

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// hostKey returns the key of an unescaped host and port, or "" if they name no host. For
// canonical input it returns a part of that input, and so allocates nothing.
func hostKey(scheme, hostport string) string {
	key := canonicalHost(scheme, hostport)
	// No real host is this long or has these characters, but a token in its place may.
	if len(key) > maxKeyBytes || strings.ContainsAny(key, "=@") {
		return digest("//" + key)
	}
	return key
}

// canonicalHost returns the canonical name, followed by the port unless that is the
// scheme's default. It returns "" if there is no host.
func canonicalHost(scheme, hostport string) string {
	name, port := splitPort(hostport)
	key := canonicalName(name)
	if key == "" || scheme == "file" && key == "localhost" {
		return ""
	}
	for len(port) > 1 && port[0] == '0' {
		port = port[1:]
	}
	switch {
	case port == "" || port == defaultPort(scheme):
		return key
	case key == name && len(name)+1+len(port) == len(hostport):
		return hostport // already canonical, so no new string is needed
	}
	return key + ":" + port
}

// splitPort splits s at its last colon, if only digits follow that. Otherwise port is "".
func splitPort(s string) (name, port string) {
	i := len(s) - 1
	for i >= 0 && '0' <= s[i] && s[i] <= '9' {
		i--
	}
	if i < 0 || s[i] != ':' {
		return s, ""
	}
	return s[:i], s[i+1:]
}

// defaultPort returns the port that a scheme implies, or "" if none is known. A missing
// scheme counts as https.
func defaultPort(scheme string) string {
	switch scheme {
	case "http", "ws":
		return "80"
	case "https", "wss", "":
		return "443"
	case "ftp":
		return "21"
	}
	return ""
}

// canonicalName returns the one spelling that all forms of a host's name share.
func canonicalName(name string) string {
	if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		return canonicalIPv6(name)
	}
	if isASCII(name) {
		return strings.ToLower(name)
	}
	// The function Of trims Unicode spaces after a URL, and cannot tell them from spaces
	// at the end of its host. Trimming here too makes OfURL agree with it.
	return dialedName(strings.TrimSpace(name))
}

// maxNameBytes is longer than any name whose ASCII form DNS can carry. It bounds the time
// that is spent on encoding a name.
const maxNameBytes = 1024

// dialedName returns the name that net/http dials for one that is not ASCII.
// That is its IDNA form or, if it has none, the name itself.
func dialedName(name string) string {
	if len(name) > maxNameBytes {
		// Encoding takes quadratic time. Mapping does not, and may leave a short
		// name, since it drops characters such as the soft hyphen.
		mapped, err := idna.Lookup.ToUnicode(name)
		if err != nil || len(mapped) > maxNameBytes {
			return lowerASCII(name)
		}
	}
	ascii, err := idna.Lookup.ToASCII(name)
	if err != nil {
		return lowerASCII(name)
	}
	return ascii
}

// lowerASCII puts only the ASCII letters in lower case. strings.ToLower would turn İ into
// i, and so give the key of a different host.
func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] += 'a' - 'A'
		}
	}
	return string(b)
}

// canonicalIPv6 returns the standard's spelling of an IPv6 address in brackets. Text that
// is no address is only put in lower case.
func canonicalIPv6(bracketed string) string {
	text := bracketed[1 : len(bracketed)-1]
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return strings.ToLower(bracketed)
	}
	if addr.Is4In6() && addr.Zone() == "" {
		// netip writes the end of an IPv4-mapped address in dotted decimal, but the
		// standard writes it in hex.
		b := addr.As4()
		return fmt.Sprintf("[::ffff:%x:%x]", int(b[0])<<8|int(b[1]), int(b[2])<<8|int(b[3]))
	}
	canonical := addr.AppendTo(make([]byte, 0, 64))
	if string(canonical) == text {
		return bracketed
	}
	return "[" + string(canonical) + "]"
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
