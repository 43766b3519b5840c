package hostmap

import (
	"net/url"

	"github.com/hostlimit/hostlimit/hostmap/internal/urlkey"
)

// Key returns the host of a URL, in the form that the limiter counts it under. For
// "https://Example.org/a" that is "example.org", and for
// "http://example.org:8080/" it is "example.org:8080". Pass it to [Map] as the key
// function when the items are URLs.
//
// All spellings of one name share a key, which is the host as the WHATWG URL
// standard gives it. The name is the one that net/http dials: in lower case, and
// mapped to ASCII by IDNA. An IPv6 address is in canonical form. User info and a
// default port are left out. Odd spellings of IPv4 addresses, such as 0x7f.1, are
// kept as they are.
//
// Key reads only the scheme and the authority, so a URL with a malformed path
// still gets its host's key. It ignores white space around the URL, and reads
// "example.org/x" and "example.org:8080/x" as https URLs. A URL that has no host
// (urn:, file:///) is its own key. But if it holds @, ? or =, or has more than 256 bytes,
// it may hold a secret, and its key is its scheme and a short digest of the whole.
func Key(rawURL string) string { return urlkey.Of(rawURL) }

// URLKey is [Key] for a parsed URL. The two agree on every URL with a scheme
// and a host that [url.Parse] accepts. The key of a nil URL is "".
func URLKey(u *url.URL) string { return urlkey.OfURL(u) }
