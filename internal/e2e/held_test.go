package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// These programs hold one body open while they send another request. All of them finish
// with plain net/http.

func TestPagingWithDeferredCloses(t *testing.T) {
	const pages = 40
	onEveryFarm(t, func(w http.ResponseWriter, r *http.Request) {
		flush(w, `{"Page":`+r.URL.RawQuery+"}")
		time.Sleep(time.Millisecond) // so that the decoder cannot see the end
	}, func(f *farm) {
		f.run(crowd, func(int) error {
			for i := range pages {
				resp, err := f.client.Get(f.url + "?" + strconv.Itoa(i))
				if err != nil {
					return err
				}
				defer resp.Body.Close()
				var got struct{ Page int }
				err = json.NewDecoder(resp.Body).Decode(&got)
				if err != nil || got.Page != i {
					return fmt.Errorf("page %d came as %d: %w", i, got.Page, err)
				}
			}
			time.Sleep(latency) // or the last Close would leave its handler running
			return nil
		})
		f.peaks.Want(f, f.perHost, f.perHost)
	})
}

func TestErrorBodiesThatAreNeverClosed(t *testing.T) {
	var served atomic.Int64
	onEveryFarm(t, func(w http.ResponseWriter, r *http.Request) {
		if served.Add(1)%20 == 0 {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "ok")
	}, func(f *farm) {
		batch := func(leaks bool) time.Duration {
			return f.run(crowd, func(int) error {
				for range 8 {
					resp, err := f.client.Get(f.url)
					if err != nil {
						return err
					}
					if resp.StatusCode == http.StatusOK || !leaks {
						_, _ = io.Copy(io.Discard, resp.Body)
						_ = resp.Body.Close()
					}
				}
				return nil
			})
		}
		tidy := batch(false)
		f.wantTime(batch(true), tidy, tidy*12/10)
		f.peaks.Want(f, f.perHost, f.perHost)
	})
}

func TestTokenRefreshWhileThe401sAreOpen(t *testing.T) {
	onEveryFarm(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" || r.URL.RawQuery == "fresh" {
			_, _ = io.WriteString(w, "fresh")
			return
		}
		http.Error(w, "expired", http.StatusUnauthorized)
	}, func(f *farm) {
		refresh := sync.OnceValues(func() (string, error) { return f.fetch(context.Background(), f.url+"/token") })
		tokens := make(chan struct{}, 1) // a mutex would stop the bubble's clock
		f.run(crowd, func(int) error {
			denied, err := f.client.Get(f.url)
			if err != nil {
				return err
			}
			defer denied.Body.Close()
			tokens <- struct{}{}
			token, _ := refresh()
			<-tokens
			text, err := f.fetch(context.Background(), f.url+"?"+token)
			if text != "fresh" {
				return fmt.Errorf("got %q: %w", text, err)
			}
			return nil
		})
		f.peaks.Want(f, f.perHost, f.perHost)
	})
}

func TestRequestInsideCheckRedirect(t *testing.T) {
	onEveryFarm(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
		}
	}, func(f *farm) {
		f.client.CheckRedirect = func(*http.Request, []*http.Request) error { return closed(f.client.Get(f.url + "/robots.txt")) }
		f.run(crowd, func(int) error { return closed(f.client.Get(f.url + "/moved")) })
		f.peaks.Want(f, f.perHost, f.perHost)
	})
}

// copyBlob pipes a download into an upload.
func (f *farm) copyBlob(from, to string) error {
	resp, err := f.client.Get(from)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return f.put(to, resp.Body)
}

// rounds returns how long it may take if so many standstills each cost about a second.
func rounds(n, atOnce int) time.Duration {
	return time.Duration((n+atOnce-1)/atOnce) * (time.Second + 10*latency)
}

var twoMegabytes = slices.Repeat(large, 4)[:2_000_000]

func TestDownloadsPipedIntoUploads(t *testing.T) {
	onEveryFarm(t, store(twoMegabytes), func(f *farm) {
		f.wantTime(f.run(crowd, func(int) error { return f.copyBlob(f.url, f.url) }), time.Second, rounds(crowd, f.perHost))
		f.peaks.Want(f, 2*f.perHost, 2*f.perHost)
	})
}

