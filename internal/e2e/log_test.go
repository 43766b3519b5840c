package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// A logged is a limiter and its log, on synctest's clock.
type logged struct {
	*testing.T
	limiter *hostmap.Limiter
	level   slog.LevelVar
	before  func() // each write
	text    testkit.Log
}

func withLog(t *testing.T, c hostmap.Config, test func(*logged)) {
	synctest.Test(t, func(t *testing.T) {
		l := &logged{T: t, before: func() {}}
		c.Logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: &l.level}))
		l.limiter = testkit.Limiter(t, c)
		t.Cleanup(synctest.Wait)
		test(l)
	})
}

func (l *logged) Write(p []byte) (int, error) {
	l.before()
	return l.text.Write(p)
}

// take returns the lines since the last call.
func (l *logged) take() []string {
	synctest.Wait()
	return strings.FieldsFunc(l.text.Take(), func(r rune) bool { return r == '\n' })
}

// want takes a pattern for each line.
func (l *logged) want(patterns ...string) {
	l.Helper()
	lines := l.take()
	ok := len(lines) == len(patterns)
	for i := 0; ok && i < len(lines); i++ {
		ok = regexp.MustCompile(patterns[i]).MatchString(lines[i])
	}
	if !ok {
		l.Errorf("the log has:\n%s\nwant: %q", strings.Join(lines, "\n"), patterns)
	}
}

func (l *logged) acquire(key string) hostmap.Slot {
	slot, err := l.limiter.Acquire(l.Context(), key)
	if err != nil && l.Context().Err() == nil {
		l.Error(err)
	}
	return slot
}

func (l *logged) answer(key string, times int, f hostmap.Feedback) {
	for range times {
		slot := l.acquire(key)
		slot.Report(f)
		slot.Release()
	}
}

func TestLogOfQuotasAndPauses(t *testing.T) {
	withLog(t, hostmap.Config{Group: strings.ToUpper}, func(l *logged) {
		slots := []hostmap.Slot{l.acquire("a"), l.acquire("a")}
		for _, s := range slots {
			s.Report(hostmap.Feedback{Reset: time.Hour - time.Second, Pause: time.Hour})
			s.Release()
			time.Sleep(time.Second)
		}
		l.want(`INFO.*quota is spent.* host=a until=2000-01-01T01:00:00.* for=1h0m0s`)
		l.answer("b", 1, hostmap.Feedback{Pause: time.Minute})
		l.limiter.PauseGroup("C", time.Minute)
		l.answer("d", 1, hostmap.Feedback{CostReset: time.Minute})
		l.want(`paused.* host=b .* for=1m0s`, `paused.* group=C`, `quota is spent.* host=d`)
	})
}

func TestLogOfAHostThatComesBack(t *testing.T) {
	withLog(t, hostmap.Config{GiveUpAfter: time.Hour}, func(l *logged) {
		l.answer("a", 9, hostmap.Feedback{Outcome: hostmap.Unreachable})
		l.want(`WARN.*is down.* host=a`)
		l.answer("a", 3, hostmap.Feedback{Outcome: hostmap.Served})
		l.want(`INFO.*is back.* host=a`)
		l.answer("a", 3, hostmap.Feedback{Outcome: hostmap.Unreachable})
		time.Sleep(time.Hour) // it is forgotten, which is not coming back
		l.want(`is down`)
	})
}

func TestHealthyRunLogsNothing(t *testing.T) {
	for _, level := range []slog.Level{slog.LevelInfo, slog.LevelDebug} {
		withLog(t, hostmap.Config{MaxPerHost: 16, GiveUpAfter: time.Minute}, func(l *logged) {
			l.level.Set(level)
			hostmap.Map(l.Context(), l.limiter, make([]string, 5000), strings.ToUpper, func(context.Context, string) (int, error) {
				slot := l.acquire("")
				defer slot.Release()
				time.Sleep(time.Second)
				slot.Report(hostmap.Feedback{Outcome: hostmap.Served, Remaining: 100, Refill: 500, Reset: time.Second})
				return 0, nil
			})
			if level == slog.LevelInfo {
				l.want()
			} else if lines := strings.Join(l.take(), "\n"); !strings.Contains(lines, "cap=16") {
				l.Errorf("the learned cap is not in the log:\n%s", lines)
			}
		})
	}
}

// passing is a transport of the user's own, which is not where a body is leaked.
type passing struct{ http.RoundTripper }

func (p passing) RoundTrip(req *http.Request) (*http.Response, error) {
	return p.RoundTripper.RoundTrip(req)
}

