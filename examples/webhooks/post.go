package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

// endpointKey names an endpoint without its secrets, since the limiter's errors print keys.
func endpointKey(u *url.URL) string {
	return fmt.Sprintf("%s://%s/%.8x", u.Scheme, u.Host, sha256.Sum256([]byte(u.String())))
}

func newClient(limiter *hostmap.Limiter) *http.Client {
	return &http.Client{
		Transport: &transport.Transport{
			Limiter: limiter, Timeout: 10 * time.Second, Feedback: transport.ReadFeedback,
			Key: func(r *http.Request) string { return endpointKey(r.URL) },
		},
		// A redirect could turn the POST into a GET, whose 200 would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

var errGone = errors.New("410 Gone")

// post sends an event once, and says whether a retry could help. A URL may hold a secret,
// and a server may repeat it, so the error has none of the text of either.
func post(ctx context.Context, client *http.Client, e *event) (retry bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(e.Body))
	if err != nil {
		return false, errors.New("the url is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", e.ID)
	resp, err := client.Do(req)
	if err != nil {
		return explain(err)
	}
	defer resp.Body.Close()
	code := resp.StatusCode
	switch {
	case code/100 == 2:
		return false, nil
	case code == http.StatusGone:
		return false, errGone
	}
	retry = code >= 500 || code == http.StatusRequestTimeout || code == http.StatusTooEarly ||
		transport.ReadFeedback(resp, nil).Outcome == hostmap.Overloaded
	return retry, fmt.Errorf("%d %s", code, http.StatusText(code))
}

// explain passes on only the causes that name no more than a host. Others may quote the response.
func explain(err error) (retry bool, cause error) {
	var certificate *tls.CertificateVerificationError
	var network *net.OpError
	switch {
	case errors.As(err, &certificate):
		return false, certificate
	case errors.Is(err, http.ErrSchemeMismatch):
		return false, http.ErrSchemeMismatch
	case errors.As(err, &network):
		return true, network
	case os.IsTimeout(err):
		return true, errors.New("timed out")
	}
	return true, errors.New("no valid HTTP response")
}