func TestDownloadsFromSixHostsPipedIntoASeventh(t *testing.T) {
	onEveryFarm(t, store(twoMegabytes), func(f *farm) {
		took := f.run(crowd, func(i int) error { return f.copyBlob(fmt.Sprintf("http://%d.example", i%6), f.url) })
		f.wantTime(took, 0, rounds(crowd, f.global)+2*crowd*latency)
		f.peaks.Within(f, 2*f.global, f.perHost)
	})
}

func TestDownloadsPipedIntoUploadsUnderAGroupsCap(t *testing.T) {
	c := hostmap.Config{Group: func(string) string { return "all" }, GroupRule: hostmap.Rule{Limit: 3}}
	onFarm(t, testkit.HTTP1, c, store(large), func(f *farm) {
		took := f.run(crowd, func(i int) error { return f.copyBlob(fmt.Sprintf("http://%d.example", i%6), f.url) })
		f.wantTime(took, time.Second, rounds(crowd, 3))
		f.peaks.Within(f, 6, 3)
	})
}

// The goroutine that copies reads once more after the upload has begun to wait.
func TestDownloadsCopiedThroughAPipe(t *testing.T) {
	onEveryFarm(t, store(large), func(f *farm) {
		f.wantTime(f.run(8, func(int) error {
			resp, err := f.client.Get(f.url)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			r, w := io.Pipe()
			time.AfterFunc(time.Millisecond, func() { _, err := io.Copy(w, resp.Body); w.CloseWithError(err) })
			return f.put(f.url, r)
		}), time.Second, rounds(8, f.perHost))
	})
}

// Each worker's next download arrives later than the uploads that wait. If those took
// the loans, twice the cap would be idle, and nothing would move for a minute.
func TestWorkersThatCopyManyBlobsNeverWaitAMinute(t *testing.T) {
	for seed := range uint64(4) {
		var mu sync.Mutex
		rng := rand.New(rand.NewPCG(seed, 0))
		work := func(most int) {
			mu.Lock()
			d := time.Duration(rng.IntN(most)) * time.Millisecond
			mu.Unlock()
			time.Sleep(d)
		}
		onFarm(t, testkit.HTTP1, hostmap.Config{PerHost: 2}, func(w http.ResponseWriter, r *http.Request) {
			work(300)
			store(large)(w, r)
		}, func(f *farm) {
			f.wantTime(f.run(12, func(int) (err error) {
				for i := 0; i < 5 && err == nil; i++ {
					work(3000)
					err = f.copyBlob(f.url, f.url)
				}
				return err
			}), 0, time.Minute)
		})
	}
}

// A lazyDownload sends its request when it is first read.
type lazyDownload struct {
	open func() (*http.Response, error)
	resp *http.Response
}

func (d *lazyDownload) Read(p []byte) (n int, err error) {
	if d.resp == nil {
		d.resp, err = d.open()
		if err != nil {
			return 0, err
		}
	}
	n, err = d.resp.Body.Read(p)
	if err != nil {
		_ = d.resp.Body.Close()
	}
	return n, err
}

func TestUploadWhoseBodySendsARequest(t *testing.T) {
	onEveryFarm(t, store(large), func(f *farm) {
		f.wantTime(f.run(crowd, func(int) error {
			return f.put(f.url, &lazyDownload{open: func() (*http.Response, error) { return f.client.Get(f.url) }})
		}), time.Second, rounds(crowd, f.perHost))
		f.peaks.Within(f, 2*f.perHost, 2*f.perHost)
	})
}

func TestUploadThatWaitsForItselfKeepsToItsTimeout(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		onFarm(t, p, capsOfOne, store([]byte("small")), func(f *farm) {
			f.transport.StrictCaps, f.transport.Timeout = true, time.Hour
			f.wantTime(f.run(1, func(int) error {
				wantTimeout(f.T, f.put(f.url, &lazyDownload{open: func() (*http.Response, error) { return f.client.Get(f.url) }}), false)
				return nil
			}), time.Hour, time.Hour+time.Second)
		})
	})
}

