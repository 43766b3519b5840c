package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

var (
	errDisallowed = errors.New("disallowed by robots.txt")
	// errPaced sends a page back to the queue, where it waits for a Crawl-delay and holds no slot.
	errPaced = errors.New("not fetched, because of a Crawl-delay")
)

type answer struct {
	status string
	links  links
}

// fetch gets one page, but not before its robots.txt has been read.
func (c *crawler) fetch(ctx context.Context, page string) (answer, error) {
	rules, known := c.cachedRobots(page)
	if !known {
		var err error
		rules, err = c.fetchRobots(ctx, page)
		if err != nil {
			return answer{}, fmt.Errorf("robots.txt: %w", err)
		}
	}
	if !rules.allows(page) {
		return answer{}, errDisallowed
	}
	if !known && rules.delay > 0 {
		return answer{}, errPaced
	}
	resp, body, cut, err := get(ctx, c.pageClient, page, maxPage)
	if err != nil {
		return answer{}, err
	}
	found := links{base: resp.Request.URL}
	switch {
	case resp.StatusCode/100 == 3:
		found.refs = resp.Header.Values("Location")
	case resp.StatusCode == http.StatusOK && strings.Contains(resp.Header.Get("Content-Type"), "html"):
		found = htmlLinks(resp.Request.URL, body)
		if cut {
			c.log.Warn("the page is too large: links after the limit are not followed", "page", redacted(page), "limit", maxPage)
		}
		if len(found.base.String()) > maxURL { // each link would cost a copy of it
			c.log.Warn("the page's base URL is too long: relative links are not followed", "page", redacted(page), "limit", maxURL)
			found.base = &url.URL{}
		}
	}
	return answer{resp.Status, found}, nil
}

// An origin has one robots.txt. Its host includes the port, unless that is the default.
type origin struct{ scheme, host string }

func originOf(page string) origin {
	scheme, _, _ := strings.Cut(page, ":")
	return origin{scheme, hostmap.Key(page)}
}

func (c *crawler) cachedRobots(page string) (rules robots, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	rules = c.robots[originOf(page)]
	return rules, time.Now().Before(rules.expires)
}

// fetchRobots reads and keeps the rules for a page's origin, and paces its host.
func (c *crawler) fetchRobots(ctx context.Context, page string) (robots, error) {
	u, _ := url.Parse(page) // resolve has checked it
	link := resolve(u, "/robots.txt")
	resp, text, cut, err := get(ctx, c.robotsClient, link, maxRobots)
	switch {
	case err != nil:
		return robots{}, err
	case resp.StatusCode/100 == 4: // a site with no robots.txt allows everything
		text = ""
	case resp.StatusCode/100 != 2:
		return robots{}, errors.New(resp.Status)
	case cut:
		c.log.Warn("robots.txt is too large: rules after the limit are not read", "url", redacted(link), "limit", maxRobots)
		text = text[:strings.LastIndexAny(text, "\r\n")+1] // half of an Allow would allow too much
	}
	rules, err := parseRobots(text)
	if err != nil {
		return robots{}, err
	}
	rules.expires = time.Now().Add(24 * time.Hour)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.robots[originOf(page)] = rules
	host := hostmap.Key(page) // http and https share it, so the longer delay holds for both
	delay := max(c.robots[origin{"http", host}].delay, c.robots[origin{"https", host}].delay)
	c.limiter.SetRule(host, hostmap.Rule{Interval: delay})
	c.limiter.Pause(host, rules.delay) // the interval does not count from the request for robots.txt
	return rules, nil
}

// get reads up to limit bytes, and says if it cut the body. Its errors are the failures that may pass.
func get(ctx context.Context, client *http.Client, link string, limit int) (resp *http.Response, body string, cut bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return nil, "", false, err
	}
	req.Header.Set("User-Agent", userAgent)
	resp, err = client.Do(req)
	if err != nil {
		return nil, "", false, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= 500 {
		return nil, "", false, errors.New(resp.Status)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, int64(limit)+1))
	return resp, string(data[:min(len(data), limit)]), len(data) > limit, err
}
