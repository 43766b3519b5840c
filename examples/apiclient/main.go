// Apiclient posts a batch of requests to an API that has quotas of requests and of
// tokens, as fast as the API's rate-limit headers allow.
//
//	API_KEY=secret apiclient URL requests.jsonl > answers.jsonl
//
// Each line of the file is a JSON body. Each line of the output has that line's number,
// and its answer or error. Progress goes to standard error.
// With no arguments, it calls the local API of demo.go.
package main

import (
	"context"
	"encoding/json"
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
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := errors.New("usage: apiclient URL requests.jsonl")
	switch len(os.Args) {
	case 1:
		err = demo(ctx, os.Stdout) // delete this with demo.go
	case 3:
		err = run(ctx, os.Args[1], os.Getenv("API_KEY"), os.Args[2], os.Stdout, os.Stderr)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

type job struct {
	Line   int             `json:"line"`
	Answer json.RawMessage `json:"answer,omitempty"`
	Error  string          `json:"error,omitempty"`

	body            string
	tokens, retries int
}

var errBusy = errors.New("the API is busy")

func run(ctx context.Context, api, apiKey, file string, out, progress io.Writer) error {
	u, err := url.Parse(api)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the API's address is not an http or https URL")
	}
	jobs, err := load(file)
	if err != nil {
		return err
	}
	limiter, client := newClient()
	host := hostmap.Key(api)
	// The queue takes every job even after Ctrl-C, so that each line is reported.
	queueCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	q := hostmap.NewQueue(queueCtx, limiter, func(*job) string { return host },
		func(ctx context.Context, j *job) ([]byte, error) { return post(ctx, client, api, apiKey, j.body) })
	for _, j := range jobs {
		err := q.Add(hostmap.WithCost(ctx, j.tokens), j) // the task's request has this cost too
		if err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, cancel)()

	done, failed, shown, recent := 0, 0, time.Now(), []time.Time{time.Now()}
	for j, r := range q.UntilIdle() {
		if errors.Is(r.Err, errBusy) && j.retries < 3 && q.AddAfter(hostmap.WithCost(ctx, j.tokens), j, time.Second<<j.retries) == nil {
			j.retries++
			continue
		}
		done++
		if r.Err != nil {
			j.Error = r.Err.Error()
			failed++
		}
		j.Answer = r.Value
		err := json.NewEncoder(out).Encode(j)
		if err != nil {
			return err
		}
		j.Answer = nil // so that the batch's answers do not pile up in memory

		// Go by the last 20 answers, since a full quota makes the first ones misleadingly quick.
		recent = append(recent[max(len(recent)-20, 0):], time.Now())
		if time.Since(shown) >= 500*time.Millisecond || done == len(jobs) {
			left := time.Since(recent[0]) / time.Duration(len(recent)-1) * time.Duration(len(jobs)-done)
			fmt.Fprintf(progress, "%d of %d done, about %v left\n", done, len(jobs), left.Round(100*time.Millisecond))
			shown = time.Now()
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d requests failed", failed, len(jobs))
	}
	return nil
}

func newClient() (*hostmap.Limiter, *http.Client) {
	limiter := hostmap.NewLimiter(hostmap.Config{
		PerHost:     4, // this many are sent before the quota is known, so they must fit in it
		GiveUpAfter: time.Minute,
		MaxPause:    10 * time.Minute, // fail, rather than wait for tomorrow's quota
		Logger:      slog.Default(),
	})
	client := &http.Client{
		// Only silence is limited, so a long answer is not cut. The server is silent while it writes one.
		Transport: &transport.Transport{Limiter: limiter, StallTimeout: 10 * time.Minute, Feedback: transport.ReadFeedback},
		// A redirect could turn the POST into a GET, whose 200 would pass for an answer.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return limiter, client
}

func post(ctx context.Context, client *http.Client, api, apiKey, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, api, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if apiKey != "" {
		req.Header.Set("Authorization", "Bearer "+apiKey)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // The outer error quotes the URL, which may hold a key.
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= 500:
		return nil, fmt.Errorf("%w: %s", errBusy, resp.Status)
	case resp.StatusCode/100 != 2 || !json.Valid(answer):
		return nil, fmt.Errorf("want a JSON answer, got %s: %.200s", resp.Status, answer)
	}
	return answer, nil
}

func load(file string) (jobs []*job, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		var body struct {
			MaxTokens           uint32 `json:"max_tokens"`
			MaxCompletionTokens uint32 `json:"max_completion_tokens"`
			MaxOutputTokens     uint32 `json:"max_output_tokens"`
		}
		err := json.Unmarshal([]byte(line), &body)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: want a JSON object in UTF-8: %w", file, i+1, err)
		}
		// An estimate: a token for every four bytes, and the longest answer. Count as your API does.
		longest := max(body.MaxTokens, body.MaxCompletionTokens, body.MaxOutputTokens)
		jobs = append(jobs, &job{Line: i + 1, body: line, tokens: len(line)/4 + int(longest)})
	}
	return jobs, nil
}
