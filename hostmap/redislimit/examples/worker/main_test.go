package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
)

// The demo runs its own executable, which under test is this one.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], "redis://") {
		main()
		return
	}
	m.Run()
}

func TestThreeProcessesKeepToOneCap(t *testing.T) {
	var out strings.Builder
	err := demo(t.Context(), &out)
	want := fmt.Sprintf("served %d requests, at most %d at once", demoWorkers*demoURLs, perHost)
	if err != nil || !strings.Contains(out.String(), want) {
		t.Errorf("want %q, got %v and:\n%s", want, err, &out)
	}
}

func writeFile(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "urls.txt")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestReportsEachURLOfAWindowsFile(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/cut" {
			w.Header().Set("Content-Length", "99")
		}
		fmt.Fprint(w, "hello")
	}))
	defer server.Close()
	var out strings.Builder
	err := run(t.Context(), "redis://"+miniredis.RunT(t).Addr(), writeFile(t, "\uFEFF"+server.URL+"/a\r\n\r\n"+server.URL+"/cut\r\n"), &out)
	want := server.URL + "/a 200 OK, 5 bytes\n" + server.URL + "/cut unexpected EOF\n"
	if out.String() != want || !strings.HasPrefix(fmt.Sprint(err), "1 of 2 URLs") {
		t.Errorf("got %q and %v, want %q", &out, err, want)
	}
}

func TestBadInput(t *testing.T) {
	store := miniredis.RunT(t)
	store.RequireAuth("secret")
	for _, c := range []struct{ server, file, want string }{
		{store.Addr(), writeFile(t, ""), "want a server such as redis://"},
		{"redis://" + store.Addr(), writeFile(t, ""), "cannot use Redis at " + store.Addr()},
		{"redis://" + store.Addr(), writeFile(t, "\nurl,title"), ":2: want an http or https URL"},
		{"redis://" + store.Addr(), filepath.Join(t.TempDir(), "missing"), "cannot read the file of URLs"},
	} {
		if err := run(t.Context(), c.server, c.file, io.Discard); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestNoErrorHoldsThePassword(t *testing.T) {
	store := miniredis.RunT(t)
	store.RequireAuth("an/other#@")
	good, file := "redis://:hunter2@"+store.Addr(), writeFile(t, "")
	for _, c := range []struct{ server, file, want string }{
		{good + "x", file, "malformed"},
		{good + "\r", file, "malformed"},
		{" " + good, file, "malformed"},
		{"-redis=" + good, file, "malformed"},
		{"redis://:hunter2%@" + store.Addr(), file, "malformed"},
		{"redis://:hunter2/x@" + store.Addr(), file, "malformed"},
		{"redis://:/hunter2@" + store.Addr(), file, "malformed"},
		{"redis://:?hunter2@" + store.Addr(), file, "malformed"},
		{"hunter2:x@" + store.Addr(), file, "malformed"},
		{"redis://" + store.Addr() + "/hunter2", file, "database number"},
		{good + "?db=hunter2", file, "option"},
		{file, good, "want a server"},
		{good, good, "cannot read the file"},
		{good, writeFile(t, "REDIS_URL="+good), ":1: want an http"},
		{good, file, "cannot use Redis"},
	} {
		got := fmt.Sprint(run(t.Context(), c.server, c.file, io.Discard))
		if strings.Contains(got, "hunter2") || !strings.Contains(got, c.want) {
			t.Errorf("%q: got %q, want %q and no password", c.server, got, c.want)
		}
	}
	err := run(t.Context(), "redis://:an%2Fother%23%40@"+store.Addr(), file, io.Discard)
	if err != nil {
		t.Errorf("an encoded password: %v", err)
	}
}

func TestAPasswordIsNotTakenForTheAddress(t *testing.T) {
	for server, want := range map[string]string{
		"redis://:12345#x@db":        "",
		"redis://:a@hunter2#x@db":    "",
		"redis://:hunter2:db:6379":   "",
		"unix://:/hunter2@/tmp/db":   "",
		"redis:hunter2@db":           "",
		"rediss://me:a@b:c@db/1":     "db:6379",
		"redis://:a@[::1]:7":         "[::1]:7",
		"unix://:a@/tmp/db%401?db=2": "/tmp/db@1",
	} {
		got := ""
		options, err := parseServer(server)
		if err == nil {
			got = options.Addr
		}
		if got != want {
			t.Errorf("%s: got the address %q (%v), want %q", server, got, err, want)
		}
	}
}

func TestRowsHoldNoPassword(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	var out strings.Builder
	err := run(t.Context(), "redis://"+miniredis.RunT(t).Addr(), writeFile(t, "http://me:hunter2@"+server.Listener.Addr().String()), &out)
	if err == nil || strings.Contains(out.String(), "hunter2") || !strings.Contains(out.String(), "EOF") {
		t.Errorf("got %q and %v", &out, err)
	}
}
