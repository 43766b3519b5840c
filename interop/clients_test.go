package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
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

func TestRetryableHTTPDoesNotRetryARefusal(t *testing.T) {
	var refusals atomic.Int64
	limiter := hostmap.NewLimiter(hostmap.Config{Observe: func(context.Context, hostmap.Event) { refusals.Add(1) }})
	limiter.Pause("127.0.0.1", time.Hour)

	retrying := retryablehttp.NewClient()
	retrying.HTTPClient = transport.Wrap(retrying.HTTPClient, limiter)
	retrying.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if errors.Is(err, hostmap.ErrNotAdmitted) {
			return false, err
		}
		return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
	}
	client := retrying.StandardClient()

	retrying.Logger, retrying.RetryWaitMax = nil, 0
	retrying.HTTPClient.Transport.(*transport.Transport).QueueTimeout = time.Millisecond
	for _, want := range []int64{1, 5} {
		if err := getWith(client)("http://127.0.0.1/"); !errors.Is(err, hostmap.ErrNotAdmitted) || refusals.Swap(0) != want {
			t.Errorf("error %v, want %d attempts", err, want)
		}
		retrying.CheckRetry = retryablehttp.DefaultRetryPolicy
	}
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

func TestOAuth2BelowTheLimiterWithItsOwnClient(t *testing.T) {
	o, config, token := tokenOrigin(t)
	limiter := o.limiter

	client := transport.Wrap(config.Client(context.Background(), token), limiter)

	o.crowd(1, getWith(client))
}

func TestSignatureBelowTheLimiterIsFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signer := func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(r *http.Request) (*http.Response, error) {
				r = r.Clone(r.Context())
				r.Header.Set("Signed-At", time.Now().String())
				return next.RoundTrip(r)
			})
		}
		base := roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("Signed-At") != time.Now().String() {
				return nil, errors.New("expired")
			}
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
		limiter := new(hostmap.Limiter)

		client := &http.Client{Transport: &transport.Transport{Limiter: limiter, Base: signer(base)}}

		limiter.Pause("api.example", time.Hour)
		must(t, getWith(client)("http://api.example/"))
		limiter.Pause("api.example", time.Hour)
		client.Transport = signer(&transport.Transport{Limiter: limiter, Base: base})
		if getWith(client)("http://api.example/") == nil {
			t.Error("a signature that was added above the limiter did not expire")
		}
	})
}

func TestCollyThroughAProxy(t *testing.T) {
	o := newOrigin(t, new(hostmap.Limiter), hello)
	limiter, c := o.limiter, colly.NewCollector(colly.AllowURLRevisit())
	proxyURL, err := url.Parse(o.url)
	must(t, err)

	capped := transport.NewClient(limiter).Transport.(*transport.Transport)
	capped.Timeout = 10 * time.Second
	capped.Base.(*http.Transport).Proxy = http.ProxyURL(proxyURL)
	c.WithTransport(capped)

	visit := func(string) error { return c.Visit("http://site.example/held") }
	o.crowd(perHost, visit)

	// This is the mistake: the request is sent although its host is paused.
	must(t, c.SetProxy(o.url))
	limiter.Pause("site.example", time.Hour)
	must(t, visit(""))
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
