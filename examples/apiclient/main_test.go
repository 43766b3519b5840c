package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

func writeFile(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "requests.jsonl")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestDemoKeepsToTheQuotaOfTokens(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	err := demo(t.Context(), &out)
	want := regexp.MustCompile(`(?s)\d+ of 80 done, about [1-9]\S*s left.*80 of 80 done.*served 80 requests .* rejected 0\.`)
	if err != nil || !want.MatchString(out.String()) {
		t.Errorf("got %v and:\n%s", err, &out)
	}
}

func TestKeepsToTheQuotaOfRequests(t *testing.T) {
	t.Parallel()
	api := newQuotaAPI(20, 1e6)
	server := httptest.NewServer(api)
	err := run(t.Context(), server.URL, "", writeFile(t, strings.Repeat("{}\n", 50)), io.Discard, io.Discard)
	server.Close()
	if err != nil || api.served != 50 || api.rejected != 0 {
		t.Errorf("served %d and rejected %d (%v), want 50 and 0", api.served, api.rejected, err)
	}
}

func TestEachLineGetsItsAnswerOrError(t *testing.T) {
	t.Parallel()
	var failed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.Header.Get("Authorization") != "Bearer secret" || string(body) == `{"n":4}`:
			w.WriteHeader(http.StatusBadRequest)
		case string(body) == `{"n":3}` && !failed.Swap(true):
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprintf(w, "%s", body)
	}))
	defer server.Close()
	var out strings.Builder
	err := run(t.Context(), server.URL, "secret", writeFile(t, "\uFEFF{\"n\":1}\r\n\r\n{\"n\":3}\r\n{\"n\":4}"), &out, io.Discard)
	want := []string{
		`{"line":1,"answer":{"n":1}}` + "\n",
		`{"line":3,"answer":{"n":3}}` + "\n",
		`{"line":4,"error":"want a JSON answer, got 400 Bad Request: {\"n\":4}"}` + "\n",
	}
	if got := slices.Sorted(strings.Lines(out.String())); !slices.Equal(got, want) || fmt.Sprint(err) != "1 of 3 requests failed" {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestInterruptStillReportsEveryLine(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { stop() }))
	defer server.Close()
	var out strings.Builder
	err := run(ctx, server.URL, "", writeFile(t, strings.Repeat("{}\n", 5000)), &out, io.Discard)
	if got := strings.Count(out.String(), `"error"`); got != 5000 || err == nil {
		t.Errorf("got %d errors and %v, want 5000", got, err)
	}
}

func TestBadInput(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") }))
	defer server.Close()
	for _, c := range []struct{ api, file, want string }{
		{"/v1/chat", writeFile(t, "{}"), "not an http"},
		{server.URL, writeFile(t, "{}\nA question"), ":2: want a JSON object"},
		{server.URL, writeFile(t, `{"max_tokens": -1}`), "max_tokens"},
		{server.URL, filepath.Join(t.TempDir(), "missing"), "missing"},
	} {
		if err := run(t.Context(), c.api, "", c.file, io.Discard, io.Discard); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestEachNameForTheLongestAnswerIsCounted(t *testing.T) {
	for _, line := range []string{
		`{"max_tokens": 900}`,
		`{"max_completion_tokens": 900}`,
		`{"max_output_tokens": 900}`,
		`{"max_tokens": null, "max_completion_tokens": 900, "max_output_tokens": 800}`,
	} {
		jobs, err := load(writeFile(t, line))
		if err != nil {
			t.Fatal(err)
		}
		if got, want := jobs[0].tokens, len(line)/4+900; got != want {
			t.Errorf("%s costs %d tokens, want %d", line, got, want)
		}
	}
}

// A slowAPI is silent for this long before each byte of its answer.
type slowAPI time.Duration

func (d slowAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	wait := func() error {
		select {
		case <-time.After(time.Duration(d)):
		case <-r.Context().Done():
		}
		return r.Context().Err()
	}
	err := wait()
	if err != nil {
		return nil, err
	}
	body, w := io.Pipe()
	go func() {
		for i := 0; i < 5 && wait() == nil; i++ {
			fmt.Fprint(w, "1")
		}
		w.CloseWithError(r.Context().Err())
	}()
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: body}, nil
}

func TestOnlyAStalledAnswerIsCut(t *testing.T) {
	for silence, want := range map[time.Duration]string{9 * time.Minute: "11111", 11 * time.Minute: "stalled"} {
		synctest.Test(t, func(t *testing.T) {
			limiter, client := newClient()
			client.Transport.(*transport.Transport).Base = slowAPI(silence)
			ask := func(ctx context.Context, api string) ([]byte, error) { return post(ctx, client, api, "", "{}") }
			for _, r := range hostmap.Map(t.Context(), limiter, slices.Repeat([]string{"http://api.test"}, 4), hostmap.Key, ask) {
				if !strings.Contains(fmt.Sprint(string(r.Value), r.Err), want) {
					t.Errorf("with silences of %v: got %q and %v, want %q", silence, r.Value, r.Err, want)
				}
			}
		})
	}
}

func TestErrorsHoldNoKeyFromTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	for api, want := range map[string]string{server.URL + "/?key=hunter2": "EOF", "htp://me:hunter2@a.example": "not an http"} {
		var out strings.Builder
		err := run(t.Context(), api, "", writeFile(t, "{}"), &out, io.Discard)
		got := fmt.Sprint(&out, err)
		if strings.Contains(got, "hunter2") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q and no key", got, want)
		}
	}
}
