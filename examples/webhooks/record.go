package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
)

// A state is what became of an event. It is empty while the event is still to be sent.
type state string

const (
	delivered state = "delivered"
	gone      state = "gone" // its endpoint answered 410
)

// A record is a file with an entry on each line. To lose an entry only sends its event again.
type record struct{ *os.File }

type entry struct {
	ID     string `json:"id"` // for people to read
	State  state  `json:"state"`
	Digest string `json:"digest"`
}

// openRecord gives the events the states that earlier runs recorded. It drops the other
// entries, so that the record shrinks with the outbox.
func openRecord(file string, events []*event) (*record, error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	states := map[string]state{}
	for line := range bytes.Lines(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
		var saved entry
		_ = json.Unmarshal(line, &saved) // a line that a crash cut short matches no event
		states[saved.Digest] = saved.State
	}
	var kept bytes.Buffer
	for _, e := range events {
		if states[e.digest] != "" && e.hasItsTurn() {
			e.state = states[e.digest]
			_ = json.NewEncoder(&kept).Encode(entry{e.ID, e.state, e.digest}) // strings always encode
		}
	}
	err = replaceFile(file, kept.Bytes())
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	return &record{f}, err
}

// add sets an event's state once that is on disk, so a crash repeats at most one event for each endpoint.
func (r *record) add(e *event, s state) error {
	err := errors.Join(json.NewEncoder(r).Encode(entry{e.ID, s, e.digest}), r.Sync())
	if err == nil {
		e.state = s
	}
	return err
}

// replaceFile leaves the old contents or the new, whenever it is killed.
func replaceFile(file string, data []byte) error {
	f, err := os.OpenFile(file+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Sync(), f.Close())
	if err != nil {
		return err
	}
	return os.Rename(f.Name(), file)
}
