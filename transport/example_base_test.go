package transport_test

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

func ExampleNewClient_settings() {
	limiter, dialer := new(hostmap.Limiter), &net.Dialer{Timeout: 5 * time.Second}
	tlsConfig, proxyURL := &tls.Config{MinVersion: tls.VersionTLS13}, &url.URL{Scheme: "http", Host: "proxy.example"}

	client := transport.NewClient(limiter)
	base := client.Transport.(*transport.Transport).Base.(*http.Transport)
	base.TLSClientConfig = tlsConfig
	base.Proxy = http.ProxyURL(proxyURL)
	base.DialContext = dialer.DialContext // must return when its context ends
}

func ExampleWrap_boundedSockets() {
	const global = 50
	limiter := hostmap.NewLimiter(hostmap.Config{Global: global})
	sign := func(next http.RoundTripper) http.RoundTripper { return next } // stands for a wrapper of your own

	inner := transport.NewClient(hostmap.NewLimiter(hostmap.Config{Global: global, PerHost: global}))
	client := transport.Wrap(&http.Client{Transport: sign(inner.Transport)}, limiter)

	client.CloseIdleConnections()
}
