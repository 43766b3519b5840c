package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A fakeWeb answers in memory, and notes when each URL was requested.
type fakeWeb struct {
	serve http.HandlerFunc
	began time.Time
	mu    sync.Mutex
	asked []string
}

func (f *fakeWeb) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	defer func() {
		if recover() != nil { // the handler hung up
			err = io.EOF
		}
	}()
	f.mu.Lock()
	f.asked = append(f.asked, fmt.Sprint(time.Since(f.began), " ", req.URL.Host, req.URL.Path))
	f.mu.Unlock()
	w := httptest.NewRecorder()
	f.serve(w, req)
	resp = w.Result()
	resp.Request = req
	return resp, nil
}

func crawlFake(ctx context.Context, maxPages int, serve http.HandlerFunc, seeds ...string) (asked []string, out string, err error) {
	f := &fakeWeb{serve: serve, began: time.Now()}
	var rows, log strings.Builder
	c := &crawler{maxPages: maxPages, retryIn: time.Second, base: f, log: slog.New(slog.NewTextHandler(&log, nil))}
	err = c.crawl(ctx, seeds, &rows)
	synctest.Wait()
	return f.asked, rows.String() + log.String(), err
}

// crawlSites crawls pages that are given by URL, where "-> URL" is a redirect, "= 503" a status
// and "= 0" a server that hangs up. It returns the URLs that were requested, and the rows and warnings.
func crawlSites(t *testing.T, maxPages int, pages map[string]string, seeds ...string) (asked []string, out string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var err error
		_, out, err = crawlFake(t.Context(), maxPages, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			asked = append(asked, r.URL.String())
			page, ok := pages[r.URL.String()]
			switch {
			case !ok:
				http.NotFound(w, r)
			case strings.HasPrefix(page, "-> "):
				w.Header().Set("Location", page[3:])
				w.WriteHeader(http.StatusFound)
			case strings.HasPrefix(page, "= "):
				status, _ := strconv.Atoi(page[2:])
				w.WriteHeader(status)
				fmt.Fprint(w, disallowAll)
			default:
				w.Header().Set("Content-Type", "text/html")
				fmt.Fprint(w, page)
			}
		}, seeds...)
		if err != nil {
			t.Fatal(err)
		}
	})
	return asked, out
}

func TestDemo(t *testing.T) { synctest.Test(t, testDemo) }

func testDemo(t *testing.T) {
	var out strings.Builder
	w := &web{arrivals: map[string][]time.Time{}}
	c := &crawler{maxPages: 100, base: &fakeWeb{serve: w.ServeHTTP}, log: slog.New(slog.DiscardHandler)}
	if err := c.crawlWeb(t.Context(), w, &out); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		" 200 OK\n":                              13,
		"http://shop.example/flaky 200 OK":       1,
		"http://dead.shop.example/19 ":           1,
		"/admin/delete disallowed by robots.txt": 1,
		"shortest gap was 300ms":                 1,
		"at most 2 requests open":                1,
		"seed's domain, and got 0 requests":      1,
	} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q is there %d times, want %d:\n%s", text, got, want, &out)
		}
	}
	_, last, _ := strings.Cut(out.String(), "was tried ")
	var tries int
	if _, err := fmt.Sscan(last, &tries); err != nil || tries >= 20 {
		t.Errorf("the dead host was tried %d times (%v), want fewer than it has pages", tries, err)
	}
}

func TestCrawlDelayHoldsFromTheFirstPageThoughRobotsFailedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failed := false
		asked, _, err := crawlFake(t.Context(), 9, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case !failed:
				failed = true
				w.WriteHeader(http.StatusBadGateway)
			case r.URL.Path == "/robots.txt":
				http.Redirect(w, r, "/rules", http.StatusFound)
			case r.URL.Path == "/rules":
				fmt.Fprint(w, "User-agent: *\nCrawl-delay: 10")
			case r.URL.Path == "/old":
				http.Redirect(w, r, "/new", http.StatusFound)
			default:
				fmt.Fprint(w, `<a href="/old">`)
			}
		}, "http://a.example")
		want := []string{
			"0s a.example/robots.txt", "1s a.example/robots.txt", "1s a.example/rules",
			"11s a.example/", "21s a.example/old", "31s a.example/new",
		}
		if err != nil || !slices.Equal(asked, want) {
			t.Errorf("got %q and %v, want %q", asked, err, want)
		}
	})
}

