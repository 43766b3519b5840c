package e2e

import (
	"bufio"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// A prefork host gives each connection a worker for as long as it is kept alive.
// Further connections wait in the accept queue, while the kept ones stay quick.
type prefork struct {
	workers          int
	latency, timeout time.Duration // the timeout is the client's
}

// serve has Apache's defaults for MaxKeepAliveRequests and KeepAliveTimeout.
func (p prefork) serve(conn net.Conn, rng *rand.Rand) {
	const requests, idle = 100, 5 * time.Second
	defer conn.Close()
	in := bufio.NewReader(conn)
	for i := range requests {
		_ = conn.SetReadDeadline(time.Now().Add(idle))
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		time.Sleep(time.Duration(float64(p.latency) * simhost.LogNormal(0.05)(rng, 0)))
		resp := http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, ProtoMinor: 1, Request: req, Close: i == requests-1}
		_ = resp.Write(conn) // the next read fails too
	}
}

// run keeps requests waiting for as long as 600 of them would take in a row.
func (p prefork) run(t *testing.T, c hostmap.Config, seed uint64) (served, failed int64) {
	synctest.Test(t, func(t *testing.T) {
		var wg, conns sync.WaitGroup
		var dials atomic.Uint64
		busy := make(chan struct{}, p.workers)
		base := &http.Transport{MaxIdleConnsPerHost: simhost.Ceiling, DialContext: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			conns.Go(func() {
				busy <- struct{}{}
				p.serve(server, rand.New(rand.NewPCG(seed, dials.Add(1))))
				<-busy
			})
			return client, nil
		}}
		client := &http.Client{Transport: &transport.Transport{Base: base, Limiter: testkit.Limiter(t, c), Timeout: p.timeout}}
		ctx, cancel := context.WithTimeout(t.Context(), 600*p.latency)
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://a.example/", nil)
		for range simhost.Backlog {
			wg.Go(func() {
				for ctx.Err() == nil {
					resp, err := client.Do(req)
					if err == nil {
						_, _ = io.Copy(io.Discard, resp.Body)
						resp.Body.Close()
						atomic.AddInt64(&served, 1)
					} else if ctx.Err() == nil {
						atomic.AddInt64(&failed, 1)
					}
				}
			})
		}
		wg.Wait()
		synctest.Wait()
		base.CloseIdleConnections()
		conns.Wait()
	})
	return served, failed
}

// Single runs differ much, with the order in which goroutines wake, so the test adds them up.
func TestLearnedCapOfAHostWhoseWorkersKeepTheirConnections(t *testing.T) {
	const ms = time.Millisecond
	var fixed, served, failed int64
	for _, p := range []prefork{
		{8, 200 * ms, 2 * time.Second}, {8, 200 * ms, 5 * time.Second}, {8, 200 * ms, 10 * time.Second},
		{5, 50 * ms, 2 * time.Second}, {20, 500 * ms, 10 * time.Second}, {12, 100 * ms, 3 * time.Second},
	} {
		for seed := range max(*learnedSeeds, 1) {
			base, _ := p.run(t, hostmap.Config{}, seed)
			good, bad := p.run(t, learning, seed)
			t.Logf("%d workers of %v, timeout %v: %d served and %d timed out; the fixed cap served %d", p.workers, p.latency, p.timeout, good, bad, base)
			fixed, served, failed = fixed+base, served+good, failed+bad
		}
	}
	share := float64(failed) / float64(served+failed)
	if share > 0.025 || served < fixed {
		t.Errorf("%.1f%% timed out, and %d were served against the fixed cap's %d", 100*share, served, fixed)
	}
}
