package main

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/hostlimit/hostlimit/internal/testkit"
)

// serveFiles answers 404 for any other path. In a file, @ stands for the server's URL.
func serveFiles(t *testing.T, files map[string]string) (site string) {
	var requested sync.Map
	return testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, again := requested.LoadOrStore(r.RequestURI, true); again && r.URL.Path != "/loop" {
			t.Errorf("%s was requested twice", r.RequestURI)
		}
		file, ok := files[r.URL.Path]
		switch {
		case !ok:
			w.WriteHeader(http.StatusNotFound)
		case r.URL.Path == "/cut":
			w.Header().Set("Content-Length", "999")
		}
		_, _ = io.WriteString(w, strings.ReplaceAll(file, "@", "http://"+r.Host))
	}).URL
}

func sitemapOf(root, paths string) string {
	return "<" + root + "><x><loc>@" + strings.ReplaceAll(paths, " ", "</loc></x><x><loc>@") + "</loc></x></" + root + ">"
}

func TestSitemapIndex(t *testing.T) {
	index := func(paths string) string { return sitemapOf("sitemapindex", paths) }
	files := map[string]string{
		"/ok": "", "/good": sitemapOf("urlset", "/ok"), "/bad": sitemapOf("urlset", "/ok /dead"),
		"/empty": "<urlset/>", "/text": "@/ok\n", "/loop": index("/loop /good"),
		"/1": index("/2"), "/2": index("/3"), "/3": index("/4"),
		"/gzip": "\x1f\x8b", "/page": `<!DOCTYPE html><html><a href="@/ok">`, "/blank": "", "/cut": "<urlset/>",
		"/torn": "<urlset><loc>@/ok</loc><", "/relative": "<urlset><loc>/ok</loc></urlset>",
	}
	const unread = " not all its pages were checked: "
	for _, c := range []struct {
		paths, want string
		code        int
	}{
		{"/good /bad", "200 /ok\n200 /good\n200 /ok\n404 /dead\n200 /bad\n", 1},
		{"/text /empty", "200 /ok\n200 /text\n200 /empty\n", 0},
		{"/loop", "200 /loop\n200 /ok\n200 /good\n200 /loop\n", 0},
		{"/relative", "200 /relative\n1 checked, 0 broken, 1 skipped", 0},
		{"/dead /good", "404 /dead\n200 /ok\n200 /good\n", 1},
		{"/1", "error /4" + unread + "sitemap indexes nest more than 3 deep", 1},
		{"/gzip", "error /gzip" + unread + "the input is a gzip file", 1},
		{"/page", "error /page" + unread + "it is a web page", 1},
		{"/blank", "error /blank" + unread + "no link found", 1},
		{"/cut", "error /cut" + unread + "unexpected EOF", 1},
		{"/torn", "200 /ok\nerror /torn" + unread + "XML syntax error", 1},
	} {
		site := serveFiles(t, files)
		code, stdout, stderr := check(t.Context(), strings.ReplaceAll(index(c.paths), "@", site), "-global", "1")
		if got := strings.NewReplacer(site, "", "\t", " ").Replace(stdout + stderr); code != c.code || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: exit %d\n%s", c.paths, code, got)
		}
	}
}

func TestCtrlCDuringASitemap(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	site := testkit.HTTP1.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}).URL
	code, stdout, stderr := check(ctx, strings.ReplaceAll(sitemapOf("sitemapindex", "/1 /2"), "@", site))
	if code != 1 || stdout != "" || !strings.Contains(stderr, "interrupted") {
		t.Errorf("exit %d\n%s%s", code, stdout, stderr)
	}
}

func TestRelativeLinks(t *testing.T) {
	const links = `<a href="#top"></a><a href="mailto:me"></a><a href=dead></a><img srcset="../ok 1x,ok?ä 2x">`
	for _, c := range []struct {
		format, file, want string
		code               int
	}{
		{"html", links + `<base target=x><base href="@/d/"><base href="@/e/">`, "404 /d/dead\n200 /ok\n200 /d/ok?%C3%A4\n3 checked, 1 broken\n", 1},
		{"html", links + `<a href="@/ok">`, "200 /ok\n1 checked, 0 broken, 3 skipped as relative\n", 0},
		{"html", `<base href="/d/">` + links, "0 checked, 0 broken, 3 skipped as relative\nlinkcheck: no link found", 2},
		{"md", "[a](@/ok) [b](b.md) [c](#c)\n[d]: ../d\n```\nf[0](x)\n```", "200 /ok\n1 checked, 0 broken, 2 skipped as relative\n", 0},
	} {
		site := serveFiles(t, map[string]string{"/ok": "", "/d/ok": ""})
		code, stdout, stderr := check(t.Context(), strings.ReplaceAll(c.file, "@", site), "-format", c.format)
		if got := strings.NewReplacer(site, "", "\t", " ").Replace(stdout + stderr); code != c.code || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: exit %d\n%s", c.file, code, got)
		}
	}
}

func TestMalformedOPMLNamesTheFlagThatReadsIt(t *testing.T) {
	for _, title := range []string{`a < b`, `The "best" one`, `5" disk`, `see <a href="#">this`} {
		site := serveFiles(t, map[string]string{"/my feed": "", "/2": ""})
		file := `<opml><outline text="` + title + `" xmlUrl="` + site + `/my feed?a&amp;b"/><outline xmlUrl="` + site + `/2"/></opml>`
		if code, _, stderr := check(t.Context(), file); code != 2 || !strings.Contains(stderr, "-format md") {
			t.Errorf("%s: exit %d\n%s", title, code, stderr)
		}
		if code, stdout, _ := check(t.Context(), file, "-format", "md"); code != 0 || stdout != "200\t"+site+"/my feed?a&b\n200\t"+site+"/2\n" {
			t.Errorf("%s: exit %d\n%s", title, code, stdout)
		}
	}
}
