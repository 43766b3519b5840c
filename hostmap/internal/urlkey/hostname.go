package urlkey

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"
)

// hostKey returns the canonical form of an unescaped host and port, or "" if
// they name no host. For canonical input it returns a part of that input.
func hostKey(scheme, hostport string) string {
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
		return hostport
	}
	return key + ":" + port
}

// splitPort cuts off a last colon that only digits follow.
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

// defaultPort takes a missing scheme for https.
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

func canonicalName(name string) string {
	if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		return canonicalIPv6(name)
	}
	if isASCII(name) {
		return strings.ToLower(name)
	}
	labels := strings.Split(strings.ToLower(strings.TrimSpace(name)), ".")
	for i, label := range labels {
		// Encoding is quadratic, and a longer label is no DNS name anyway.
		if !isASCII(label) && len(label) <= 255 {
			labels[i] = "xn--" + punycode(label)
		}
	}
	return strings.Join(labels, ".")
}

func canonicalIPv6(bracketed string) string {
	text := bracketed[1 : len(bracketed)-1]
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return strings.ToLower(bracketed)
	}
	if addr.Is4In6() && addr.Zone() == "" {
		// netip ends these in dotted decimal, and the standard in hex.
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
