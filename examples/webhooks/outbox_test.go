package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// A receiver notes the id of each post, and lets a test answer it.
type receiver struct {
	*httptest.Server
	mu  sync.Mutex
	ids string
}

func newReceiver(t *testing.T, answer func(w http.ResponseWriter, id string)) *receiver {
	rc := &receiver{}
	rc.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rc.mu.Lock()
		defer rc.mu.Unlock()
		id := r.Header.Get("Webhook-Id")
		rc.ids += id
		if answer != nil {
			answer(w, id)
		}
	}))
	t.Cleanup(rc.Close)
	return rc
}

// lines returns an event for each letter of ids.
func (rc *receiver) lines(ids string) (text string) {
	for _, id := range ids {
		text += fmt.Sprintf(`{"id": "%c", "url": %q, "body": 1}`+"\n", id, rc.URL)
	}
	return text
}

// wantRun runs the sender, and checks what it posted and a part of its error.
func (rc *receiver) wantRun(t *testing.T, file, ids, wantErr string) {
	t.Helper()
	err := run(t.Context(), file, time.Millisecond, io.Discard)
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if rc.ids != ids || (err == nil) != (wantErr == "") || !strings.Contains(fmt.Sprint(err), wantErr) {
		t.Errorf("posted %q and returned %v, want %q and %q", rc.ids, err, ids, wantErr)
	}
	rc.ids = ""
}

func write(t *testing.T, file string, flag int, text string) {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	if err == nil {
		_, err = f.WriteString(text)
		f.Close()
	}
	if err != nil {
		t.Error(err)
	}
}

func read(t *testing.T, file string) string {
	data, err := os.ReadFile(file)
	if err != nil {
		t.Error(err)
	}
	return string(data)
}

func TestAnOutboxThatChangesDuringARun(t *testing.T) {
	for _, c := range []struct {
		name               string
		flag, status       int
		first, err, second string
	}{
		{"appended", os.O_APPEND, 200, "abc", "", ""},
		{"appended behind a failure", os.O_APPEND, 400, "ab", "2 of 3 events are left", "bc"},
		{"replaced", os.O_TRUNC, 200, "ab", "edited or replaced", "c"},
	} {
		t.Run(c.name, func(t *testing.T) {
			file := writeOutbox(t, "")
			var rc *receiver
			var once sync.Once
			rc = newReceiver(t, func(w http.ResponseWriter, id string) {
				if id == "b" {
					once.Do(func() {
						write(t, file, c.flag, rc.lines("c"))
						w.WriteHeader(c.status)
					})
				}
			})
			write(t, file, os.O_APPEND, rc.lines("ab"))
			rc.wantRun(t, file, c.first, c.err)
			rc.wantRun(t, file, c.second, "")
		})
	}
}

func TestAnOutboxThatChangesBetweenRuns(t *testing.T) {
	rc := newReceiver(t, nil)
	file := writeOutbox(t, "")
	for _, step := range []struct{ outbox, posted string }{
		{"aa", "aa"}, {"aa", ""}, {"aaa", "a"}, // identical events
		{"bcd", "bcd"}, {"cd", "cd"}, // replaced
		{"", ""}, {"cd", "cd"}, // truncated
		{"ced", "ed"}, {"ce", ""}, // edited
	} {
		write(t, file, os.O_TRUNC, rc.lines(step.outbox))
		rc.wantRun(t, file, step.posted, "")
	}
	write(t, file, os.O_TRUNC, "\uFEFF"+strings.ReplaceAll(rc.lines("ce"), "\n", "\r\n"))
	rc.wantRun(t, file, "", "")
	write(t, file, os.O_TRUNC, strings.ReplaceAll(rc.lines("ce"), ": 1}", ": 2}"))
	rc.wantRun(t, file, "ce", "")
}

func TestAHalfWrittenEventWaitsAlone(t *testing.T) {
	rc := newReceiver(t, nil)
	line := rc.lines("b")
	file := writeOutbox(t, rc.lines("a")+line[:20])
	rc.wantRun(t, file, "a", ":2: want an event as JSON")
	write(t, file, os.O_APPEND, strings.TrimSpace(line[20:]))
	rc.wantRun(t, file, "b", "")
	write(t, file, os.O_APPEND, "\n"+rc.lines("c"))
	rc.wantRun(t, file, "c", "")
}

func TestADamagedRecordOnlyRepeatsEventsInOrder(t *testing.T) {
	rc := newReceiver(t, nil)
	file := writeOutbox(t, rc.lines("abc"))
	rc.wantRun(t, file, "abc", "")
	whole := read(t, file+".delivered")
	size := len(whole) / 3
	for damaged, posted := range map[string]string{
		whole[:1]: "abc", whole[:size-1]: "bc", whole[:size+30]: "bc", whole[:3*size-2]: "c",
		whole[:size] + whole[2*size:]: "bc",
	} {
		write(t, file+".delivered", os.O_TRUNC, damaged)
		write(t, file+".delivered.tmp", os.O_TRUNC, whole+"{")
		rc.wantRun(t, file, posted, "")
		rc.wantRun(t, file, "", "")
	}
}

func TestEachDeliveryIsRecordedBeforeTheNextPost(t *testing.T) {
	file := writeOutbox(t, "")
	rc := newReceiver(t, func(_ http.ResponseWriter, id string) {
		if got, want := strings.Count(read(t, file+".delivered"), "\n"), strings.Index("abc", id); got != want {
			t.Errorf("during %s the record has %d entries, want %d", id, got, want)
		}
	})
	write(t, file, os.O_APPEND, rc.lines("abc"))
	rc.wantRun(t, file, "abc", "")
}

func TestNothingIsSentWithoutARecord(t *testing.T) {
	rc := newReceiver(t, nil)
	file := writeOutbox(t, rc.lines("a"))
	if err := os.Mkdir(file+".delivered.tmp", 0o700); err != nil {
		t.Fatal(err)
	}
	rc.wantRun(t, file, "", ".delivered")
}

func TestAGoneEndpointIsPostedToOnce(t *testing.T) {
	gone := newReceiver(t, func(w http.ResponseWriter, _ string) { w.WriteHeader(http.StatusGone) })
	well := newReceiver(t, nil)
	file := writeOutbox(t, gone.lines("ab")+well.lines("x"))
	gone.wantRun(t, file, "a", "2 of 3 events are left")
	gone.wantRun(t, file, "", "2 of 3 events are left")
	write(t, file, os.O_TRUNC, well.lines("xab"))
	well.wantRun(t, file, "xab", "")
}

// Earlier versions kept no record, and rewrote the outbox with the events that were left.
func TestARewrittenOutboxIsSentWhole(t *testing.T) {
	rc := newReceiver(t, nil)
	text := strings.ReplaceAll(read(t, "testdata/rewritten.jsonl"), "http://hooks.example", rc.URL)
	file := writeOutbox(t, text)
	rc.wantRun(t, file, "2334", "")
	wantOutbox(t, file, text)
}
