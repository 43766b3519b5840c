package interop

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const global, perHost = hostmap.DefaultGlobal, hostmap.DefaultPerHost

// semaphores is the limiter that people write by hand.
type semaphores struct {
	global *semaphore.Weighted
	mu     sync.Mutex
	hosts  map[string]*semaphore.Weighted
}

func newSemaphores() *semaphores {
	return &semaphores{global: semaphore.NewWeighted(global), hosts: map[string]*semaphore.Weighted{}}
}

func (s *semaphores) host(key string) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.hosts[key]
	if h == nil {
		h = semaphore.NewWeighted(perHost)
		s.hosts[key] = h
	}
	return h
}

// acquire takes the host's slot first, so that a full host holds no global one.
func (s *semaphores) acquire(ctx context.Context, key string) (*semaphore.Weighted, error) {
	h := s.host(key)
	if err := h.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if err := s.global.Acquire(ctx, 1); err != nil {
		h.Release(1)
		return nil, err
	}
	return h, nil
}

func (s *semaphores) release(h *semaphore.Weighted) {
	s.global.Release(1)
	h.Release(1)
}

// A mapper is hostmap.Map, or a peer that does its job.
type mapper[T any] func(items []T, key func(T) string, task func(context.Context, T) (int, error)) []hostmap.Result[int]

func withMap[T any](c hostmap.Config) mapper[T] {
	return func(items []T, key func(T) string, task func(context.Context, T) (int, error)) []hostmap.Result[int] {
		return hostmap.Map(context.Background(), hostmap.NewLimiter(c), items, key, task)
	}
}

// withErrgroup uses SetLimit for the global cap, and a semaphore for each host.
func withErrgroup[T any](items []T, key func(T) string, task func(context.Context, T) (int, error)) []hostmap.Result[int] {
	ctx, s, results := context.Background(), newSemaphores(), make([]hostmap.Result[int], len(items))
	var g errgroup.Group
	g.SetLimit(global)
	for i, item := range items {
		g.Go(func() error {
			r, h := &results[i], s.host(key(item))
			if r.Err = h.Acquire(ctx, 1); r.Err == nil {
				defer h.Release(1)
				r.Value, r.Err = task(ctx, item)
			}
			return nil
		})
	}
	_ = g.Wait()
	return results
}

// withGoroutines starts a goroutine for each item, which takes two semaphores.
func withGoroutines[T any](items []T, key func(T) string, task func(context.Context, T) (int, error)) []hostmap.Result[int] {
	ctx, s, results := context.Background(), newSemaphores(), make([]hostmap.Result[int], len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() {
			h, err := s.acquire(ctx, key(item))
			if results[i].Err = err; err == nil {
				defer s.release(h)
				results[i].Value, results[i].Err = task(ctx, item)
			}
		})
	}
	wg.Wait()
	return results
}

// onHosts returns n items, each its own key, on so many hosts in turn.
func onHosts(n, hosts int) []string {
	items := make([]string, n)
	for i := range items {
		if i < hosts {
			items[i] = fmt.Sprintf("host%d.example", i)
		} else {
			items[i] = items[i-hosts]
		}
	}
	return items
}

func itself(s string) string { return s }

func nothing(context.Context, string) (int, error) { return 1, nil }