func endless(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/robots.txt" {
		fmt.Fprint(w, "User-agent: *\nCrawl-delay: 10")
		return
	}
	fmt.Fprint(w, `<a href="//other.example"><a href="mailto:x@a.example"><a href="x/"><a href="y/">`)
}

func TestStopsAtTheBoundAndStaysOnTheDomain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked, out, err := crawlFake(t.Context(), 7, endless, "http://a.example")
		if err != nil || len(asked) != 8 || strings.Count(out, "200 OK") != 7 || strings.Contains(fmt.Sprint(asked), "other") {
			t.Errorf("want robots.txt and 7 pages of a.example, got %q and %v", asked, err)
		}
	})
}

func TestInterruptReportsThePagesThatAreLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
		defer cancel()
		asked, out, err := crawlFake(ctx, 99, endless, "http://a.example")
		if !errors.Is(err, context.DeadlineExceeded) || len(asked) != 3 || strings.Count(out, "200 OK") != 2 || strings.Count(out, "not admitted") != 3 {
			t.Errorf("want 2 pages fetched and 3 left, got %q, %v and:\n%s", asked, err, out)
		}
	})
}

func TestDomain(t *testing.T) {
	for key, want := range map[string]string{
		"blog.shop.example:8080": "shop.example", "www.example.co.uk": "example.co.uk",
		"192.0.2.1:81": "192.0.2.1", "[2001:db8::1]": "2001:db8::1", "localhost:81": "localhost",
	} {
		if got := domain(key); got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestBadArguments(t *testing.T) {
	for _, c := range []struct {
		pages      int
		seed, want string
	}{{1, "a.example", "not an http"}, {1, "ftp://a.example", "not an http"}, {0, "http://a.example", "-pages"}} {
		synctest.Test(t, func(t *testing.T) {
			asked, _, err := crawlFake(t.Context(), c.pages, endless, c.seed)
			if !strings.Contains(fmt.Sprint(err), c.want) || asked != nil {
				t.Errorf("%+v: got %v after %q", c, err, asked)
			}
		})
	}
}

func TestDemoOnItsServer(t *testing.T) {
	var out strings.Builder
	err := (&crawler{maxPages: 1, log: slog.New(slog.DiscardHandler)}).demo(t.Context(), nil, &out)
	if err != nil || !strings.HasPrefix(out.String(), "http://shop.example/ 200 OK\n") {
		t.Errorf("got %v and:\n%s", err, &out)
	}
}

func TestEveryRequestHasTheUserAgent(t *testing.T) {
	agents := make(chan string, 9)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		agents <- r.UserAgent()
		if r.URL.Path == "/robots.txt" {
			http.Redirect(w, r, "/rules", http.StatusFound)
		}
	}))
	defer server.Close()
	err := (&crawler{maxPages: 1, log: slog.Default()}).crawl(t.Context(), []string{server.URL}, io.Discard)
	if err != nil || len(agents) != 3 {
		t.Fatalf("got %v after %d requests, want 3", err, len(agents))
	}
	for range 3 {
		if got := <-agents; got != "hostlimit-crawler" {
			t.Errorf("got the User-Agent %q", got)
		}
	}
}

