// Demo shows the caps at work on its own loopback servers, in two scenes.
//
// The first fetches one batch in three ways, and shows what the servers saw. The
// second compares fixed caps with learned ones, on a strong host, one that sheds
// load and a dead one. It exits with status 1 if hostlimit broke a cap in the first.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

const global, perHost = hostmap.DefaultGlobal, hostmap.DefaultPerHost

type results = []hostmap.Result[string]

func main() {
	err := showCaps(os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	showLearning(os.Stdout)
}

// showCaps is the first scene.
func showCaps(out io.Writer) error {
	f := newFarm()
	defer f.close()
	urls := f.batch()
	fmt.Fprintf(out, "%d URLs on %d hosts, the slow host's first. The caps are %d in all and %d a host.\n",
		len(urls), len(f.servers), global, perHost)
	fmt.Fprintf(out, "Each column is %v, and shows the most requests that a server had open (# is 10 or more).\n", column)

	ours := f.measure(urls, withHostlimit)
	ours.print(out, "hostlimit: Map and the capped client")
	f.measure(urls, workerPool(global)).print(out, "A plain worker pool: it floods one host")
	f.measure(urls, workerPool(perHost)).print(out, "The pool with a semaphore for each host: the slow host holds up the rest")
	return ours.check()
}

func withHostlimit(urls []string) results {
	limiter := hostmap.NewLimiter(hostmap.Config{Global: global, PerHost: perHost})
	client := transport.NewClient(limiter)
	defer client.CloseIdleConnections()
	return hostmap.Map(context.Background(), limiter, urls, hostmap.Key,
		func(ctx context.Context, url string) (string, error) { return fetch(ctx, client, url) })
}

// workerPool lets at most hostCap of its workers use one host at a time.
func workerPool(hostCap int) func([]string) results {
	return func(urls []string) results {
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: global}}
		defer client.CloseIdleConnections()
		semaphores := map[string]chan struct{}{}
		queue := make(chan int, len(urls))
		for i, url := range urls {
			semaphores[hostmap.Key(url)] = make(chan struct{}, hostCap)
			queue <- i
		}
		close(queue)

		got := make(results, len(urls))
		var workers sync.WaitGroup
		for range global {
			workers.Go(func() {
				for i := range queue {
					semaphore := semaphores[hostmap.Key(urls[i])]
					semaphore <- struct{}{}
					got[i].Value, got[i].Err = fetch(context.Background(), client, urls[i])
					<-semaphore
				}
			})
		}
		workers.Wait()
		return got
	}
}

func fetch(ctx context.Context, client *http.Client, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), errors.Join(err, resp.Body.Close())
}
