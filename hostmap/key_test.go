package hostmap_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/hostlimit/hostlimit/hostmap"
)

// Each key, and the URLs that have it. For web URLs, these are the hosts that
// the URL parser of Node 20 gives.
var keys = map[string][]string{
	"example.org": {
		"https://example.org/a?b#c", "http://example.org", "https://example.org?q=1", "https://example.org#top",
		"HTTPS://Example.ORG/Path",
		"https://example.org:443/", "http://example.org:80/", "https://example.org:/", "https://example.org:0443/",
		"ws://example.org:80/", "wss://example.org:443/", "ftp://example.org:21/a",
		"https://user:secret@example.org/", "https://user:p@ss@example.org/",
		"https://example.org/@user", "https://example.org?mail=a@b.org",
		"https://example.org/100%", "https://example.org/a b", `https://example.org\a`, `https://example.org\@b.org`,
		"  https://example.org/a  ", "https://example.org/a\r\n", "https://exam\tple.org/",
		"http:example.org", "http:///example.org/x", `https:\\example.org`, "https://%65xample.org/",
		"example.org/x", "Example.ORG", "example.org:443/x", "//example.org/x", "\u00a0example.org?q",
	},
	"example.test": {
		"https://example。test/", "https://ｅｘａｍｐｌｅ．ｔｅｓｔ/", "https://exam\u00adple.test/", "https://exam\u200bple.test/", "example｡test/x",
		"https://example" + strings.Repeat("\u00ad", 2000) + ".test/",
	},
	"xn--istanbul-o0e.example":             {"https://İstanbul.example/"},
	"example.org:443":                      {"http://example.org:443/"},
	"example.org:8080":                     {"https://example.org:8080/", "http://example.org:08080/", "example.org:8080/x"},
	"example.org:0":                        {"http://example.org:00/"},
	"example.org.":                         {"https://example.org./"},
	"www.example.org":                      {"https://www.example.org/"},
	"my_host.example":                      {"https://my_host.example/"},
	"localhost:8080":                       {"localhost:8080/x", "LOCALHOST:8080"},
	"db:8080":                              {"db:8080/x"},
	"192.0.2.1":                            {"http://192.0.2.1/"},
	"192.0.2.1:8080":                       {"http://192.0.2.1:8080/", "192.0.2.1:8080"},
	"[2001:db8::1]":                        {"http://[2001:DB8:0:0:0:0:0:1]/", "http://[2001:db8::1]:80/", "[2001:db8::1]/x"},
	"[2001:db8::1]:8080":                   {"http://[2001:db8::1]:8080/", "[2001:0db8::1]:8080"},
	"[::ffff:c000:201]":                    {"http://[::ffff:192.0.2.1]/"},
	"[fe80::1%en0]":                        {"http://[FE80::1%25en0]/"},
	"xn--bcher-kva.example":                {"https://bücher.example/", "https://bu\u0308cher.example/", "https://BÜCHER.example/", "https://xn--bcher-kva.example/", "https://b%C3%BCcher.example/"},
	"xn--r8jz45g.example":                  {"https://例え.example/"},
	"xn--e1afmkfd.xn--p1ai":                {"https://пример.рф/"},
	"xn--ls8h.example":                     {"https://💩.example/"},
	"xn--3b-ww4c5e180e575a65lsy2b.example": {"https://3年B組金八先生.example/"},
	"bucket":                               {"s3://bucket/key"},
	"db.example:5432":                      {"postgres://db.example:5432/x"},
	"server":                               {"file://server/share/a"},
}

// These have no host, so each is its own key.
var hostless = []string{
	"file:///data/a.csv", "file:///data/b.csv", "file://localhost/data/a.csv", "urn:isbn:0451450523",
	"urn:uuid:6e8bc430-9c3a-11d9-9669-0800200c9a66", "data:text/plain,hello",
	"tel:5550100", "tel:911", "com.example.app:/callback", "/data/a.csv", "data/a.csv", "../a.csv",
	"A title. With a dot", "http://", "http://:80/", "",
}

func TestKey(t *testing.T) {
	check := func(raw, want string) {
		equal(t, "Key("+raw+")", hostmap.Key(raw), want)
		if u, err := url.Parse(raw); err == nil && u.String() == raw {
			equal(t, "URLKey("+raw+")", hostmap.URLKey(u), want)
		}
	}
	for want, urls := range keys {
		for _, raw := range urls {
			check(raw, want)
		}
	}
	for _, raw := range hostless {
		check(raw, raw)
	}
	check(" urn:a\n", "urn:a")
	check("a://\u2008", "a://%E2%80%88")
	equal(t, "URLKey(nil)", hostmap.URLKey(nil), "")
}

func TestKeyDoesNotAllocate(t *testing.T) {
	for _, raw := range []string{"https://example.org/a?b", "http://u:p@example.org:8080/", "https://example.org:443", "http://[::1]:81/"} {
		u, err := url.Parse(raw)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "allocations for "+raw, testing.AllocsPerRun(100, func() { hostmap.Key(raw); hostmap.URLKey(u) }), 0)
	}
}

func FuzzKey(f *testing.F) {
	for _, urls := range keys {
		for _, raw := range urls {
			f.Add(raw)
		}
	}
	for _, raw := range hostless {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		key := hostmap.Key(raw)
		u, err := url.Parse(raw)
		if err != nil || u.Scheme == "" || u.Host == "" {
			return
		}
		equal(t, "Key beside URLKey", key, hostmap.URLKey(u))
		if !strings.ContainsAny(key, "/#") { // a host, not the whole URL
			bare := url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/other"}
			equal(t, "the key with another path and no user", hostmap.URLKey(&bare), key)
		}
	})
}

func TestKeysHoldNoSecrets(t *testing.T) {
	long := strings.Repeat("secret", 200_000)
	for pattern, prefix := range map[string]string{
		"me:%s@example.org/x": "me:#", "http://me:%s@/x": "http:#", "postgres:///db?password=%s": "postgres:#",
		"http://me:%s/x@example.org/": "http:#", "mailto:%s@example.org": "mailto:#", "/a?%s": "#", "file://localhost/a?%s": "file:#",
		"a.token=%s": "#", "apikey%s:x@example.org/": "#", "http://me:%s%%40example.org/": "#", "http://[me:%s/x@example.org": "http:#",
		"data:text/plain,%s" + long: "data:#", "http://%s" + long: "#", long + "%s:": "#",
	} {
		raw := fmt.Sprintf(pattern, "secret")
		key := hostmap.Key(raw)
		if !strings.HasPrefix(key, prefix) || len(key) != len(prefix)+16 || key == hostmap.Key(fmt.Sprintf(pattern, "other")) {
			t.Errorf("%.40s has the key %.40s", raw, key)
		}
		if u, err := url.Parse(raw); err == nil {
			equal(t, "URLKey", hostmap.URLKey(u), key)
		}
	}
	equal(t, "with a host", hostmap.Key("https://me:secret@example.org/%zz"), "example.org")
}
