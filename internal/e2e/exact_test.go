package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// These programs are slow, but do not wait for themselves. The caps stay exact for them.

// readLate waits before it reads a response, and then before each further third of it.
func (f *farm) readLate(first, then time.Duration) error {
	resp, err := f.client.Get(f.url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	time.Sleep(first)
	want := &matcher{large}
	for ; err == nil; time.Sleep(then) {
		_, err = io.CopyN(want, resp.Body, int64(len(large)/3+1))
	}
	if len(want.rest) > 0 {
		return err
	}
	return nil
}

func TestWorkersThatPauseBeforeTheyReadKeepToTheCap(t *testing.T) {
	onEveryFarm(t, store(large), func(f *farm) {
		f.run(20, func(i int) error {
			return errors.Join(f.readLate(time.Duration(2+i%5)*time.Second, 0), f.readLate(3*time.Second, 0))
		})
		f.peaks.Want(f, f.perHost, f.perHost)
	})
}

// keepArriving starts a caller every 700 ms.
func (f *farm) keepArriving(program func() error) {
	f.run(crowd, func(i int) error {
		time.Sleep(time.Duration(i) * 700 * time.Millisecond)
		return program()
	})
}

func TestSlowHostsKeepToTheCap(t *testing.T) {
	trickle := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for range 3 {
			flush(w, "data: x\n\n")
			time.Sleep(70 * time.Second)
		}
	}
	for name, c := range map[string]struct {
		method  string
		handler http.HandlerFunc
	}{
		"to answer": {http.MethodGet, func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Minute) }},
		"to send": {http.MethodGet, func(w http.ResponseWriter, r *http.Request) {
			flush(w, "text")
			trickle(w, r)
		}},
		"to stream": {http.MethodPost, trickle},
		"to take an upload": {http.MethodPut, func(_ http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * time.Minute)
			_, _ = io.Copy(io.Discard, r.Body)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryFarm(t, c.handler, func(f *farm) {
				f.keepArriving(func() error {
					if c.method == http.MethodPut {
						return f.put(f.url, strings.NewReader(string(large)))
					}
					resp, err := f.send(context.Background(), c.method, f.url)
					if err == nil {
						_, err = io.Copy(io.Discard, resp.Body)
					}
					return closed(resp, err)
				})
				f.peaks.Want(f, f.perHost, f.perHost)
			})
		})
	}
}

func TestSlowReadersThatKeepArriving(t *testing.T) {
	for strict, times := range map[bool]int{false: 2, true: 1} {
		onEveryFarm(t, store(large), func(f *farm) {
			f.transport.StrictCaps = strict
			f.keepArriving(func() error { return f.readLate(5*time.Second, 5*time.Second) })
			f.peaks.Want(f, times*f.perHost, times*f.perHost)
		})
	}
}

func TestStrictCapsCountsABodyForAsLongAsItIsOpen(t *testing.T) {
	onFarm(t, testkit.HTTP1, capsOfOne, store(large), func(f *farm) {
		f.transport.StrictCaps, f.transport.QueueTimeout = true, time.Hour
		defer f.get("/").Body.Close()
		wantTimeout(f.T, closed(f.client.Get(f.url)), true)
	})
}

func TestSlotFromAcquireIsNeverIdle(t *testing.T) {
	onFarm(t, testkit.HTTP1, hostmap.Config{PerHost: 2}, store(large), func(f *farm) {
		slot, err := f.limiter.Acquire(f.Context(), "a.example")
		f.must(err)
		defer slot.Release()
		defer f.get("/").Body.Close()
		f.wantTime(f.run(1, func(int) error { return closed(f.client.Get(f.url)) }), time.Minute, time.Minute+time.Second)
		f.wantInFlight(1)
	})
}

func TestBorrowerKeepsToPausesAndIntervals(t *testing.T) {
	onFarm(t, testkit.HTTP1, hostmap.Config{PerHost: 1, Interval: 5 * time.Second}, store(large), func(f *farm) {
		call := func(int) error { return closed(f.client.Get(f.url)) }
		defer f.get("/").Body.Close()
		f.wantTime(f.run(1, call), 5*time.Second, 7*time.Second)
		f.limiter.Pause("a.example", 20*time.Second)
		f.wantTime(f.run(1, call), 20*time.Second, 21*time.Second)
	})
}

func TestLenderThatMovesCountsAgain(t *testing.T) {
	onFarm(t, testkit.HTTP1, capsOfOne, store(large), func(f *farm) {
		call := func(int) error { return closed(f.client.Get(f.url)) }
		lender := f.get("/")
		defer lender.Body.Close()
		f.wantTime(f.run(1, call), time.Second, time.Second+2*latency)
		f.wantTime(f.run(1, call), latency, latency) // the slot is still lent
		f.wantRest(io.LimitReader(lender.Body, 1), "0")
		f.wantTime(f.run(1, call), time.Second, time.Second+2*latency)
	})
}

func TestShortQueueTimeoutRefusesNothingThatHadRoom(t *testing.T) {
	s := newSite(t, testkit.HTTP1, capsOfOne, func(http.ResponseWriter, *http.Request) {})
	s.transport.QueueTimeout = time.Nanosecond
	for range 200 {
		s.must(closed(s.client.Get(s.url)))
	}
}
