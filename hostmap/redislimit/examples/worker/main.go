// Worker fetches the URLs in a file, one to a line, and prints what became of each.
// Run it several times, on any machines: all the workers that use one Redis or Valkey
// server keep to one set of caps, and obey a Retry-After that any of them gets.
//
//	worker redis://localhost:6379 urls.txt
//
// With no arguments, it runs three workers against the local servers of demo.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/transport"
)

// The caps of all the workers together. Every worker must have the same.
const global, perHost = 50, 4

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := errors.New("usage: worker redis://HOST:PORT urls.txt")
	switch len(os.Args) {
	case 1:
		err = demo(ctx, os.Stdout) // delete this with demo.go
	case 3:
		err = run(ctx, os.Args[1], os.Args[2], os.Stdout)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, redisURL, file string, out io.Writer) error {
	options, err := parseServer(redisURL)
	if err != nil {
		return err
	}
	urls, err := load(file)
	if err != nil {
		return err
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()
	err = rdb.Ping(ctx).Err() // or a wrong address would pass for an outage, and be waited out
	if err != nil {
		return fmt.Errorf("cannot use Redis at %s: %w", options.Addr, err)
	}

	limiter := hostmap.NewLimiter(hostmap.Config{
		Global: global, PerHost: perHost,
		Coordinator: redislimit.New(rdb, redislimit.Options{
			Name:    "worker",
			OnError: func(err error) { slog.Warn("the state of Redis changed", "error", err) },
		}),
		GiveUpAfter: 30 * time.Second,
		MaxPause:    time.Minute,
		Logger:      slog.Default(),
	})
	client := &http.Client{Transport: &transport.Transport{Limiter: limiter, Timeout: 30 * time.Second, Feedback: transport.ReadFeedback}}
	fetch := func(ctx context.Context, link string) (string, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
		if err != nil {
			return "", err
		}
		resp, err := client.Do(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		if resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= 500 {
			return "", errors.New(resp.Status)
		}
		size, err := io.Copy(io.Discard, resp.Body) // your work goes here
		return fmt.Sprintf("%s, %d bytes", resp.Status, size), err
	}

	failed := 0
	for i, r := range hostmap.Map(ctx, limiter, urls, hostmap.Key, fetch) {
		if r.Err != nil {
			r.Value = r.Err.Error()
			failed++
		}
		u, _ := url.Parse(urls[i]) // load has checked it
		fmt.Fprintln(out, u.Redacted(), r.Value)
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d URLs got no whole answer", failed, len(urls))
	}
	return nil
}

// parseServer does not pass on the parsers' errors, since they quote the URL and its password.
func parseServer(redisURL string) (*redis.Options, error) {
	const want = "want a server such as redis://localhost:6379 or redis://USER:PASSWORD@HOST:PORT/0"
	u, err := url.Parse(redisURL)
	// A stray @ or colon means that part of the password was read as the address, which errors print.
	if err != nil || strings.Contains(u.Opaque+u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") ||
		strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[") {
		return nil, errors.New(want + ": the URL is malformed; percent-encode any / ? # % @ or space within its parts")
	}
	options, err := redis.ParseURL(redisURL)
	if err != nil {
		return nil, errors.New(want + ": the scheme, the database number or an option is wrong")
	}
	return options, nil
}

// load quotes no bad name or line, since that may be a misplaced Redis URL.
func load(file string) (urls []string, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the file of URLs: %w", errors.Unwrap(err))
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		u, err := url.Parse(line)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("%s:%d: want an http or https URL in UTF-8", file, i+1)
		}
		urls = append(urls, line)
	}
	return urls, nil
}
