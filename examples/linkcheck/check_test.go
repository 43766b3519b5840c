package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/examples/linkcheck/internal/linkfile"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestLiveLinksThatLookBroken(t *testing.T) {
	site := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		redirect := func(to string) {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
		}
		_, noCookie := r.Cookie("seen")
		switch {
		case !strings.Contains(r.Header.Get("Accept"), "text/html"):
			w.WriteHeader(http.StatusNotAcceptable)
		case r.RequestURI == "/cookie" && noCookie != nil:
			http.SetCookie(w, &http.Cookie{Name: "seen", Value: "1"})
			redirect("/cookie")
		case r.RequestURI == "/space":
			redirect("/a b?c d#5%")
		case r.RequestURI == "/percent":
			redirect("/100%/%41?5%")
		case r.RequestURI == "/cookie":
		case noCookie == nil, r.RequestURI != "/a%20b?c%20d" && r.RequestURI != "/100%25/%41?5%":
			w.WriteHeader(http.StatusNotFound)
		}
	}).URL
	input := strings.ReplaceAll("S/cookie\nS/space\nS/percent\n", "S", site)
	if code, stdout, _ := check(t.Context(), input, "-per-host", "1"); code != 0 || strings.Count(stdout, "200\t") != 3 {
		t.Error(stdout)
	}
}

func TestRepeatedPageIsRequestedOnce(t *testing.T) {
	var requests atomic.Int64
	site := testkit.HTTP1.Serve(t, func(http.ResponseWriter, *http.Request) { requests.Add(1) }).URL
	var input, want string
	for i := range 100 {
		input += fmt.Sprintf("%s/page#%d\n", site, i)
		want += fmt.Sprintf("200\t%s/page#%d\n", site, i)
	}
	if _, stdout, _ := check(t.Context(), input, "-interval", "1h"); stdout != want || requests.Load() != 1 {
		t.Errorf("%d requests\n%s", requests.Load(), stdout)
	}
}

func TestOnlyTheLatestPagesAreRemembered(t *testing.T) {
	var links []listing
	for _, page := range strings.Fields("popular 1 popular 2 popular 3 popular 4 popular 5 popular 5 1") {
		links = append(links, listing{Link: linkfile.Link{URL: &url.URL{Host: page}}})
	}
	var requested []string
	for l := range listings(slices.Values(links), 2) {
		if !l.known {
			requested = append(requested, l.URL.Host)
		}
	}
	if got := strings.Join(requested, " "); got != "popular 1 2 3 4 5 1" {
		t.Error(got)
	}
}

func TestHostThatAsksForTooLongAWaitIsCutOff(t *testing.T) {
	for _, wait := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), strings.Repeat("9", 30)} {
		var requests atomic.Int64
		shut := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Retry-After", wait)
			w.WriteHeader(http.StatusTooManyRequests)
		}).URL
		other := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, shut, http.StatusFound) }).URL
		var input string
		for i := range 50 {
			input += fmt.Sprintf("%s/%d\n", shut, i)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		_, stdout, stderr := check(ctx, input+other, "-global", "1", "-interval", "1h")
		cancel()
		if requests.Load() != 1 || strings.Count(stdout, "\tnot sent: 127.0.0.1") != 50 || !strings.HasPrefix(stderr, "51 checked, 51 broken") {
			t.Errorf("%d requests\n%s%s", requests.Load(), stdout, stderr)
		}
	}
}
