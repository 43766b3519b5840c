package transport_test

import (
	_ "embed"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

const serverDate = "Fri, 25 Dec 2026 10:00:00 GMT" // 1798192800

// A headerCase has " | " between header lines. It wants an outcome, a pause, a
// remaining and a reset, and then every other field that is set.
type headerCase struct {
	status      int
	lines, want string
}

//go:embed testdata/feedback.tsv
var serviceTable string

// allCases returns the forms that services send, and then shapeCases.
func allCases(t testing.TB) (cases []headerCase) {
	_, rows, _ := strings.Cut(serviceTable, "\n")
	for row := range strings.Lines(rows) {
		cells := strings.Split(row, "\t")
		status, err := strconv.Atoi(cells[1])
		if err != nil {
			t.Fatal(err)
		}
		cases = append(cases, headerCase{status, cells[2], strings.Join(cells[3:], " ")})
	}
	return append(cases, shapeCases...)
}

func (c headerCase) feedback(t *testing.T) (f hostmap.Feedback) {
	words := strings.Fields(c.want)
	f.Outcome = map[string]hostmap.Outcome{"served": hostmap.Served, "overloaded": hostmap.Overloaded}[strings.ToLower(words[0])]
	for _, word := range append(words[4:], "Pause="+words[1], "Remaining="+words[2], "Reset="+words[3]) {
		name, value, _ := strings.Cut(word, "=")
		var err error
		switch field := reflect.ValueOf(&f).Elem().FieldByName(name).Addr().Interface().(type) {
		case *bool:
			*field = true
		case *int:
			*field, err = strconv.Atoi(value)
		case *time.Duration:
			*field, err = time.ParseDuration(value)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return f
}

// requestBucket and tokenBucket state a quota as OpenAI does.
func requestBucket(limit, remaining, reset string) string {
	return "X-RateLimit-Limit-Requests: " + limit + " | X-RateLimit-Remaining-Requests: " + remaining + " | X-RateLimit-Reset-Requests: " + reset
}

func tokenBucket(limit, remaining, reset string) string {
	return strings.ReplaceAll(requestBucket(limit, remaining, reset), "Requests", "Tokens")
}

var shapeCases = []headerCase{
	{529, "Retry-After: 1m30s", "overloaded 90s 0 0s"},
	{529, "", "overloaded 0s 0 0s"},
	{500, "Retry-After: 9 | Retry-After-Ms: 9", "served 0s 0 0s Failed"},
	{429, "Retry-After: 0", "overloaded 1s 0 0s BackOff"},
	{429, "Retry-After: .25", "overloaded 250ms 0 0s"},
	{429, "Retry-After: -3s, NaN, Inf, 1e3, 0x10, ., 1.2.3", "overloaded 1s 0 0s BackOff"},
	{429, "Retry-After: 999999999", "overloaded 999999999s 0 0s"},
	{429, "Retry-After: 1000000000", "overloaded 1s 0 0s BackOff"},
	{429, "Retry-After: 1000000000000", "overloaded 1s 0 0s BackOff"},
	{429, "Retry-After: 1798192801.25", "overloaded 1.25s 0 0s"},
	{429, "Retry-After: 1798192802500", "overloaded 2.5s 0 0s"},
	{429, "Retry-After: 2026-12-25T11:00:04+01:00", "overloaded 4s 0 0s"},
	{429, "Retry-After: Fri, 25 Dec 2026 05:00:04 -0500", "overloaded 4s 0 0s"},
	{429, "Retry-After: Fri, 25 Dec 2026 10:00:04 PST", "overloaded 1s 0 0s BackOff"},
	{429, "Retry-After: 3, Fri, 25 Dec 2026 10:00:08 GMT,, Friday, 25-Dec-26 10:00:09 GMT, 4", "overloaded 9s 0 0s"},
	{503, "Retry-After: 9 | x-ms-retry-after-ms: 20.5", "overloaded 20.5ms 0 0s"},
	{503, "Retry-After: 9 | retry-after-ms: soon", "overloaded 9s 0 0s"},
	{403, "Retry-After: soon", "served 0s 0 0s Failed"},
	{403, "X-RateLimit-Remaining: 0", "served 0s 0 0s Failed"},
	{403, "X-RateLimit-Remaining: 1 | X-RateLimit-Reset: 9", "served 0s 1 9s Failed"},
	{429, "X-RateLimit-Remaining: 0", "overloaded 1s 0 0s BackOff"},
	{429, "X-RateLimit-Remaining: 1 | X-RateLimit-Reset: 9", "overloaded 1s 1 9s BackOff"},
	{404, "X-Rate-Limit-Remaining: 3.9 | X-Rate-Limit-Reset: 1798192809000", "served 0s 3 9s"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1798192700", "served 0s 0 1s"},
	{200, "X-RateLimit-Remaining: 4 | X-RateLimit-Reset: 1798192700", "served 0s 0 0s"},
	{200, "X-RateLimit-Remaining: 4 | X-RateLimit-Reset: 1798192800", "served 0s 4 1s"},
	{200, "X-RateLimit-Remaining: 4 | X-RateLimit-Reset: 0", "served 0s 4 1s"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: -1", "served 0s 0 0s"},
	{200, "RateLimit-Remaining: 2;w=60 | RateLimit-Reset: 9 | RateLimit-Reset-After: x", "served 0s 2 9s"},
	{200, "X-RateLimit-Remaining: 0, 900 | X-RateLimit-Reset: 2, 86400", "served 0s 0 2s"},
	{200, "X-RateLimit-Remaining: 5 | X-RateLimit-Reset: 9 | X-RateLimit-Reset: 2", "served 0s 5 9s"},
	{200, "RateLimit: a;r=5;t=2 | X-RateLimit-Remaining: 5 | X-RateLimit-Reset: 9", "served 0s 5 9s"},
	{200, "RateLimit: reset=7 | RateLimit: remaining=0", "served 0s 0 7s"},
	{200, `RateLimit: "a,\";r=0;t=99"; t=4; r=3;pk=:YQ==:`, "served 0s 3 4s"},
	{200, `RateLimit: "a";r=1, "b";t=9`, "served 0s 0 0s"},
	{200, "anthropic-ratelimit-input-tokens-remaining: 0 | anthropic-ratelimit-input-tokens-reset: 2026-12-25T10:00:16Z", "served 0s 0 0s CostReset=16s"},
	{200, "anthropic-ratelimit-tokens-remaining: 1 | anthropic-ratelimit-tokens-reset: 9", "served 0s 0 0s CostRemaining=1 CostReset=9s"},

	// Buckets and tokens.
	{200, requestBucket("60", "59", "1s"), "served 0s 59 1s Refill=1"},
	{200, requestBucket("5", "9", "1s"), "served 0s 9 1s"},
	{200, requestBucket("many", "0", "1m"), "served 0s 0 1m"},
	{200, requestBucket("10, 900", "7, 3", "1s, 1h"), "served 0s 3 1h Refill=897"},
	{200, "X-RateLimit-Limit: 60 | X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 9", "served 0s 0 9s"},
	{200, "RateLimit: a;r=2;t=5 | " + requestBucket("60", "50", "10s"), "served 0s 2 5s"},
	{200, "anthropic-ratelimit-requests-limit: 50 | anthropic-ratelimit-requests-remaining: 40 | anthropic-ratelimit-requests-reset: 12", "served 0s 40 12s Refill=10"},
	{200, tokenBucket("900", "800", "1s") + " | x-ratelimit-limit-project-tokens: 90 | x-ratelimit-remaining-project-tokens: 70 | x-ratelimit-reset-project-tokens: 3s", "served 0s 0 0s CostRemaining=70 CostRefill=20 CostReset=3s"},
	{429, tokenBucket("900", "0", "1m"), "overloaded 0s 0 0s CostRefill=900 CostReset=1m"},
	{429, tokenBucket("900", "300", "40s"), "overloaded 1s 0 0s BackOff CostRemaining=300 CostRefill=600 CostReset=40s"},
	{403, tokenBucket("900", "0", "1m"), "overloaded 0s 0 0s CostRefill=900 CostReset=1m"},

	// A wait that a refusal names.
	{429, "Retry-After: 6 | " + requestBucket("600", "0", "1h"), "overloaded 6s 0 1h Refill=600"},
	{429, "Retry-After: 6 | " + tokenBucket("600", "0", "1h"), "overloaded 6s 0 0s CostRefill=600 CostReset=1h"},
	{429, "Retry-After: 6 | " + tokenBucket("", "0", "1h"), "overloaded 6s 0 0s CostReset=6s"},
	{503, "Retry-After-Ms: 250 | RateLimit: a;r=0;t=60", "overloaded 250ms 0 250ms"},
	{429, "Retry-After: 6 | RateLimit: a;r=3;t=60", "overloaded 6s 3 1m"},
	{429, "Retry-After: 6 | RateLimit: a;r=0;t=2", "overloaded 6s 0 2s"},
	{429, "Retry-After: 0 | RateLimit: a;r=0;t=60", "overloaded 0s 0 1m"},
	{200, "Retry-After: 6 | RateLimit: a;r=0;t=60", "served 0s 0 1m"},
	{429, "Retry-After: 3 | x-ms-retry-after-ms: 0", "overloaded 3s 0 0s"},
	{429, "Retry-After-Ms: 0", "overloaded 1s 0 0s BackOff"},
	{403, "Retry-After: 0", "overloaded 0s 0 0s"},
	{418, "Retry-After: 0", "overloaded 1s 0 0s BackOff"},
	{420, "Retry-After: 7", "served 0s 0 0s"},
	{418, "Retry-After: soon", "served 0s 0 0s"},

	// A limit of 0, as Brave Search and Okta send it.
	{200, "X-RateLimit-Limit: 50, 0 | X-RateLimit-Remaining: 49, 0 | X-RateLimit-Reset: 1, 1574023", "served 0s 49 1s"},
	{429, "X-RateLimit-Limit: 50, 0 | X-RateLimit-Remaining: 0, 0 | X-RateLimit-Reset: 1, 1574023", "overloaded 0s 0 1s"},
	{200, "X-Rate-Limit-Limit: 0 | X-Rate-Limit-Remaining: 0 | X-Rate-Limit-Reset: 60", "served 0s 0 0s"},
	{429, "X-Rate-Limit-Limit: 0 | X-Rate-Limit-Remaining: 0 | X-Rate-Limit-Reset: 60", "overloaded 0s 0 1m"},

	// Retry-After in milliseconds, as Discord's unversioned webhooks send it.
	{429, "Retry-After: 1453 | X-RateLimit-Remaining: 0 | X-RateLimit-Reset-After: 2", "overloaded 1.453s 0 2s BackOff"},
	{429, "Retry-After: 5 | X-RateLimit-Remaining: 0 | X-RateLimit-Reset-After: 1", "overloaded 5s 0 1s"},
	{429, "Retry-After: 3600 | X-RateLimit-Remaining: 0 | X-RateLimit-Reset-After: 2", "overloaded 1h 0 2s"},
	{429, "Retry-After: 1453 | X-RateLimit-Remaining: 1 | X-RateLimit-Reset-After: 2", "overloaded 1453s 1 2s"},

	// Quotas of other units.
	{200, `RateLimit-Policy: "a";q=9;qu="content-bytes", "b";q=9;qu="requests" | RateLimit: "a";r=0;t=60, "b";r=5;t=9`, "served 0s 5 9s"},
	{200, `RateLimit: "a";r=0;t=60;qu="concurrent-requests"`, "served 0s 0 0s"},
	{200, "anthropic-ratelimit-output-tokens-limit: 800 | anthropic-ratelimit-output-tokens-remaining: 200 | anthropic-ratelimit-output-tokens-reset: 45", "served 0s 0 0s"},
	{200, "anthropic-ratelimit-output-tokens-limit: 800 | anthropic-ratelimit-output-tokens-remaining: 0 | anthropic-ratelimit-output-tokens-reset: 60", "served 0s 0 0s CostRefill=800 CostReset=1m"},

	// Cached answers.
	{200, "Age: 0 | RateLimit: a;r=0;t=60", "served 0s 0 1m"},
	{200, "Age: old | RateLimit: a;r=0;t=60", "served 0s 0 1m"},
	{200, "Age: 2147483648 | RateLimit: a;r=0;t=60 | RateLimit-Remaining: 0;w=9 | " + tokenBucket("9", "0", "1m"), "served 0s 0 0s"},
	{403, "Age: 1 | RateLimit: a;r=0;t=60", "served 0s 0 0s Failed"},
	{429, "Age: 1 | RateLimit: a;r=0;t=60", "overloaded 1s 0 0s BackOff"},
	{429, "Age: 1 | Retry-After: 5", "overloaded 5s 0 0s"},

	// Reset-After beside Reset.
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1798192805 | X-RateLimit-Reset-After: 5000", "served 0s 0 5s"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1798192800 | X-RateLimit-Reset-After: 250", "served 0s 0 1s"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1798192800 | X-RateLimit-Reset-After: 0.25", "served 0s 0 250ms"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 1798192850 | X-RateLimit-Reset-After: 60", "served 0s 0 1m"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 0 | X-RateLimit-Reset-After: 60", "served 0s 0 1m"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Reset: 9999-12-31T23:59Z | X-RateLimit-Reset-After: 60", "served 0s 0 1m"},

	// A window with no reset.
	{200, "RateLimit-Remaining: 0; w=21600", "served 1s 0 0s BackOff"},
	{403, "RateLimit-Remaining: 0;w=21600", "overloaded 1s 0 0s BackOff"},
	{429, "RateLimit-Remaining: 0;w=21600 | Retry-After: 9", "overloaded 9s 0 0s"},
	{200, "RateLimit-Remaining: 0;w=60 | RateLimit-Reset: 9", "served 0s 0 9s"},
	{200, "RateLimit-Remaining: none;w=60", "served 0s 0 0s"},
	{200, "X-RateLimit-Remaining: 0 | X-RateLimit-Interval-Milliseconds: 10000", "served 1s 0 0s BackOff"},
	{200, "X-HubSpot-RateLimit-Remaining: 0 | X-HubSpot-RateLimit-Interval-Milliseconds: 10000", "served 1s 0 0s BackOff"},
	{200, "X-HubSpot-RateLimit-Remaining: 1 | X-HubSpot-RateLimit-Interval-Milliseconds: 10000", "served 0s 0 0s"},

	{429, "Retry-After: 2026-12-25T11:02+01:00", "overloaded 2m 0 0s"},
}

// responseWith has serverDate, unless the lines give a Date.
func responseWith(status int, lines string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}}
	for line := range strings.SplitSeq(lines+" | Date: "+serverDate, " | ") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			resp.Header.Add(name, value)
		}
	}
	return resp
}

