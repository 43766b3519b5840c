package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// demo sends four events to each of three local endpoints. It shuts the sender down
// while one of them is failing, and runs it again once that one has recovered.
func demo(ctx context.Context, out io.Writer) error {
	firstRun, shutDown := context.WithCancel(ctx)
	defer shutDown()
	var mu sync.Mutex
	tries, received := map[string]int{}, map[string][]string{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		id := r.Header.Get("Webhook-Id")
		tries[id]++
		if id == "down-2" && tries[id] == 4 {
			shutDown()
		}
		if id == "flaky-2" && tries[id] <= 2 || id == "down-2" && tries[id] <= 4 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		received[r.URL.Path] = append(received[r.URL.Path], id)
	}))
	defer server.Close()

	dir, err := os.MkdirTemp("", "webhooks")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	outbox, endpoints := filepath.Join(dir, "outbox.jsonl"), []string{"down", "flaky", "healthy"}
	var lines strings.Builder
	for _, name := range endpoints {
		for n := 1; n <= 4; n++ {
			fmt.Fprintf(&lines, `{"id": "%s-%d", "url": "%s/%[1]s", "body": {"n": %[2]d}}`+"\n", name, n, server.URL)
		}
	}
	err = os.WriteFile(outbox, []byte(lines.String()), 0o600)
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "The first run is shut down while an endpoint is failing:")
	err = run(firstRun, outbox, 200*time.Millisecond, out)
	if !errors.Is(err, errLeft) {
		return err
	}
	saved, err := os.ReadFile(outbox + ".delivered")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nIt recorded:\n%s\nThe second run sends the rest:\n", saved)
	err = run(ctx, outbox, 200*time.Millisecond, out)
	if err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	fmt.Fprintln(out)
	for _, name := range endpoints {
		fmt.Fprintf(out, "/%s received %v\n", name, received["/"+name])
	}
	return nil
}
