package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

const demoWorkers, demoURLs = 3, 24

// demo runs this program three times at once, against one local web server.
func demo(ctx context.Context, out io.Writer) error {
	store, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer store.Close()
	var mu sync.Mutex
	var open, peak, served int
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		mu.Lock()
		open++
		peak = max(peak, open)
		mu.Unlock()
		time.Sleep(100 * time.Millisecond)
		mu.Lock()
		open--
		served++
		mu.Unlock()
	}))
	defer server.Close()

	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "worker")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "urls.txt")
	err = os.WriteFile(file, []byte(strings.Repeat(server.URL+"\n", demoURLs)), 0o600)
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "%d workers each allow %d requests to a host, which would make %d without Redis.\n", demoWorkers, perHost, demoWorkers*perHost)
	began, errs := time.Now(), make([]error, demoWorkers)
	var workers sync.WaitGroup
	for i := range demoWorkers {
		workers.Go(func() {
			worker := exec.CommandContext(ctx, self, "redis://"+store.Addr(), file)
			worker.Stderr = os.Stderr
			var lines []byte
			lines, errs[i] = worker.Output()
			mu.Lock()
			defer mu.Unlock()
			fmt.Fprintf(out, "Worker %d fetched %d URLs in %.1fs.\n", i+1, strings.Count(string(lines), "200 OK"), time.Since(began).Seconds())
		})
	}
	workers.Wait()
	mu.Lock()
	defer mu.Unlock()
	fmt.Fprintf(out, "The host served %d requests, at most %d at once.\n", served, peak)
	return errors.Join(errs...)
}
