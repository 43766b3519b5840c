package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	everyone    = "User-agent: *\n"
	disallowAll = everyone + "Disallow: /\n"
)

var ruleCases = []struct{ name, text, allowed, disallowed string }{
	{"everything", disallowAll, "/robots.txt", "/ /admin/delete"},
	{"empty rule", everyone + "Disallow:", "/ /a", ""},
	{"longest match", everyone + "Allow: /a\nDisallow: /a/b\nAllow: /a/b/c", "/a /a/b/c /A/b", "/a/b"},
	{"tie", everyone + "Disallow: /a\nAllow: /a", "/a", ""},
	{"tie with a wildcard", everyone + "Disallow: /*c\nAllow: /ab", "/abc", "/c"},
	{"length of a wildcard", everyone + "Allow: /*.php\nDisallow: /admin/", "/a.php", "/admin/a.php"},
	{"length of a final wildcard", everyone + "Allow: /\nDisallow: /*\nAllow: /a", "/a", "/ /b"},
	{"length of an end", everyone + "Disallow: /a*\nAllow: /a$", "/a", "/ab"},
	{"only the home page", disallowAll + "Allow: /$", "/", "/admin/ /a"},
	{"wildcard from the start", everyone + "Disallow: /a*b", "/x/ab", "/ab /a/x/b"},
	{"bare wildcard", everyone + "Disallow: *", "", "/ /a"},
	{"end", everyone + "Disallow: /*.gif$", "/a.gif?b /agif", "/a/b.gif"},
	{"literal * and $", everyone + "Disallow: /a%2A\nDisallow: /b$c", "/ab", "/a* /b$c"},
	{"query", everyone + "Disallow: /*?\nAllow: /a?b=1", "/a /a?b=1", "/a? /a?b=2"},
	{"percent-encoding", everyone + "Disallow: /ä\nDisallow: /%62\nDisallow: /c", "/a", "/%C3%A4 /%c3%a4 /b /%63?100%"},
	{"URL in a query", everyone + "Disallow: /?u=http://b", "/", "/?u=http%3A%2F%2Fb"},
	{"own group", disallowAll + "User-agent: HostLimit-Crawler\nDisallow: /a", "/b", "/a"},
	{"own empty group", disallowAll + "User-agent: hostlimit-crawler\n", "/a", ""},
	{"token with a version", "User-agent: hostlimit-crawler/1.0\nDisallow: /", "", "/a"},
	{"part of the token", disallowAll + "User-agent: host\nAllow: /", "", "/a"},
	{"merged groups", everyone + "Disallow: /a\nUser-agent: b\nDisallow: /b\n" + everyone + "Disallow: /c", "/b", "/a /c"},
	{"shared group", everyone + "\nSitemap: /s\nUser-agent: b\nDisallow: /a", "/b", "/a"},
	{"rule before any group", "Disallow: /a\n" + everyone + "Disallow: /b", "/a", "/b"},
	{"bad lines", everyone + "Crawl-delay: soon\n<p>\xff\nDisallow: /a", "/b", "/a"},
	{"spaces and comments", " user-agent : * # all\n#Disallow: /b\n\tDISALLOW : /a#b", "/b", "/a"},
	{"HTML", "<html><body>Not found", "/a", ""},
	{"BOM and CRLF", "\uFEFFUser-agent: *\r\nDisallow: /a\r\n", "/b", "/a"},
	{"CR", "User-agent: *\rDisallow: /a\r", "/b", "/a"},
	{"UTF-16", "\xff\xfe" + strings.Join(strings.Split(disallowAll, ""), "\x00") + "\x00", "", "/a"},
}

func TestRules(t *testing.T) {
	for _, c := range ruleCases {
		rules, err := parseRobots(c.text)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		for want, paths := range map[bool]string{true: c.allowed, false: c.disallowed} {
			for path := range strings.FieldsSeq(paths) {
				if rules.allows("http://a.example"+path) != want {
					t.Errorf("%s: %s should be allowed: %v", c.name, path, want)
				}
			}
		}
	}
}

