package transport_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

// Searches and GraphQL have quotas of their own, as on GitHub, and the host has one cap. If
// you use Map, give it routeOf as well. With hostmap.Key, searches that wait for
// their quota would hold all of the host's task slots.
func ExampleTransport_severalQuotas() {
	limiter := hostmap.NewLimiter(hostmap.Config{
		PerHost:   10,                      // for each route
		GroupRule: hostmap.Rule{Limit: 10}, // for all of a host's routes together
		Group:     func(key string) string { host, _, _ := strings.Cut(key, "/"); return host },
	})
	routeOf := func(link string) string {
		u, err := url.Parse(link)
		for _, route := range []string{"/search/code", "/search/", "/graphql"} {
			if err == nil && strings.HasPrefix(u.Path, route) {
				return hostmap.Key(link) + route
			}
		}
		return hostmap.Key(link)
	}
	t := &transport.Transport{Limiter: limiter, Timeout: time.Minute, Feedback: transport.ReadFeedback}
	t.Key = func(r *http.Request) string { return routeOf(r.URL.String()) }

	t.Base = quotaSpent
	tryURLs(&http.Client{Transport: t}, "https://api.example/search/a", "https://api.example/search/b", "https://api.example/users")
	// Output:
	// sent https://api.example/search/a
	// held https://api.example/search/b
	// sent https://api.example/users
}

// Each route has a bucket, as on Discord, under one rate for them all. A 429 that
// is marked as global pauses every route.
func ExampleTransport_bucketsUnderOneRate() {
	limiter := hostmap.NewLimiter(hostmap.Config{
		PerHost:   1,                                        // a bucket's size is unknown until it answers
		GroupRule: hostmap.Rule{Interval: time.Second / 48}, // 50 a second, less a margin
		Group:     func(string) string { return "bot" },
		Order:     hostmap.FinishSoonest, // or the last routes are left to run alone
	})
	t := &transport.Transport{Limiter: limiter, Timeout: time.Minute, Feedback: transport.ReadFeedback}
	t.Key = func(r *http.Request) string {
		route, _, _ := strings.Cut(r.URL.Path, "/messages") // a channel's messages share a bucket
		return r.Method + " " + route
	}

	t.Base = standIn(429, "Retry-After", "60", "X-RateLimit-Global", "true")
	tryURLs(&http.Client{Transport: t}, "https://chat.example/channels/1/messages", "https://chat.example/channels/2/messages")
	fmt.Println("paused:", !limiter.Groups()["bot"].PausedUntil.IsZero())
	// Output:
	// sent https://chat.example/channels/1/messages
	// held https://chat.example/channels/2/messages
	// paused: true
}
