package hostmap

import (
	"net/url"

	"github.com/hostlimit/hostlimit/hostmap/internal/urlkey"
)

// Key returns the key under which a URL is counted: its host as the WHATWG URL
// standard gives it, or the whole URL if it has none (urn:, file:///).
//
// The host is in lower case and in punycode, with an IPv6 address in canonical
// form, and without user info or a default port. Other mappings of UTS 46, and
// odd spellings of IPv4 addresses, are not applied.
//
// Key reads only the scheme and the authority, so a malformed path does not
// cost a URL its host. It ignores white space around the URL, and reads
// "example.org/x" and "example.org:8080/x" as https URLs.
func Key(rawURL string) string { return urlkey.Of(rawURL) }

// URLKey is [Key] for a parsed URL. The two agree on every URL with a scheme
// and a host that [url.Parse] accepts. The key of a nil URL is "".
func URLKey(u *url.URL) string { return urlkey.OfURL(u) }