func TestLinksThatAreFollowed(t *testing.T) {
	const seed = "http://a.example:81/dir/"
	for page, want := range map[string]string{
		`<a href=x><base target=y><base href="/new/"><base href="/not/">`: "http://a.example:81/new/x",
		`<base href="//b.a.example/"><a href=x>`:                          "http://b.a.example/x",
		`<base href="//other.example/"><a href=x>`:                        "",
		`<base href="http://["><a href=x>`:                                seed + "x",
		`<base href="javascript:;"><a href=x>`:                            seed + "x",
		`<a href='x?q=ä "b"'>`:                                            seed + "x?q=%C3%A4%20%22b%22",
		`<a href="//a.example:6379/">`:                                    "",
		`<a href="//b.a.example:81/">`:                                    "http://b.a.example:81/",
		`<a href="https://a.example:443/">`:                               "https://a.example:443/",
		`<a href="/admin/delete">`:                                        "",
		`<a href="%2e%2E/admin/delete">`:                                  "",
		`<base href="%2e%2E/"><a href="admin/delete">`:                    "",
		"-> x":                 seed + "x",
		"-> /admin/delete":     "",
		"-> //a.example:6379/": "",
	} {
		asked, out := crawlSites(t, 9, map[string]string{
			seed: page, "http://a.example:81/robots.txt": "User-agent: *\nDisallow: /admin",
		}, seed)
		others := slices.DeleteFunc(asked, func(link string) bool { return link == seed || strings.HasSuffix(link, "/robots.txt") })
		if strings.Join(others, " ") != want || strings.Contains(out, "6379") {
			t.Errorf("%s: got %q, want %q:\n%s", page, others, want, out)
		}
	}
}

func TestSaysWhatCutTheCrawlShort(t *testing.T) {
	long := strings.Repeat("x", maxURL)
	for _, c := range []struct {
		pages      int
		page, want string
	}{
		{2, `<a href=a><a href=b>`, "raise -pages"},
		{2, `<a href=a><a href=a><a href=//other.example>`, ""},
		{9, `<a href=a>` + strings.Repeat(" ", maxPage-10), ""},
		{9, `<a href=a>` + strings.Repeat(" ", maxPage-19) + `<a href=bc>`, "page is too large"},
		{9, `<a href=a><a href=` + long + `>`, "links that are too long"},
		{9, `<base href=` + long + `/><a href=b><a href=http://a.example/a>`, "base URL is too long"},
	} {
		asked, out := crawlSites(t, c.pages, map[string]string{"http://a.example/": c.page}, "http://a.example")
		if len(asked) != 3 || !strings.Contains(out, c.want) || strings.Count(out, "WARN") != min(len(c.want), 1) {
			t.Errorf("%.40s: want 2 pages and the warning %q, got:\n%.500s", c.page, c.want, out)
		}
	}
}

// A heapGauge notes the live heap as a row is printed, which is while that page's links are held.
type heapGauge struct{ peak uint64 }

func (g *heapGauge) Write(p []byte) (int, error) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	g.peak = max(g.peak, stats.HeapAlloc)
	return len(p), nil
}

func TestLinksTakeLittleMemoryUnderALongURL(t *testing.T) {
	var heap heapGauge
	c := &crawler{maxPages: 2, log: slog.New(slog.DiscardHandler), base: &fakeWeb{serve: func(w http.ResponseWriter, _ *http.Request) {
		for i := range 20000 {
			fmt.Fprintf(w, "<a href=%d>", i)
		}
	}}}
	err := c.crawl(t.Context(), []string{"http://a.example/" + strings.Repeat("x", 4000) + "/"}, &heap)
	if err != nil || heap.peak > 20<<20 {
		t.Errorf("got %v, and a heap of %d MiB", err, heap.peak>>20)
	}
}

func TestFollowsLinksThatABrowserMends(t *testing.T) {
	pages := map[string]string{"http://a.example/": "<a href='/100%.html'></a><a href='/long\n\tname%41'></a>"}
	asked, _ := crawlSites(t, 10, pages, "http://a.example/")
	for _, want := range []string{"http://a.example/100%25.html", "http://a.example/longname%41"} {
		if !slices.Contains(asked, want) {
			t.Errorf("%s is not among %q", want, asked)
		}
	}
}

func TestPrintsNoPassword(t *testing.T) {
	const seed = "http://me:hunter2@a.example/"
	pages := map[string]string{seed: "<a href=/down></a><a href=/" + strings.Repeat("x", maxURL) + "></a>", seed + "down": "= 0"}
	_, out := crawlSites(t, 10, pages, seed)
	_, err := newScope([]string{"htp://me:hunter2@a.example/"})
	out += fmt.Sprint(err)
	if strings.Contains(out, "hunter2") || !strings.Contains(out, "a.example/down") || !strings.Contains(out, "seed 1") {
		t.Errorf("got:\n%s", out)
	}
}
