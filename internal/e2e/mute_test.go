package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

func muteOrWell(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasPrefix(r.Host, "mute"):
		<-r.Context().Done()
	case r.URL.Path == "/trickle":
		for range 30 {
			flush(w, "x")
			time.Sleep(time.Minute)
		}
	}
}

// mutesFirst has many URLs on six mute hosts, and then the healthy ones.
func mutesFirst() (urls []string, healthy int64) {
	for i := range 120 {
		urls = append(urls, fmt.Sprintf("http://mute%d.example/", i%6))
	}
	for i := range 200 {
		urls = append(urls, fmt.Sprintf("http://well%d.example/", i%10))
	}
	return urls, 200
}

func TestMuteHostsStopOthersForTenMinutes(t *testing.T) {
	type fetch = func(context.Context, string) (string, error)
	ways := map[string]func(context.Context, *farm, []string, fetch){
		"requests": func(ctx context.Context, _ *farm, urls []string, get fetch) {
			var wg sync.WaitGroup
			for _, url := range urls {
				wg.Go(func() { _, _ = get(ctx, url) })
				synctest.Wait()
			}
			wg.Wait()
		},
		"Map": func(ctx context.Context, f *farm, urls []string, get fetch) {
			hostmap.Map(ctx, f.limiter, urls, hostmap.Key, get)
		},
		"Map, without the tasks' context": func(ctx context.Context, f *farm, urls []string, get fetch) {
			hostmap.Map(ctx, f.limiter, urls, hostmap.Key, func(_ context.Context, url string) (string, error) { return get(ctx, url) })
		},
		"nested Maps": func(ctx context.Context, f *farm, urls []string, get fetch) {
			hostmap.Map(ctx, f.limiter, urls, hostmap.Key, func(ctx context.Context, url string) (string, error) {
				return "", hostmap.Map(ctx, f.limiter, []string{url}, strings.ToUpper, get)[0].Err
			})
		},
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
				onFarm(t, p, hostmap.Config{}, muteOrWell, func(f *farm) {
					urls, healthy := mutesFirst()
					ctx, cancel := context.WithCancel(f.Context())
					defer time.AfterFunc(time.Hour, cancel).Stop()
					var served, failed atomic.Int64
					way(ctx, f, urls, func(ctx context.Context, url string) (string, error) {
						text, err := f.fetch(ctx, url)
						if errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), "set Timeout, StallTimeout or a deadline") {
							failed.Add(1)
						}
						if err == nil && served.Add(1) == healthy {
							f.wantTime(time.Since(f.began), 10*time.Minute, 10*time.Minute+5*time.Second)
							cancel()
						}
						return text, err
					})
					if served.Load() != healthy || failed.Load() != 20 {
						f.Errorf("%d were served and %d failed", served.Load(), failed.Load())
					}
				})
			})
		})
	}
}

// A second request waits behind the first in each case but one.
func TestWhichSilentRequestsAreLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		set             func(*transport.Transport)
		deadline, alone bool
	}{
		"one that stops nobody": {alone: true},
		"a deadline":            {deadline: true},
		"Timeout":               {set: func(tr *transport.Transport) { tr.Timeout = 2 * time.Hour }},
		"StallTimeout":          {set: func(tr *transport.Transport) { tr.StallTimeout = 2 * time.Hour }},
		"negative StallTimeout": {set: func(tr *transport.Transport) { tr.StallTimeout = -1 }},
	} {
		t.Run(name, func(t *testing.T) {
			onFarm(t, testkit.HTTP1, hostmap.Config{PerHost: 1}, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) }, func(f *farm) {
				if c.set != nil {
					c.set(f.transport)
				}
				ctx := f.Context()
				if c.deadline {
					limited, cancel := context.WithTimeout(ctx, 3*time.Hour)
					defer cancel()
					ctx = limited
				}
				f.run(2, func(i int) error {
					url := f.url
					if c.alone {
						url = fmt.Sprintf("http://%d.example", i)
					}
					_, err := f.fetch(ctx, url)
					return err
				})
			})
		})
	}
}

func TestSilentRequestGoesOnWhileAnotherOfItsCapMoves(t *testing.T) {
	for _, tasks := range []bool{false, true} {
		onFarm(t, testkit.HTTP1, hostmap.Config{Global: 2}, muteOrWell, func(f *farm) {
			urls := []string{"http://mute.example", f.url + "/trickle", f.url}
			ctx, cancel := context.WithCancel(f.Context())
			get := func(ctx context.Context, url string) (string, error) {
				text, err := f.fetch(ctx, url)
				if url == f.url {
					cancel()
				}
				if errors.Is(err, context.DeadlineExceeded) {
					f.Errorf("%s: %v", url, err)
				}
				return text, err
			}
			if tasks {
				hostmap.Map(ctx, f.limiter, urls, hostmap.Key, get)
			} else {
				f.run(len(urls), func(i int) error {
					time.Sleep(time.Duration(i))
					_, _ = get(ctx, urls[i])
					return nil
				})
			}
			f.wantTime(time.Since(f.began), 30*time.Minute, 31*time.Minute)
		})
	}
}

func TestSlowUploadIsNotSilent(t *testing.T) {
	onFarm(t, testkit.HTTP1, capsOfOne, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, dawdler{r.Body, 20 * time.Second})
	}, func(f *farm) {
		took := f.run(2, func(int) error { return f.put(f.url, strings.NewReader(string(large))) })
		f.wantTime(took, 40*time.Minute, 2*time.Hour)
	})
}

func TestMuteHostGetsItsCapBackWhenItAnswers(t *testing.T) {
	var began atomic.Int64
	onFarm(t, testkit.HTTP1, hostmap.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		if began.Add(1) <= hostmap.DefaultPerHost {
			<-r.Context().Done()
		}
	}, func(f *farm) {
		errs := make([]error, 4+1+4)
		took := f.run(len(errs), func(i int) error { errs[i] = closed(f.client.Get(f.url)); return nil })
		f.wantTime(took, 10*time.Minute+2*latency, 10*time.Minute+2*time.Second)
		if failed := slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(failed) != 4 {
			f.Errorf("errors: %v", failed)
		}
		if limit := f.limiter.Hosts()["a.example"].Limit; limit == 1 {
			f.Error("the host still has one slot")
		}
	})
}
