package redislimit_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// The entries are spelled out as version 1 of the layout has them, and must never be changed.
func TestEntriesOfLayoutOneAreHonoured(t *testing.T) {
	const process, hour = "ABCDEFGHIJKLMNOP", 3_600_000
	lease := func(key string) func(time.Time) []any {
		return func(now time.Time) []any { return []any{"ZADD", prefix + key, now.UnixMilli() + hour, process + ":1"} }
	}
	pause := func(key string) func(time.Time) []any {
		return func(time.Time) []any { return []any{"SET", prefix + key, "1", "PX", hour} }
	}
	bucket := func(key string) func(time.Time) []any {
		return func(now time.Time) []any { return []any{"SET", prefix + key, now.UnixMicro(), "PX", hour} }
	}
	line := func(key, tokens string) func(time.Time) []any {
		return func(now time.Time) []any {
			return []any{"HSET", prefix + key, process, fmt.Sprint(now.UnixMilli()-1000, " ", now.UnixMilli()+hour, tokens)}
		}
	}
	entries := map[string]func(time.Time) []any{
		"the fleet's lease": lease("fleet:0"), "a host's lease": lease("host:0:a"), "a group's lease": lease("group:0:g"),
		"a host's pause": pause("pause:a"), "a group's pause": pause("grouppause:g"),
		"a host's bucket": bucket("pace:0:a"), "a group's bucket": bucket("grouppace:0:g"),
		"the fleet's line": line("fleetline:0", ""), "a host's line": line("hostline:0:a", " 1"), "a group's line": line("groupline:0:g", " 1"),
	}
	for name, entry := range entries {
		t.Run(name, func(t *testing.T) {
			s := anyServer(t)
			limiter := func() *hostmap.Limiter {
				l := testkit.Limiter(t, hostmap.Config{
					Global: 1, PerHost: 1, Interval: time.Hour, Group: func(string) string { return "g" },
					Coordinator: redislimit.New(s.client(), redislimit.Options{}),
				})
				l.SetGroupRule("g", hostmap.Rule{Limit: 1, Interval: time.Hour})
				return l
			}
			// Without the entry, the host is open. This comes first, since a limiter that was denied
			// may still have a call on its way, which would take the hour's token from an empty server.
			acquire(t, limiter(), "a").Release()
			must(t, s.admin.FlushAll(t.Context()).Err())

			now, err := s.admin.Time(t.Context()).Result()
			must(t, err)
			command := entry(now)
			must(t, s.admin.Do(t.Context(), command...).Err())
			wantClosed(t, limiter(), "a", moment)
		})
	}
}

func TestResumeOfLayoutOneIsHeard(t *testing.T) {
	s := anyServer(t)
	l := testkit.Limiter(t, hostmap.Config{Group: func(string) string { return "g" }, Coordinator: redislimit.New(s.client(), redislimit.Options{})})
	l.Pause("a", time.Hour)
	l.PauseGroup("g", time.Hour)
	must(t, s.admin.Del(t.Context(), prefix+"pause:a", prefix+"grouppause:g").Err())
	now, err := s.admin.Time(t.Context()).Result()
	at := float64(now.Add(moment).UnixMicro())
	must(t, errors.Join(err, s.admin.ZAdd(t.Context(), prefix+"resumed", redis.Z{Score: at, Member: "a"}, redis.Z{Score: at, Member: "\x00g"}).Err()))
	acquire(t, l, "a").Release()
}
