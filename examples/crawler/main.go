// Crawler follows links within the registered domains of its seeds, on their ports and the
// default ones, and prints what became of each page. It obeys robots.txt and its Crawl-delay.
//
//	crawler [-pages N] URL...
//
// With no URL, it crawls the local sites of demo.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

// userAgent is also the product token that robots.txt names. Give your copy its own.
const userAgent = "hostlimit-crawler"

// These limits are in bytes.
const (
	maxPage   = 1 << 20
	maxRobots = 500 << 10
	maxURL    = 8000
)

func main() {
	c := &crawler{retryIn: 5 * time.Second, giveUpAfter: 30 * time.Second, log: slog.Default()}
	flag.IntVar(&c.maxPages, "pages", 100, "visit at most this many pages, counting those that robots.txt disallows")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	run := c.crawl
	if flag.NArg() == 0 {
		run = c.demo // delete this with demo.go
	}
	err := run(ctx, flag.Args(), os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

type crawler struct {
	maxPages             int
	retryIn, giveUpAfter time.Duration
	log                  *slog.Logger
	base                 http.RoundTripper // nil, except in the demo

	limiter                  *hostmap.Limiter
	pageClient, robotsClient *http.Client

	mu     sync.Mutex
	robots map[origin]robots
}

func (c *crawler) crawl(ctx context.Context, seeds []string, out io.Writer) error {
	if c.maxPages < 1 {
		return errors.New("-pages must be at least 1")
	}
	scope, err := newScope(seeds)
	if err != nil {
		return err
	}
	c.limiter = hostmap.NewLimiter(hostmap.Config{
		PerHost: 1, // so that a host's other pages wait while the first reads robots.txt
		Group:   domain, GroupRule: hostmap.Rule{Limit: 2},
		GiveUpAfter: c.giveUpAfter,
		MaxPause:    time.Minute, // skip a host that asks for a longer wait
		Logger:      c.log,
	})
	capped := &transport.Transport{Base: c.base, Limiter: c.limiter, Timeout: 10 * time.Second, Feedback: transport.ReadFeedback}
	c.robotsClient = &http.Client{Transport: capped}
	c.pageClient = &http.Client{Transport: capped, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse // a page's redirect is checked and queued like any link
	}}
	c.robots = map[origin]robots{}

	q := hostmap.NewQueue(ctx, c.limiter, hostmap.Key, c.fetch)
	seen, retries, full := map[string]bool{}, map[string]int{}, false
	visit := func(from string, found links) {
		tooLong := 0
		for link := range found.all() {
			if full {
				break
			}
			switch {
			case seen[link] || !scope.has(link):
			case len(link) > maxURL:
				tooLong++
			case len(seen) == c.maxPages:
				full = true
			default:
				seen[link] = true
				err := c.enqueue(ctx, q, link)
				if err != nil {
					fmt.Fprintln(out, redacted(link), err)
				}
			}
		}
		if tooLong > 0 {
			c.log.Warn("skipped links that are too long", "from", from, "links", tooLong, "limit", maxURL)
		}
	}
	visit("the seeds", links{base: &url.URL{}, refs: seeds})
	for page, r := range q.UntilIdle() { // after Ctrl-C, the pages that are left come with an error
		final := errors.Is(r.Err, errDisallowed) || errors.Is(r.Err, hostmap.ErrNotAdmitted)
		retry := r.Err != nil && !final && retries[page] < 2
		switch {
		case errors.Is(r.Err, errPaced) && q.Add(hostmap.WithPriority(ctx, 1), page) == nil:
		case retry && q.AddAfter(ctx, page, c.retryIn<<retries[page]) == nil:
			retries[page]++
		case r.Err != nil:
			fmt.Fprintln(out, redacted(page), r.Err)
		default:
			fmt.Fprintln(out, redacted(page), r.Value.status)
			visit(redacted(page), r.Value.links)
		}
	}
	if full {
		c.log.Warn("the crawl was cut short: raise -pages to follow the other links", "pages", c.maxPages)
	}
	return context.Cause(ctx)
}

// enqueue spares a page that is known to be disallowed the wait for a Crawl-delay.
func (c *crawler) enqueue(ctx context.Context, q *hostmap.Queue[string, answer], page string) error {
	rules, known := c.cachedRobots(page)
	if known && !rules.allows(page) {
		return errDisallowed
	}
	return q.Add(ctx, page)
}
