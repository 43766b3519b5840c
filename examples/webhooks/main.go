// Webhooks posts the events in an outbox file, in order for each endpoint. It never
// writes to the outbox, so other programs may append to it at any time. What it has
// delivered is recorded in outbox.jsonl.delivered. It fails if any event is left, and the
// next run sends those. Run one at a time for each outbox.
//
//	webhooks outbox.jsonl
//
// Each line is an event: {"id": "1", "url": "https://a.example/hook", "body": {"paid": true}}.
// An event can arrive twice, so give each its own id, which is sent in a Webhook-Id header.
// With no argument, it posts to the local endpoints of demo.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

func main() {
	log.SetOutput(io.Discard) // net/http logs a server's stray bytes, which may repeat a secret URL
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
		log.SetOutput(os.Stderr)
		log.Fatal(err)
	}
}

var errLeft = errors.New("are left in")

func run(ctx context.Context, file string, retryIn time.Duration, out io.Writer) error {
	box := &outbox{file: file, last: map[string]*event{}}
	events, err := box.readMore()
	if err != nil {
		return err
	}
	rec, err := openRecord(file+".delivered", events)
	if err != nil {
		return err
	}
	defer rec.Close()
	earlier := countDelivered(events)
	if earlier > 0 {
		fmt.Fprintf(out, "%d of %d events were delivered by earlier runs\n", earlier, len(events))
	}

	limiter := hostmap.NewLimiter(hostmap.Config{
		PerHost: 1,                                              // the key is the endpoint, so this keeps its order
		Group:   hostmap.Key, GroupRule: hostmap.Rule{Limit: 4}, // for all the endpoints of a host
		MaxPause: time.Minute, // leave an endpoint that asks for a longer wait to the next run
	})
	s := &sender{limiter: limiter, client: newClient(limiter), record: rec, retryIn: retryIn, out: out}
	for len(events) > 0 && ctx.Err() == nil {
		s.send(ctx, events)
		events, err = box.readMore()
		if err != nil {
			return err
		}
	}
	left := len(box.events) - countDelivered(box.events)
	if left > 0 {
		err = fmt.Errorf("%d of %d events %w %s", left, len(box.events), errLeft, file)
	}
	return errors.Join(err, box.unfinished)
}

func countDelivered(events []*event) (n int) {
	for _, e := range events {
		if e.state == delivered {
			n++
		}
	}
	return n
}

type sender struct {
	limiter *hostmap.Limiter
	client  *http.Client
	record  *record
	retryIn time.Duration
	out     io.Writer
}

// send tries the events that are not yet delivered, and prints what became of each.
func (s *sender) send(ctx context.Context, events []*event) {
	var q *hostmap.Queue[*event, string]
	deliver := func(ctx context.Context, e *event) (string, error) {
		if !e.hasItsTurn() {
			return "", errors.New("an earlier event was not delivered")
		}
		if e.state == gone {
			return "", fmt.Errorf("410 Gone in an earlier run; to try again, delete its line from %s", s.record.Name())
		}
		retry, err := post(ctx, s.client, e)
		switch {
		case err == nil:
			return "delivered", s.record.add(e, delivered)
		case errors.Is(err, errGone):
			return "", errors.Join(err, s.record.add(e, gone))
		case !retry || e.retries == 5:
			return "", err
		}
		// Add it while this task still holds the endpoint's slot, ahead of the later events.
		s.limiter.Pause(e.endpoint, s.retryIn<<e.retries)
		e.retries++
		return fmt.Sprint("will retry: ", err), q.AddAfter(hostmap.WithPriority(ctx, 1), e, 0)
	}
	// When ctx ends, the posts that are under way finish, and no others start.
	q = hostmap.NewQueue(context.WithoutCancel(ctx), s.limiter, func(e *event) string { return e.endpoint }, deliver)
	defer context.AfterFunc(ctx, q.Close)()
	for _, e := range events {
		if e.state != delivered {
			_ = q.Add(ctx, e) // an event that is refused is left for the next run
		}
	}
	for e, r := range q.UntilIdle() {
		if r.Err != nil {
			r.Value = fmt.Sprint("kept: ", r.Err)
		}
		fmt.Fprintln(s.out, e.ID, r.Value)
	}
}