func TestLargeBodiesThatAreNeverReadOrClosed(t *testing.T) {
	threeMegabytes := slices.Repeat(large, 5)
	onEveryFarm(t, store(threeMegabytes), func(f *farm) {
		leaked := make([]*http.Response, crowd)
		took := f.run(crowd, func(i int) (err error) {
			leaked[i], err = f.client.Get(f.url)
			return err
		})
		minutes := time.Duration((crowd - 1) / f.perHost)
		f.wantTime(took, minutes*time.Minute, minutes*(time.Minute+2*time.Second))
		_, err := io.Copy(&matcher{threeMegabytes}, leaked[0].Body) // it can still be read
		f.must(err)
		for _, resp := range leaked {
			_ = resp.Body.Close()
		}
	})
}

func eventsOrCall(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/events" {
		w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
		flush(w, "data: 1\n\n")
		<-r.Context().Done()
	}
}

func TestSubscriptionsHoldNoSlot(t *testing.T) {
	onEveryFarm(t, eventsOrCall, func(f *farm) {
		for range crowd {
			defer f.get("/events").Body.Close()
		}
		f.wantTime(f.run(1, func(int) error { return closed(f.client.Get(f.url)) }), latency, latency)
	})
}

func TestWhichEventStreamsCount(t *testing.T) {
	for name, c := range map[string]struct {
		method string
		set    func(*transport.Transport)
	}{
		"POST":             {http.MethodPost, func(*transport.Transport) {}},
		"StrictCaps":       {http.MethodGet, func(tr *transport.Transport) { tr.StrictCaps = true }},
		"ReleaseAtHeaders": {http.MethodGet, func(tr *transport.Transport) { tr.ReleaseAtHeaders = func(*http.Response) bool { return false } }},
	} {
		t.Run(name, func(t *testing.T) {
			onFarm(t, testkit.HTTP2, capsOfOne, eventsOrCall, func(f *farm) {
				c.set(f.transport)
				defer f.open(f.Context(), c.method, "/events").Body.Close()
				f.wantInFlight(1)
			})
		})
	}
}

// cloning is a wrapper that sends a copy of each request, as most do.
type cloning struct{ http.RoundTripper }

func (c cloning) RoundTrip(req *http.Request) (*http.Response, error) {
	return c.RoundTripper.RoundTrip(req.Clone(req.Context()))
}

func TestOneLimiterTwiceInAChain(t *testing.T) {
	onEveryFarm(t, store([]byte("ok")), func(f *farm) {
		f.client = transport.Wrap(&http.Client{Transport: cloning{f.transport}}, f.limiter)
		took := f.run(crowd, func(int) error { _, err := f.fetch(context.Background(), f.url); return err })
		each := time.Duration((crowd+f.perHost-1)/f.perHost) * latency
		f.wantTime(took, each, each)
		f.peaks.Want(f, f.perHost, f.perHost)
	})
}

func TestInnerTransportOfAChainStillReadsTheHeaders(t *testing.T) {
	onFarm(t, testkit.HTTP1, capsOfOne, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "30")
		w.WriteHeader(http.StatusTooManyRequests)
	}, func(f *farm) {
		f.transport.Feedback = transport.ReadFeedback
		f.client = transport.Wrap(&http.Client{Transport: cloning{f.transport}}, f.limiter)
		f.wantTime(f.run(2, func(int) error { return closed(f.client.Get(f.url)) }), 30*time.Second, 31*time.Second)
	})
}

// The context that the base saw lets a request pass the caps, and ends with the body.
func TestResponsesRequestHasTheCallersContext(t *testing.T) {
	onFarm(t, testkit.HTTP1, capsOfOne, store(large), func(f *farm) {
		f.transport.Base = cloning{f.base}
		first := f.get("/")
		second, err := f.send(first.Request.Context(), http.MethodGet, f.url)
		f.must(err)
		f.wantInFlight(2)
		f.must(errors.Join(first.Body.Close(), second.Body.Close(), first.Request.Context().Err()))
	})
}