func TestReadFeedbackHeaders(t *testing.T) {
	for _, c := range allCases(t) {
		if f := transport.ReadFeedback(responseWith(c.status, c.lines), nil); f != c.feedback(t) {
			t.Errorf("%+v: got %+v", c, f)
		}
	}
}

func TestReadFeedbackWholeGroup(t *testing.T) {
	for _, c := range []struct {
		status int
		lines  string
		want   bool
	}{
		{429, "Retry-After: 2 | X-RateLimit-Global: true", true},
		{429, "Retry-After: 2 | x-ratelimit-global: True", true},
		{429, "Retry-After: 2 | X-RateLimit-Scope: global", true},
		{429, "X-RateLimit-Global: true", true},
		{429, "Retry-After: 2 | X-RateLimit-Global: false", false},
		{429, "Retry-After: 2 | X-RateLimit-Scope: user", false},
		{429, "Retry-After: 2 | X-RateLimit-Scope: shared", false},
		{429, "Retry-After: 2", false},
		{200, "X-RateLimit-Global: true | X-RateLimit-Scope: global", false},
	} {
		if f := transport.ReadFeedback(responseWith(c.status, c.lines), nil); f.WholeGroup != c.want || c.want && f.Pause <= 0 {
			t.Errorf("%+v: got %+v", c, f)
		}
	}
}

