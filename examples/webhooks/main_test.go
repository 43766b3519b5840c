package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestDemoKeepsEachEndpointsOrder(t *testing.T) {
	var out strings.Builder
	if err := demo(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(out.String(), "an earlier event") {
		t.Errorf("an event started ahead of a retry:\n%s", &out)
	}
	for _, name := range []string{"down", "flaky", "healthy"} {
		want := fmt.Sprintf("/%s received [%[1]s-1 %[1]s-2 %[1]s-3 %[1]s-4]", name)
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in:\n%s", want, &out)
		}
	}
}

func writeOutbox(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "outbox.jsonl")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func wantOutbox(t *testing.T, file, want string) {
	t.Helper()
	if got, err := os.ReadFile(file); err != nil || string(got) != want {
		t.Errorf("the outbox has %q (%v), want %q", got, err, want)
	}
}

// Event 2 of 4 meets trouble in the first run. The second run finds none.
func TestNothingIsLostOrReordered(t *testing.T) {
	for _, c := range []struct {
		name             string
		status           int
		header, value    string
		stopAt           int // the try of event 2 during which the sender is stopped
		tries, delivered int
	}{
		{name: "stopped during a post that succeeds", status: 200, stopAt: 1, tries: 1, delivered: 2},
		{name: "stopped during a retry", status: 500, stopAt: 2, tries: 2, delivered: 1},
		{name: "out of retries", status: 500, tries: 6, delivered: 1},
		{name: "a redirect", status: 302, header: "Location", value: "/moved", tries: 1, delivered: 1},
		{name: "a bad request", status: 400, tries: 1, delivered: 1},
		{name: "not found", status: 404, tries: 1, delivered: 1},
		{name: "a request timeout", status: 408, tries: 6, delivered: 1},
		{name: "a long pause", status: 429, header: "Retry-After", value: "3000", tries: 1, delivered: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var mu sync.Mutex
			var received []string
			tries, trouble := 0, true
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				body, _ := io.ReadAll(r.Body)
				status := http.StatusOK
				if trouble && string(body) == "2" {
					tries++
					if tries == c.stopAt {
						stop()
						w.Header().Set("X-RateLimit-Remaining", "0") // so that nothing starts before the queue closes
						w.Header().Set("X-RateLimit-Reset", "30")
					}
					if c.header != "" {
						w.Header().Set(c.header, c.value)
					}
					status = c.status
				}
				if status == http.StatusOK {
					received = append(received, string(body))
				}
				w.WriteHeader(status)
			}))
			defer server.Close()
			var lines []string
			for n := 1; n <= 4; n++ {
				lines = append(lines, fmt.Sprintf(`{"id": "e%d", "url": %q, "body": %[1]d, "note": "kept"}`, n, server.URL))
			}
			text := "\uFEFF" + strings.Join(lines, "\r\n\r\n")
			outbox := writeOutbox(t, text)

			if err := run(ctx, outbox, time.Millisecond, io.Discard); !strings.HasPrefix(fmt.Sprint(err), fmt.Sprint(4-c.delivered, " of 4 events are left")) {
				t.Errorf("the first run returned %v", err)
			}
			mu.Lock()
			trouble = false
			mu.Unlock()
			if err := run(t.Context(), outbox, time.Millisecond, io.Discard); err != nil {
				t.Errorf("the second run returned %v", err)
			}
			wantOutbox(t, outbox, text)
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(received, []string{"1", "2", "3", "4"}) || tries != c.tries {
				t.Errorf("received %q after %d tries, want 1 to 4 after %d", received, tries, c.tries)
			}
		})
	}
}

func TestABadOutboxIsLeftAlone(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("an event was sent") }))
	defer server.Close()
	for line, want := range map[string]string{
		`{"id": "2\n", "url": "` + server.URL + `", "body": 1}`: ":2: an id",
		`id,url,body`:                                ":2: want an event as JSON",
		`{"id": "2", "url": "/hook", "body": 1}`:     ":2: an event needs",
		`{"id": "2", "url": "` + server.URL + `"}`:   ":2: an event needs",
		`{"url": "` + server.URL + `", "body": "x"}`: ":2: an event needs",
	} {
		text := fmt.Sprintf(`{"id": "1", "url": %q, "body": 1}`+"\n%s\n", server.URL, line)
		outbox := writeOutbox(t, text)
		if err := run(t.Context(), outbox, time.Millisecond, io.Discard); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
		wantOutbox(t, outbox, text)
	}
}
