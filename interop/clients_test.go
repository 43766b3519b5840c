package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-resty/resty/v2"
	"github.com/gocolly/colly/v2"
	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/oauth2"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

func TestRetryableHTTP(t *testing.T) {
	var failures, admissions atomic.Int64
	limiter := hostmap.NewLimiter(hostmap.Config{Observe: func(_ context.Context, e hostmap.Event) {
		if e.Kind == hostmap.Admitted {
			admissions.Add(1)
		}
	}})
	o := newOrigin(t, limiter, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/flaky" && failures.Add(1) <= 2 {
			w.WriteHeader(http.StatusBadGateway)
		}
		hello(w, r)
	})

	retrying := retryablehttp.NewClient()
	retrying.HTTPClient = transport.Wrap(retrying.HTTPClient, limiter)
	client := retrying.StandardClient()

	retrying.Logger = nil
	retrying.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration {
		testkit.Idle(t, limiter)
		return 0
	}
	must(t, getWith(client)(o.url+"/flaky"))
	if n := admissions.Load(); n != 3 {
		t.Errorf("%d admissions for 3 attempts", n)
	}
	o.crowd(perHost, getWith(client))
}

func tokenOrigin(t *testing.T) (*origin, *oauth2.Config, *oauth2.Token) {
	o := newOrigin(t, hostmap.NewLimiter(hostmap.Config{Global: 1, PerHost: 1}), func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"access_token":"fresh","expires_in":3600}`)
		} else if r.Header.Get("Authorization") != "Bearer fresh" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	config := &oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: o.url + "/token", AuthStyle: oauth2.AuthStyleInHeader}}
	return o, config, &oauth2.Token{AccessToken: "stale", RefreshToken: "refresh", Expiry: time.Unix(1, 0)}
}

func TestOAuth2RefreshesAtACapOfOne(t *testing.T) {
	o, config, token := tokenOrigin(t)
	ctx, limiter := t.Context(), o.limiter

	ctx = context.WithValue(ctx, oauth2.HTTPClient, transport.NewClient(limiter))
	client := config.Client(ctx, token)

	o.crowd(1, getWith(client))
	if _, total := o.peaks.Count(); total != crowdSize+1 {
		t.Errorf("%d requests, want one refresh and %d calls", total, crowdSize)
	}
}

// This is the order that the docs warn of: the refresh waits for the slot that
// its own request holds.
func TestOAuth2BelowTheLimiterStalls(t *testing.T) {
	o, config, token := tokenOrigin(t)
	refresher := &http.Client{Transport: &transport.Transport{Limiter: o.limiter, QueueTimeout: 50 * time.Millisecond}}
	client := transport.Wrap(config.Client(context.WithValue(t.Context(), oauth2.HTTPClient, refresher), token), o.limiter)
	if err := getWith(client)(o.url); !errors.Is(err, hostmap.ErrNotAdmitted) {
		t.Errorf("error = %v", err)
	}
	o.peaks.Want(t, 0, 0)
}

func TestResty(t *testing.T) {
	o := newOrigin(t, new(hostmap.Limiter), hello)
	limiter := o.limiter

	client := resty.NewWithClient(transport.Wrap(&http.Client{Timeout: time.Minute}, limiter))

	o.crowd(perHost, func(url string) error {
		resp, err := client.R().Get(url)
		if err == nil && resp.String() != "hello" {
			return fmt.Errorf("body %q", resp)
		}
		return err
	})
}

func TestColly(t *testing.T) {
	o := newOrigin(t, new(hostmap.Limiter), func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		for i := range crowdSize {
			fmt.Fprintf(w, `<a href="/held?%d">link</a>`, i)
		}
	})
	limiter := o.limiter

	c := colly.NewCollector(colly.Async())
	c.WithTransport(&transport.Transport{Limiter: limiter, Timeout: 10 * time.Second})
	c.SetRequestTimeout(0) // colly's own 10 s would count the time in the queue

	c.OnError(func(_ *colly.Response, err error) { t.Error(err) })
	c.OnHTML("a", func(e *colly.HTMLElement) {
		if e.Request.Depth == 1 {
			_ = e.Request.Visit(e.Attr("href"))
		}
	})
	must(t, c.Visit(o.url))
	o.letGo(perHost)
	c.Wait()
	o.peaks.Want(t, perHost, perHost)
}
