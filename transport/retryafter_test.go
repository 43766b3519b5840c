package transport_test

import (
	"math"
	"math/big"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pauseAfter returns how long a request waits behind one such response. The
// bubble's clock starts at midnight on 1 January 2000, UTC.
func pauseAfter(t *testing.T, status int, value, date string, limit time.Duration) (pause time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		throttled := &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {value}, "Date": {date}}}
		tr := capped(t, func(*http.Request) (*http.Response, error) { return throttled, nil })
		tr.MaxRetryAfter, tr.Key = limit, func(*http.Request) string { return "own key" }
		if send(t, tr, request()) != throttled {
			t.Error("the response was replaced")
		}
		if until := tr.Limiter.Hosts()["own key"].PausedUntil; !until.IsZero() {
			pause = time.Until(until)
		}
	})
	return pause
}

var retryAfters = []struct {
	value, date string
	want        time.Duration
}{
	{"7", "", 7 * time.Second},
	{" 007\t", "", 7 * time.Second},
	{"61", "", time.Minute},
	{"9223372037", "", time.Minute},
	{"99999999999999999999999", "", time.Minute},
	{"Sat, 01 Jan 2000 00:00:09 GMT", "", 9 * time.Second},
	{"Saturday, 01-Jan-00 00:00:09 GMT", "", 9 * time.Second},
	{"Sat Jan  1 00:00:09 2000", "soon", 9 * time.Second},
	{"Sun, 06 Nov 1994 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:30 GMT", 7 * time.Second},
	{"Fri, 31 Dec 9999 23:59:59 GMT", "", time.Minute},
	{"Sun, 06 Nov 1994 08:49:37 GMT", "", 0},
	{"1.5", "", 1500 * time.Millisecond},
	{"5s", "", 5 * time.Second},
	{"5, 30, 9", "", 30 * time.Second},
	{"1798192807", "Fri, 25 Dec 2026 10:00:00 GMT", 7 * time.Second},
	{"Sat, 01 Jan 2000 00:00:09 UTC", "", 9 * time.Second},
	{"2000-01-01T01:00:09+01:00", "", 9 * time.Second},
	{"0", "", 0}, {"", "", 0}, {"-5", "", 0}, {"+5", "", 0}, {"1 2", "", 0}, {"٥", "", 0},
	{"99999999999999999999999x9", "", 0},
}

func TestRetryAfterValues(t *testing.T) {
	for _, c := range retryAfters {
		if got := pauseAfter(t, 429, c.value, c.date, time.Minute); got != c.want {
			t.Errorf("%+v: paused for %v", c, got)
		}
	}
}

func TestRetryAfterIsOptInAndForRejections(t *testing.T) {
	for _, c := range []struct {
		status      int
		limit, want time.Duration
	}{
		{503, math.MaxInt64, 5 * time.Second}, {429, time.Millisecond, time.Millisecond},
		{429, 0, 0}, {429, -time.Hour, 0}, {200, time.Hour, 0}, {301, time.Hour, 0}, {403, time.Hour, 0}, {420, time.Hour, 0},
		{529, time.Hour, 5 * time.Second}, {418, time.Hour, 5 * time.Second},
	} {
		if got := pauseAfter(t, c.status, "5", "", c.limit); got != c.want {
			t.Errorf("%+v: paused for %v", c, got)
		}
	}
}

func FuzzRetryAfter(f *testing.F) {
	for _, c := range retryAfters {
		f.Add(c.value, c.date, int64(time.Minute))
	}
	digits := regexp.MustCompile(`^[ \t]*([0-9]{1,9})[ \t]*$`)
	f.Fuzz(func(t *testing.T, value, date string, nanos int64) {
		limit := min(time.Duration(nanos), 100*365*24*time.Hour) // the bubble's clock ends in 2262
		got := pauseAfter(t, 429, value, date, limit)
		least, most := time.Duration(0), max(limit, 0)
		if m := digits.FindStringSubmatch(value); m != nil {
			if n, _ := new(big.Int).SetString(m[1]+"000000000", 10); n.IsInt64() {
				most = min(most, time.Duration(n.Int64()))
			}
			least = most
		} else if !strings.ContainsAny(value, "0123456789") {
			most = 0
		}
		if got < least || got > most {
			t.Errorf("paused for %v, want %v to %v", got, least, most)
		}
	})
}
