package hostmap

import (
	"net/url"

	"github.com/hostlimit/hostlimit/hostmap/internal/urlkey"
)

// Key returns the key under which a URL is counted: its host as the WHATWG URL
// standard gives it, or the whole URL if it has none (urn:, file:///).
//
// The host is the name that net/http dials: in lower case, and mapped to ASCII
// by IDNA, so that all spellings of one name share a key. An IPv6 address is in
// canonical form. User info and a default port are left out. Odd spellings of
// IPv4 addresses, such as 0x7f.1, are kept as they are.
//
// Key reads only the scheme and the authority, so a malformed path does not
// cost a URL its host. It ignores white space around the URL, and reads
// "example.org/x" and "example.org:8080/x" as https URLs.
func Key(rawURL string) string { return urlkey.Of(rawURL) }

// URLKey is [Key] for a parsed URL. The two agree on every URL with a scheme
// and a host that [url.Parse] accepts. The key of a nil URL is "".
func URLKey(u *url.URL) string { return urlkey.OfURL(u) }