func TestCrawlDelay(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"\uFEFFUser-agent: *\r\nCRAWL-DELAY : 1.5 # please\r\n":           1500 * time.Millisecond,
		"User-agent: *\nUser-agent: bot\nCrawl-delay: 2":                  2 * time.Second,
		"User-agent: *\nDisallow:\n\nUser-agent: bot\nCrawl-delay: 99":    0,
		"User-agent: bot\nCrawl-delay: 99\nUser-agent:*\nCrawl-delay: 3":  3 * time.Second,
		"User-agent: *\nCrawl-delay: 1\nUser-agent: bot\nCrawl-delay: 99": time.Second,
		"User-agent: *\nCrawl-delay: soon\nCrawl-delay: -1":               0,
	} {
		if got, err := parseRobots(text); err != nil || got.delay != want {
			t.Errorf("%q: got %v and %v, want %v", text, got.delay, err, want)
		}
	}
}

func TestAnswersForRobots(t *testing.T) {
	// The limit falls after the "/" of the Allow.
	large := disallowAll + strings.Repeat("\n", maxRobots-len(disallowAll+"Allow: /")) + "Allow: /public"
	for answer, want := range map[string]string{
		"= 404": "200 OK", "= 403": "200 OK", "= 401": "200 OK",
		"= 429": "robots.txt: 429", "= 503": "robots.txt: 503", "= 304": "robots.txt: 304", "= 0": "EOF",
		"-> /robots.txt":        "redirects",
		"-> http://b.example/1": "disallowed by robots.txt",
		large:                   "robots.txt is too large",
		strings.Repeat("\n", maxRobots-len(disallowAll)) + disallowAll: "disallowed by robots.txt",
	} {
		asked, out := crawlSites(t, 9, map[string]string{
			"http://a.example/robots.txt": answer, "http://a.example/": "",
			"http://b.example/1": "-> /2", "http://b.example/2": "-> /3", "http://b.example/3": "-> /4",
			"http://b.example/4": "-> https://c.example/5", "https://c.example/5": disallowAll,
		}, "http://a.example")
		if !strings.Contains(out, want) || slices.Contains(asked, "http://a.example/") != (want == "200 OK") {
			t.Errorf("%.30q: want %q, got %q and:\n%s", answer, want, asked, out)
		}
	}
}

func TestEachOriginHasItsOwnRobots(t *testing.T) {
	asked, _ := crawlSites(t, 9, map[string]string{"http://a.example/robots.txt": disallowAll},
		"http://a.example", "http://A.example:80/b", "https://a.example", "http://a.example:81", "http://b.a.example")
	slices.Sort(asked)
	want := []string{
		"http://a.example/robots.txt", "http://a.example:81/", "http://a.example:81/robots.txt",
		"http://b.a.example/", "http://b.a.example/robots.txt", "https://a.example/", "https://a.example/robots.txt",
	}
	if !slices.Equal(asked, want) {
		t.Errorf("got %q, want %q", asked, want)
	}
}

func TestCrawlDelayOutlastsAnotherSchemeAndSkipsDisallowedPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked, _, err := crawlFake(t.Context(), 9, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.String() {
			case "http://a.example/robots.txt":
				fmt.Fprint(w, everyone+"Crawl-delay: 10\nDisallow: /no")
			case "http://a.example/":
				fmt.Fprint(w, `<a href=no1><a href=no2><a href=https://a.example/a><a href=b>`)
			}
		}, "http://a.example")
		want := []string{"0s a.example/robots.txt", "10s a.example/", "20s a.example/robots.txt", "30s a.example/a", "40s a.example/b"}
		if err != nil || !slices.Equal(asked, want) {
			t.Errorf("got %q and %v, want %q", asked, err, want)
		}
	})
}

func TestRobotsIsReadAgainAfterADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked, _, err := crawlFake(t.Context(), 1500, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/robots.txt" {
				fmt.Fprint(w, everyone+"Crawl-delay: 60")
				return
			}
			fmt.Fprintf(w, "<a href=%d>", time.Now().Unix())
		}, "http://a.example")
		if err != nil || !slices.Contains(asked, "24h0m0s a.example/robots.txt") {
			t.Errorf("got %v, and no second request for robots.txt", err)
		}
	})
}
