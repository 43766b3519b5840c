package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"
)

type event struct {
	ID, URL string
	Body    json.RawMessage

	endpoint string
	previous *event // for the same endpoint
	// The digest covers this line and its endpoint's earlier ones. So identical lines differ, and
	// after a change to an endpoint's delivered lines, those that follow count as new.
	digest  string
	state   state
	retries int
}

func (e *event) hasItsTurn() bool { return e.previous == nil || e.previous.state == delivered }

// An outbox reads a file of events that may be growing.
type outbox struct {
	file       string
	events     []*event
	last       map[string]*event // for each endpoint
	text       string            // what has been read
	unfinished error             // why the last line cannot be read yet
}

// readMore returns the events that no earlier call did.
func (o *outbox) readMore() ([]*event, error) {
	data, err := os.ReadFile(o.file)
	if err != nil {
		return nil, err
	}
	rest, ok := strings.CutPrefix(strings.TrimPrefix(string(data), "\uFEFF"), o.text)
	if !ok {
		return nil, fmt.Errorf("%s was edited or replaced during this run, so events may be left: run again", o.file)
	}
	o.unfinished = nil
	known, number, unread := len(o.events), strings.Count(o.text, "\n"), 0
	for line := range strings.Lines(rest) {
		number++
		err := o.parse(strings.TrimSpace(line))
		if err != nil && strings.HasSuffix(line, "\n") {
			return nil, fmt.Errorf("%s:%d: %w", o.file, number, err)
		}
		if err != nil { // its writer may not have finished, and the other events need not wait
			o.unfinished, unread = fmt.Errorf("%s:%d: %w", o.file, number, err), len(line)
		}
	}
	o.text += rest[:len(rest)-unread]
	return o.events[known:], nil
}

func (o *outbox) parse(line string) error {
	if line == "" {
		return nil
	}
	e := &event{}
	err := json.Unmarshal([]byte(line), e)
	if err != nil {
		return fmt.Errorf("want an event as JSON in UTF-8: %w", err)
	}
	u, err := url.Parse(e.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || e.ID == "" || e.Body == nil {
		return errors.New("an event needs an id, an http or https url, and a body")
	}
	if !httpguts.ValidHeaderFieldValue(e.ID) {
		return errors.New("an id is sent in a header, so it cannot hold a control character")
	}
	e.endpoint = endpointKey(u)
	e.previous, o.last[e.endpoint] = o.last[e.endpoint], e
	if e.previous != nil {
		line = e.previous.digest + line
	}
	e.digest = fmt.Sprintf("%x", sha256.Sum256([]byte(line)))
	o.events = append(o.events, e)
	return nil
}