func TestReadFeedbackUsesOurClockWithoutADate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := transport.ReadFeedback(responseWith(429, "Date: today | Retry-After: 2000-01-01T00:00:09Z"), nil)
		if f.Pause != 9*time.Second {
			t.Errorf("got %+v", f)
		}
	})
}

func TestReadFeedbackAllocatesNothingWithoutItsHeaders(t *testing.T) {
	for _, status := range []int{200, 403, 429, 503} {
		resp := responseWith(status, "Content-Type: text/plain")
		if n := testing.AllocsPerRun(100, func() { transport.ReadFeedback(resp, nil) }); n != 0 {
			t.Errorf("status %d: %v allocations", status, n)
		}
	}
}

// wantBounded checks what ReadFeedback makes of resp, and the wait that follows.
func wantBounded(t *testing.T, resp *http.Response) {
	t.Helper()
	f := transport.ReadFeedback(resp, nil)
	if min(f.Pause, f.Reset, f.CostReset) < 0 || min(f.Remaining, f.Refill, f.CostRemaining, f.CostRefill) < 0 ||
		f.Outcome == hostmap.Unreachable || f.Outcome != hostmap.Overloaded && f.Pause > 0 && !f.BackOff {
		t.Errorf("got %+v", f)
	}
	if wait := waitAfter(t, resp, transport.ReadFeedback, time.Minute); wait > time.Minute {
		t.Errorf("waited %v", wait)
	}
}