func TestLogNamesTheLineThatLeakedABody(t *testing.T) {
	for name, c := range map[string]hostmap.Config{
		"host":   {PerHost: 2},
		"global": {Global: 2},
		"group":  {Group: func(string) string { return "all" }, GroupRule: hostmap.Rule{Limit: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			withLog(t, c, func(l *logged) {
				base := testkit.HTTP1.ServeInMemory(l.T, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(large) })
				client := &http.Client{Transport: passing{&transport.Transport{Base: base, Limiter: l.limiter, StrictCaps: true}}}
				_, _, line, _ := runtime.Caller(0)
				leaked, err := client.Get("http://a.example/")
				if err != nil {
					l.Fatal(err)
				}
				defer leaked.Body.Close()
				time.Sleep(time.Minute)
				defer l.acquire("a.example").Release()
				l.want() // nothing waits
				go func() { l.acquire("a.example").Release() }()
				time.Sleep(29 * time.Second)
				l.want() // one slot is still young
				time.Sleep(time.Hour)
				l.want(fmt.Sprintf(`WARN.*unclosed response body.* hosts=a.example slots=2 held=1m30s taken_at=\S*log_test.go:%d `, line+1))
			})
		})
	}
}

func TestEveryLeakIsNamedInTheEnd(t *testing.T) {
	withLog(t, hostmap.Config{PerHost: 1}, func(l *logged) {
		for _, key := range strings.Split("abcde", "") {
			defer l.acquire(key).Release()
			go func() { l.acquire(key).Release() }()
		}
		time.Sleep(2 * time.Hour)
		l.want("hosts=", "hosts=", "hosts=", "hosts=", "hosts=")
	})
}

func TestLongTasksAreNamedOnce(t *testing.T) {
	withLog(t, hostmap.Config{}, func(l *logged) {
		hostmap.Map(l.Context(), l.limiter, make([]string, 40), strings.ToUpper, func(context.Context, string) (int, error) {
			time.Sleep(time.Minute)
			return 0, nil
		})
		l.want(`tasks wait behind others .* taken_at=\S*log_test.go`)
	})
}

func TestManyDeadHostsLogAFewLinesASecond(t *testing.T) {
	const hosts, seconds = 100_000, 10
	withLog(t, hostmap.Config{GiveUpAfter: time.Minute}, func(l *logged) {
		for i := range hosts {
			l.answer(strconv.Itoa(i), 3, hostmap.Feedback{Outcome: hostmap.Unreachable})
			if i%100 == 0 {
				time.Sleep(seconds * time.Second / (hosts / 100))
			}
		}
		time.Sleep(time.Second)
		lines := l.take()
		if told := hostsTold(lines); len(lines) > 4*(seconds+1) || told != hosts {
			l.Errorf("%d lines tell of %d hosts", len(lines), told)
		}
	})
}

func hostsTold(lines []string) (n int) {
	for _, line := range lines {
		_, count, _ := strings.Cut(line, " count=")
		more, _ := strconv.Atoi(count)
		n += max(more, 1)
	}
	return n
}

func TestBlockedLogHoldsNothingUp(t *testing.T) {
	withLog(t, hostmap.Config{Global: 1}, func(l *logged) {
		gate := make(testkit.Gate)
		l.before = func() { <-gate }
		for i := range 1000 {
			l.answer(strconv.Itoa(i), 1, hostmap.Feedback{Pause: time.Minute})
			time.Sleep(time.Second)
		}
		gate.Open()
		time.Sleep(time.Second)
		lines := l.take()
		if told := hostsTold(lines); len(lines) > 100 || told != 1000 {
			l.Errorf("%d lines tell of %d hosts", len(lines), told)
		}
	})
}

func TestLogOutlastsAPanic(t *testing.T) {
	withLog(t, hostmap.Config{}, func(l *logged) {
		l.before = func() { l.before = func() {}; panic("the handler") }
		l.limiter.Pause("a", time.Hour)
		l.want()
		l.limiter.Pause("b", time.Hour)
		l.want("host=b")
	})
}

func TestLogNamesTheLineThatHoldsTheOldestLender(t *testing.T) {
	withLog(t, hostmap.Config{PerHost: 2}, func(l *logged) {
		base := testkit.HTTP1.ServeInMemory(l.T, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(large) })
		s := &site{T: l.T, url: "http://a.example", client: transport.Wrap(&http.Client{Transport: base}, l.limiter)}
		_, _, line, _ := runtime.Caller(0)
		oldest, err := s.client.Get(s.url)
		s.must(err)
		defer oldest.Body.Close()
		for range 2 {
			defer s.get("/").Body.Close()
		}
		l.want(fmt.Sprintf(`WARN.*now borrow them.* hosts=a.example slots=2 held=1s taken_at=\S*log_test.go:%d`, line+1))
	})
}

func TestLogSaysWhatTheServerAskedFor(t *testing.T) {
	withLog(t, hostmap.Config{}, func(l *logged) {
		base := testkit.HTTP1.ServeInMemory(l.T, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", strings.TrimSuffix(r.Host, ".example"))
			w.WriteHeader(http.StatusTooManyRequests)
		})
		client := &http.Client{Transport: &transport.Transport{Base: base, Limiter: l.limiter, MaxRetryAfter: time.Minute}}
		for _, url := range []string{"http://86400.example", "http://30.example"} {
			_ = closed(client.Get(url))
		}
		l.want(`for=1m0s server_asked_for=24h0m0s$`, `for=30s$`)
	})
}
