package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestMain(m *testing.M) {
	if os.Getenv("LINKCHECK_AS_MAIN") != "" {
		main()
	}
	testkit.Main(m)
}

func check(ctx context.Context, input string, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	code = run(ctx, args, strings.NewReader(input), &out, &errOut)
	return code, out.String(), errOut.String()
}

func TestRowsAndExitCodes(t *testing.T) {
	site := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() != userAgent {
			t.Errorf("User-Agent %q", r.UserAgent())
		}
		switch _, password, _ := r.BasicAuth(); r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/", http.StatusFound)
		case "/stalls":
			<-r.Context().Done()
		case "/endless":
			for chunk := make([]byte, 1<<16); r.Context().Err() == nil; {
				_, _ = w.Write(chunk)
			}
		case "/private":
			if password != "secret" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		case "/bad":
			w.WriteHeader(http.StatusBadRequest)
		case "/astray":
			w.Header().Set("Location", "http://me:sec/ret@b.example/")
			w.WriteHeader(http.StatusFound)
		case "/unfinished":
			w.Header().Set("Content-Length", "9")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}).Listener.Addr().String()

	for _, c := range []struct {
		timeout, input, want string
		code                 int
	}{
		{"0", "", "", 2},
		{"0", "http://S/moved\nhttp://S/endless\nhttp://S/?a b", "200\thttp://S/moved\n200\thttp://S/endless\n200\thttp://S/?a b\n", 0},
		{"0", "http://me:secret@S/private", "200\thttp://me:xxxxx@S/private\n", 0},
		{"0", "http://S/unfinished", "200\thttp://S/unfinished\n", 0},
		{"0", "http://S/bad\nhttp://S/", "400\thttp://S/bad\n200\thttp://S/\n", 1},
		{"0", "http://S/astray", "error\thttp://S/astray\tfailed to parse Location header\n", 1},
		{"10ms", "http://S/stalls", "error\thttp://S/stalls\ttransport: no complete response within the Timeout of 10ms\n", 1},
		{"0", "a\u202e title\nhttp://S/", "error\ta\\u202e title\tline 1 is not a URL to check: want http://host, https://host or a host name; for a table or a document, use -format\n200\thttp://S/\n", 1},
		{"0", "a\tb\x1b[2J\xff", "error\ta\\tb\\x1b[2J\\xff\tline 1 is not a URL to check: it is not UTF-8 text; save the file as UTF-8\n", 1},
		{"0", "http://S/\n" + strings.Repeat("x", 64<<10+1), "200\thttp://S/\n", 2},
	} {
		at := strings.NewReplacer("S/", site+"/")
		code, stdout, stderr := check(t.Context(), at.Replace(c.input), "-timeout", c.timeout)
		if code != c.code || stdout != at.Replace(c.want) || !strings.HasPrefix(stderr, fmt.Sprint(strings.Count(c.want, "\n"), " checked")) {
			t.Errorf("%.60q: exit %d\n%s%s", c.input, code, stdout, stderr)
		}
	}
}

func TestUsageErrorsNameTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"-no\x1bpe": `-no\x1bpe`, "-format pdf": "want list, csv", "-global 0": "at least 1", "-interval -1s": "negative", "a b": "one FILE", "missing.txt": "missing.txt", ".": "line 1",
	} {
		if code, stdout, stderr := check(t.Context(), "", strings.Fields(args)...); code != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d\n%s%s", args, code, stdout, stderr)
		}
	}
}

func TestFormatComesFromTheFlagOrTheExtension(t *testing.T) {
	site := testkit.HTTP1.Serve(t, func(http.ResponseWriter, *http.Request) {}).URL
	table, file := "url,title\n"+site+"/a,Home\n", filepath.Join(t.TempDir(), "LINKS.CSV")
	if err := os.WriteFile(file, []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{file}, {"-format", "csv"}} {
		if code, stdout, _ := check(t.Context(), table, args...); code != 0 || stdout != "200\t"+site+"/a\n" {
			t.Errorf("%q: exit %d\n%s", args, code, stdout)
		}
	}
	if _, stdout, _ := check(t.Context(), "", "-format", "list", file); !strings.HasSuffix(stdout, "/a,Home\n") {
		t.Errorf("the flag did not win:\n%s", stdout)
	}
}

func TestNoLinkIsAnError(t *testing.T) {
	for _, name := range []string{"list", "csv", "md", "html", "xml"} {
		if code, stdout, stderr := check(t.Context(), "# nothing\n", "-format", name); code != 2 || stdout != "" || !strings.Contains(stderr, "no link found") {
			t.Errorf("%s: exit %d\n%s%s", name, code, stdout, stderr)
		}
	}
}

func TestObeysRetryAfter(t *testing.T) {
	var first atomic.Pointer[time.Time]
	site := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if now := time.Now(); first.CompareAndSwap(nil, &now) || now.Sub(*first.Load()) < time.Second {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}).URL
	if _, stdout, _ := check(t.Context(), site+"\n"+site+"/2", "-per-host", "1"); stdout != "200\t"+site+"\n200\t"+site+"/2\n" {
		t.Error(stdout)
	}
}