func TestOddHeadersStayWithinTheBound(t *testing.T) {
	const many = 20_000
	for _, value := range []string{
		"", "\x00\xff", `"`, `"\`, "Mon", "Mon,", "9223372036854775807", "9223372036854.9", "2562047h47m16s", "9999999999h",
		"9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", strings.Repeat("9", many), "0." + strings.Repeat("9", many),
		strings.Repeat(",", many), strings.Repeat("Mon,", many), strings.Repeat("99999,", many), strings.Repeat(";r=0;t=99999", many),
	} {
		for _, lines := range []string{
			"Retry-After: @ | Retry-After: @", "Retry-After-Ms: @", "RateLimit: a;r=0;t=@", "RateLimit: @",
			"RateLimit-Remaining: 0 | RateLimit-Reset: @", "RateLimit-Remaining: @ | RateLimit-Reset: @",
			"Date: @ | Retry-After: 1798192807", "Age: @", "RateLimit-Remaining: 0;@",
			"RateLimit-Remaining: 0 | RateLimit-Reset: @ | RateLimit-Reset-After: @",
			requestBucket("@", "0", "@"), tokenBucket("@", "0", "@"), tokenBucket("@", "@", "@"),
		} {
			wantBounded(t, responseWith(429, strings.ReplaceAll(lines, "@", value)))
		}
	}
	wantBounded(t, responseWith(429, strings.Repeat("RateLimit-Remaining: 0 | RateLimit-Reset: 999 | ", many)))
	wantBounded(t, &http.Response{StatusCode: 429})
}

func FuzzReadFeedback(f *testing.F) {
	for _, c := range allCases(f) {
		f.Add(c.status, c.lines)
	}
	f.Fuzz(func(t *testing.T, status int, lines string) { wantBounded(t, responseWith(status, lines)) })
}

// Each parse of the Date allocates, so the count shows whether it is read once.
func TestDateIsReadOnce(t *testing.T) {
	allocs := func(resets int) float64 {
		resp := responseWith(200, "Date: 0001-01-01T00:00:00Z | X-RateLimit-Remaining: 0")
		resp.Header.Set("X-RateLimit-Reset", strings.Repeat("1798192807,", resets))
		return testing.AllocsPerRun(1, func() { transport.ReadFeedback(resp, nil) })
	}
	if few, many := allocs(2), allocs(20_000); many > few+10 {
		t.Errorf("%v allocations for a short list, and %v for a long one", few, many)
	}
}