// This one has real sockets and a real clock.
func TestHeldBodiesOnLoopback(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		t.Parallel()
		f := &farm{site: newSite(t, p, hostmap.Config{}, store(twoMegabytes))}
		f.wantTime(f.run(8, func(int) error { return f.copyBlob(f.url, f.url) }), 0, 30*time.Second)
		f.wantRest(f.get("/").Body, string(twoMegabytes))
	})
}

// A oneLease is a coordinator for a fleet that allows one request at a time.
type oneLease struct{ taken atomic.Bool }

func (*oneLease) Join(*hostmap.Member)                {}
func (*oneLease) Pause(hostmap.Target, time.Duration) {}
func (*oneLease) Resume(hostmap.Target)               {}

func (c *oneLease) Exchange(b hostmap.Batch) []hostmap.LeaseReply {
	replies := make([]hostmap.LeaseReply, len(b.Requests))
	for i := range replies {
		if c.taken.Swap(true) {
			replies[i].RetryIn = 100 * time.Millisecond
		} else {
			replies[i].Release = func() { c.taken.Store(false) }
		}
	}
	return replies
}

func TestHeldBodiesInAFleet(t *testing.T) {
	fleet := new(oneLease)
	onFarm(t, testkit.HTTP1, hostmap.Config{Coordinator: fleet}, store(large), func(f *farm) {
		f.wantTime(f.run(5, func(int) error { return f.copyBlob(f.url, f.url) }), time.Second, rounds(5, 1))

		// A process cannot see who waits in another, so its idle request goes after a minute.
		defer f.get("/").Body.Close()
		other := transport.Wrap(&http.Client{Transport: f.base}, hostmap.NewLimiter(hostmap.Config{Coordinator: fleet}))
		f.wantTime(f.run(1, func(int) error { return closed(other.Get(f.url)) }), time.Minute, time.Minute+2*time.Second)
	})
}

// The two ends of each pipe send their requests at the same moment, in either order.
func TestPipesWhoseEndsStartTogether(t *testing.T) {
	onEveryFarm(t, store(large), func(f *farm) {
		f.wantTime(f.run(20, func(i int) error {
			time.Sleep(time.Duration(10 * i))
			r, w := io.Pipe()
			go func() {
				time.Sleep(time.Duration(i % 3))
				resp, err := f.client.Get(f.url)
				if err == nil {
					_, err = io.Copy(w, resp.Body)
				}
				w.CloseWithError(closed(resp, err))
			}()
			time.Sleep(time.Nanosecond)
			return f.put(f.url, r)
		}), 0, rounds(20, 1))
	})
}

func TestInnerTransportOfAChainKeepsItsOtherSettings(t *testing.T) {
	onFarm(t, testkit.HTTP1, capsOfOne, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/watch" {
			stall(nil)(w, r)
		} else {
			time.Sleep(time.Hour)
		}
	}, func(f *farm) {
		f.transport.StallTimeout = -1
		f.transport.ReleaseAtHeaders = func(r *http.Response) bool { return r.Request.URL.Path == "/watch" }
		f.client = transport.Wrap(&http.Client{Transport: cloning{f.transport}}, f.limiter)
		defer f.get("/watch").Body.Close()
		f.wantInFlight(0)
		f.run(2, func(int) error { return closed(f.client.Get(f.url)) })
	})
}

func TestReadAheadLetsAnUploadGoOnAfterAnEarlyAnswer(t *testing.T) {
	var received atomic.Int64
	onFarm(t, testkit.HTTP1, capsOfOne, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Content-Length", "2")
		flush(w, "ok")
		n, _ := io.Copy(io.Discard, r.Body)
		received.Store(n)
	}, func(f *farm) {
		_, err := f.client.Post(f.url, "", dawdler{bytes.NewReader(large), time.Second})
		f.must(err)
		time.Sleep(time.Hour)
		f.wantInFlight(0)
		if received.Load() != int64(len(large)) {
			f.Errorf("the server got %d bytes", received.Load())
		}
	})
}
