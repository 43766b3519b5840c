// Webhooks posts the events in an outbox file, in order for each endpoint. When it
// ends, or is told to stop, it rewrites the file with the events that it did not
// deliver. Run it again to send those. Nothing else may write to the file while it runs.
//
//	webhooks outbox.jsonl
//
// Each line is an event: {"id": "1", "url": "https://a.example/hook", "body": {"paid": true}}.
// An event can arrive twice, so its id is sent in a Webhook-Id header.
// With no argument, it posts to the local endpoints of demo.go.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := errors.New("usage: webhooks outbox.jsonl")
	switch len(os.Args) {
	case 1:
		err = demo(ctx, os.Stdout) // delete this with demo.go
	case 2:
		err = run(ctx, os.Args[1], time.Second, os.Stdout)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

type event struct {
	ID, URL string
	Body    json.RawMessage

	line      string // as it was read
	previous  *event // for the same endpoint
	retries   int
	delivered bool
}

func run(ctx context.Context, outbox string, retryIn time.Duration, out io.Writer) error {
	events, err := load(outbox)
	if err != nil {
		return err
	}
	rest, err := os.CreateTemp(filepath.Dir(outbox), "outbox") // now, so that nothing is sent if it fails
	if err != nil {
		return err
	}
	defer os.Remove(rest.Name())
	send(ctx, events, retryIn, out)

	// Save in the file's order. The queue yields a post that was under way after later events.
	var lines []string
	for _, e := range events {
		if !e.delivered {
			lines = append(lines, e.line+"\n")
		}
	}
	_, err = rest.WriteString(strings.Join(lines, ""))
	if err := errors.Join(err, rest.Sync(), rest.Close()); err != nil {
		return err
	}
	if err := os.Rename(rest.Name(), outbox); err != nil || len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%d of %d events %w %s", len(lines), len(events), errLeft, outbox)
}

var errLeft = errors.New("are left in")

func send(ctx context.Context, events []*event, retryIn time.Duration, out io.Writer) {
	limiter := hostmap.NewLimiter(hostmap.Config{
		PerHost: 1,                                              // the key is the endpoint, so this keeps its order
		Group:   hostmap.Key, GroupRule: hostmap.Rule{Limit: 4}, // for all the endpoints of a host
		MaxPause: time.Minute, // leave an endpoint that asks for a longer wait to the next run
		// There is no Logger, since it prints keys, and an endpoint's URL may hold a secret.
	})
	client := &http.Client{
		Transport: &transport.Transport{
			Limiter: limiter, Timeout: 10 * time.Second, Feedback: transport.ReadFeedback,
			Key: func(r *http.Request) string { return r.URL.String() },
		},
		// A redirect could turn the POST into a GET, whose 200 would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var q *hostmap.Queue[*event, string]
	deliver := func(ctx context.Context, e *event) (string, error) {
		if e.previous != nil && !e.previous.delivered {
			return "", errors.New("an earlier event was not delivered")
		}
		err := post(ctx, client, e)
		e.delivered = err == nil
		if e.delivered || e.retries == 5 {
			return "delivered", err
		}
		// Add it while this task still holds the endpoint's slot, ahead of the later events.
		limiter.Pause(e.URL, retryIn<<e.retries)
		e.retries++
		return fmt.Sprint("will retry: ", err), q.AddAfter(hostmap.WithPriority(ctx, 1), e, 0)
	}
	// When ctx ends, the posts that are under way finish, and no others start.
	q = hostmap.NewQueue(context.WithoutCancel(ctx), limiter, func(e *event) string { return e.URL }, deliver)
	defer context.AfterFunc(ctx, q.Close)()
	for _, e := range events {
		_ = q.Add(ctx, e) // an event that is refused stays in the outbox
	}
	for e, r := range q.UntilIdle() {
		if r.Err != nil {
			r.Value = fmt.Sprint("kept: ", r.Err)
		}
		fmt.Fprintln(out, e.ID, r.Value)
	}
}

func post(ctx context.Context, client *http.Client, e *event) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(e.Body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", e.ID)
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return errors.New(resp.Status)
	}
	return nil
}

func load(outbox string) (events []*event, err error) {
	text, err := os.ReadFile(outbox)
	if err != nil {
		return nil, err
	}
	last := map[string]*event{}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		e := &event{line: strings.TrimSpace(line)}
		if e.line == "" {
			continue
		}
		if err := json.Unmarshal([]byte(e.line), e); err != nil {
			return nil, fmt.Errorf("%s:%d: want an event as JSON in UTF-8: %w", outbox, i+1, err)
		}
		u, err := url.Parse(e.URL)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || e.ID == "" || e.Body == nil {
			return nil, fmt.Errorf("%s:%d: an event needs an id, an http or https url, and a body", outbox, i+1)
		}
		e.URL = u.String() // spelled as the transport's Key spells it
		e.previous, last[e.URL] = last[e.URL], e
		events = append(events, e)
	}
	return events, nil
}
