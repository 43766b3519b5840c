package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// The hosts' times to answer. The first is the slow one.
var delays = []time.Duration{150 * time.Millisecond, quick, quick, quick, quick, quick, quick}

const quick = 40 * time.Millisecond

// A farm is a set of servers that echo the URL and note each visit.
type farm struct {
	servers []*httptest.Server

	mu     sync.Mutex
	began  time.Time
	visits []visit
}

// A visit is the time that a server spent on one request.
type visit struct {
	host     int
	from, to time.Duration
}

func newFarm() *farm {
	f := new(farm)
	for host, delay := range delays {
		f.servers = append(f.servers, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			from := time.Now()
			time.Sleep(delay)
			f.mu.Lock()
			f.visits = append(f.visits, visit{host, from.Sub(f.began), time.Since(f.began)})
			f.mu.Unlock()
			fmt.Fprintf(w, "http://%s%s", r.Host, r.URL.Path)
		})))
	}
	return f
}

func (f *farm) close() {
	for _, s := range f.servers {
		s.Close()
	}
}

// batch lists the slow host's pages, and then the other hosts' in turn.
func (f *farm) batch() (urls []string) {
	for i := range 396 {
		server := f.servers[0]
		if i >= 36 {
			server = f.servers[1+i%(len(f.servers)-1)]
		}
		urls = append(urls, fmt.Sprintf("%s/%d", server.URL, i))
	}
	return urls
}

func (f *farm) measure(urls []string, fetchAll func([]string) results) report {
	f.mu.Lock()
	f.began, f.visits = time.Now(), nil
	f.mu.Unlock()
	got := fetchAll(urls)

	f.mu.Lock()
	defer f.mu.Unlock()
	r := report{took: time.Since(f.began), visits: f.visits}
	for i, url := range urls {
		if r.wrong == nil && (got[i].Err != nil || got[i].Value != url) {
			r.wrong = fmt.Errorf("result %d is %+v, want %s", i, got[i], url)
		}
	}
	return r
}
