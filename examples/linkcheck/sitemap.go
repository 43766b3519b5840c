package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/hostlimit/hostlimit/examples/linkcheck/internal/linkfile"
	"github.com/hostlimit/hostlimit/hostmap"
)

// maxIndexDepth ends a chain of indexes that a server makes up as it goes.
const maxIndexDepth = 3

// A walk lists an input's links, and those of each sitemap that an index names.
type walk struct {
	browser
	top     *linkfile.Input
	seen    map[string]bool // Indexes may name each other.
	stopped bool
}

// list puts a sitemap after its pages, so that its row can say if some were not read.
func (w *walk) list(ctx context.Context, in *linkfile.Input, depth int, yield func(listing) bool) {
	for link := range in.Links {
		l := listing{Link: link}
		if link.IsSitemap && link.Err == nil && !w.seen[link.URL.String()] {
			status, err := w.listSitemap(ctx, link, depth+1, yield)
			if err != nil {
				err = explain(ctx, fmt.Errorf("not all its pages were checked: %w", err))
			}
			l.known, l.result = true, &hostmap.Result[int]{Value: status, Err: err}
		}
		w.stopped = w.stopped || !yield(l)
		if w.stopped {
			return
		}
	}
}

func (w *walk) listSitemap(ctx context.Context, link linkfile.Link, depth int, yield func(listing) bool) (status int, err error) {
	if depth > maxIndexDepth {
		return 0, fmt.Errorf("sitemap indexes nest more than %d deep", maxIndexDepth)
	}
	w.seen[link.URL.String()] = true
	resp, err := w.get(ctx, link.URL)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	pages := &linkfile.Input{Source: resp.Body, IsSitemap: true}
	if resp.StatusCode < http.StatusBadRequest {
		w.list(ctx, pages, depth, yield)
		w.top.Skipped.Add(pages.Skipped.Load())
	}
	return resp.StatusCode, pages.Err
}
