package main

import (
	"context"
	"encoding/json"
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

// demo sends a batch that needs over three times what a local API allows in a second.
func demo(ctx context.Context, out io.Writer) error {
	api := newQuotaAPI(40, 4000)
	server := httptest.NewServer(api)
	defer server.Close()
	dir, err := os.MkdirTemp("", "apiclient")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var lines strings.Builder
	for i := range 80 {
		fmt.Fprintf(&lines, `{"prompt": "Question %d", "max_tokens": %d}`+"\n", i, 50+i%4*80)
	}
	file := filepath.Join(dir, "requests.jsonl")
	err = os.WriteFile(file, []byte(lines.String()), 0o600)
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "The API allows %v requests and %v tokens a second.\n", api.requests.size, api.tokens.size)
	began := time.Now()
	err = run(ctx, server.URL, "", file, io.Discard, out)
	if err != nil {
		return err
	}
	api.mu.Lock()
	defer api.mu.Unlock()
	fmt.Fprintf(out, "In %.1fs it served %d requests of %v tokens, and rejected %d.\n",
		time.Since(began).Seconds(), api.served, api.spent, api.rejected)
	return nil
}

// A bucket begins full, and refills in a second.
type bucket struct{ size, left float64 }

func (b *bucket) earn(d time.Duration) { b.left = min(b.size, b.left+b.size*d.Seconds()) }

func (b *bucket) state(h http.Header, unit string) {
	h.Set("X-RateLimit-Limit-"+unit, fmt.Sprint(int(b.size)))
	h.Set("X-RateLimit-Remaining-"+unit, fmt.Sprint(int(b.left)))
	h.Set("X-RateLimit-Reset-"+unit, fmt.Sprintf("%.3fs", 1-b.left/b.size+0.001))
}

// A quotaAPI rejects a request that either of its buckets cannot pay for.
type quotaAPI struct {
	mu               sync.Mutex
	requests, tokens bucket
	last             time.Time
	served, rejected int
	spent            float64
}

func newQuotaAPI(requests, tokens float64) *quotaAPI {
	return &quotaAPI{requests: bucket{requests, requests}, tokens: bucket{tokens, tokens}, last: time.Now()}
}

func (a *quotaAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		MaxTokens int64 `json:"max_tokens"`
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	cost := float64(r.ContentLength/4 + body.MaxTokens)

	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.requests.earn(now.Sub(a.last))
	a.tokens.earn(now.Sub(a.last))
	a.last = now
	status := http.StatusOK
	if a.requests.left < 1 || a.tokens.left < cost {
		status = http.StatusTooManyRequests
		a.rejected++
	} else {
		a.requests.left--
		a.tokens.left -= cost
		a.served++
		a.spent += cost
	}
	a.requests.state(w.Header(), "Requests")
	a.tokens.state(w.Header(), "Tokens")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"tokens": %v}`, cost)
}