func TestLargeBodyIsNotDownloaded(t *testing.T) {
	const size = 64 << 20 // more than the sockets can buffer
	sent := make(chan error, 1)
	site := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(size))
		_, err := w.Write(make([]byte, size))
		sent <- err
	}).URL
	if code, _, _ := check(t.Context(), site); code != 0 || <-sent == nil {
		t.Errorf("exit %d, or the whole body was sent", code)
	}
}

func TestIntervalPaces(t *testing.T) {
	site, start := testkit.HTTP1.Serve(t, func(http.ResponseWriter, *http.Request) {}).URL, time.Now()
	if code, _, _ := check(t.Context(), site+"/1\n"+site+"/2\n"+site+"/3", "-interval", "100ms"); code != 0 || time.Since(start) < 200*time.Millisecond {
		t.Errorf("exit %d after %v", code, time.Since(start))
	}
}

func TestRedirectsToAPausedHostHoldUpNoOther(t *testing.T) {
	paused := testkit.HTTP1.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "300")
		w.WriteHeader(http.StatusTooManyRequests)
	}).URL
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var redirects atomic.Int64
	input := paused + "\n"
	for range 3 {
		input += testkit.HTTP1.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if http.Redirect(w, r, paused, http.StatusFound); redirects.Add(1) == 3 {
				cancel()
			}
		}).URL + "\n"
	}
	if check(ctx, input, "-global", "1"); redirects.Load() != 3 {
		t.Errorf("%d of 3 hosts were reached", redirects.Load())
	}
}

func TestWriteErrorEndsTheRun(t *testing.T) {
	_, closed := io.Pipe()
	_ = closed.Close()
	var stderr strings.Builder
	if code := run(t.Context(), nil, strings.NewReader("a\nb"), closed, &stderr); code != 2 || !strings.Contains(stderr.String(), "closed pipe") {
		t.Errorf("exit %d: %s", code, stderr.String())
	}
}

// viaProxy prepares a real process, since net/http reads HTTP_PROXY only once.
func viaProxy(t *testing.T, proxy http.HandlerFunc, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	address := testkit.HTTP1.Serve(t, proxy).URL
	cmd.Env = append(os.Environ(), "LINKCHECK_AS_MAIN=1", "HTTP_PROXY="+address, "HTTPS_PROXY="+address, "NO_PROXY=", "no_proxy=")
	return cmd
}

func TestBareHostGoesThroughTheHTTPSProxy(t *testing.T) {
	var asked atomic.Value
	cmd := viaProxy(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Method + " " + r.Host)
		w.WriteHeader(http.StatusForbidden)
	}, "-")
	cmd.Stdin = strings.NewReader("a.example")
	if out, _ := cmd.Output(); asked.Load() != "CONNECT a.example:443" || !strings.HasPrefix(string(out), "error\thttps://a.example\t") {
		t.Errorf("%v\n%s", asked.Load(), out)
	}
}

func TestOtherFormatGetsOneMessageAndNoRows(t *testing.T) {
	if code, stdout, stderr := check(t.Context(), "{\n\"a\": 1\n}"); code != 2 || stdout != "" || strings.Count(stderr, "linkcheck:") != 1 || !strings.Contains(stderr, "JSON") {
		t.Errorf("exit %d\n%s%s", code, stdout, stderr)
	}
}

func TestCapsHoldThroughAProxy(t *testing.T) {
	var input, want, got strings.Builder
	for i := range 200 {
		url := fmt.Sprintf("http://h%d.example/%d\n", i/20, i)
		input.WriteString(url)
		want.WriteString("200\t" + url)
	}
	file := filepath.Join(t.TempDir(), "links.txt")
	if err := os.WriteFile(file, []byte(input.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	var peaks testkit.Peaks
	gate := make(testkit.Gate)
	cmd := viaProxy(t, func(_ http.ResponseWriter, r *http.Request) {
		defer peaks.Enter(r.Host)()
		gate.Wait(r)
	}, "-global", "7", "-per-host", "3", file)
	cmd.Stdout = &got
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Await(t, "seven are open", func() bool { now, _ := peaks.Count(); return now >= 7 })
	gate.Open()
	if err := cmd.Wait(); err != nil || got.String() != want.String() {
		t.Errorf("%v\n%s", err, got.String())
	}
	peaks.Want(t, 7, 3)
}

func TestCtrlCPrintsWhatHasFinished(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt")
	}
	stalled := make(chan bool, 2)
	cmd := viaProxy(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stalls" {
			stalled <- true
			<-r.Context().Done()
		}
	}, "-per-host", "1")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, _ := cmd.StdinPipe() // stays open
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stdout := bufio.NewReader(pipe)
	fmt.Fprint(stdin, "http://a.example/1\r")
	if row, _ := stdout.ReadString('\n'); row != "200\thttp://a.example/1\n" {
		t.Errorf("first row %q", row)
	}
	fmt.Fprint(stdin, "http://a.example/stalls\nhttp://a.example/2\nhttp://b.example/1\nhttp://b.example/stalls\n")
	<-stalled
	<-stalled
	_ = cmd.Process.Signal(os.Interrupt)
	rest, _ := io.ReadAll(stdout)
	_ = cmd.Wait()
	if string(rest) != "200\thttp://b.example/1\n" || cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "the rest was not checked") {
		t.Errorf("%v\n%s%s", cmd.ProcessState, rest, stderr.String())
	}
}
