package hostmap_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// host reads an item's host from its first letter: "a2" is on host "a".
func host(item string) string { return item[:1] }

func echo(_ context.Context, item string) (string, error) { return item, nil }

func acquire(t *testing.T, l *hostmap.Limiter, key string) hostmap.Slot {
	t.Helper()
	slot, err := l.Acquire(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return slot
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func equalSlices[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// A stage runs named items under a limiter, in a synctest bubble. Each holds
// its slot until it is told to finish.
type stage struct {
	*testing.T
	l     *hostmap.Limiter
	tasks bool // through Map, not Acquire
	begun time.Time

	mu      sync.Mutex
	running map[string]chan struct{}
	started map[string]time.Duration
	errs    map[string]error
}

// onStage runs a script once for Acquire callers and once for tasks.
func onStage(t *testing.T, c hostmap.Config, script func(*stage)) {
	t.Run("Acquire", func(t *testing.T) { play(t, c, false, script) })
	t.Run("Map", func(t *testing.T) { play(t, c, true, script) })
}

func play(t *testing.T, c hostmap.Config, tasks bool, script func(*stage)) {
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Limiter(t, c)
		t.Cleanup(synctest.Wait) // t.Context has ended by then, and so does the work
		script(&stage{
			T: t, l: l, tasks: tasks, begun: time.Now(),
			running: map[string]chan struct{}{}, started: map[string]time.Duration{}, errs: map[string]error{},
		})
	})
}

func (s *stage) arrive(items ...string) { s.arriveWith(s.Context(), items...) }

func (s *stage) arriveWith(ctx context.Context, items ...string) {
	for _, item := range items {
		go func() {
			err := s.do(ctx, item)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.errs[item] = err
		}()
		synctest.Wait()
	}
}

func (s *stage) do(ctx context.Context, item string) error {
	if s.tasks {
		return hostmap.Map(ctx, s.l, []string{item}, host, s.hold)[0].Err
	}
	slot, err := s.l.Acquire(ctx, host(item))
	if err == nil {
		defer slot.Release()
		_, err = s.hold(ctx, item)
	}
	return err
}

func (s *stage) hold(_ context.Context, item string) (string, error) {
	gate := make(chan struct{})
	s.mu.Lock()
	s.running[item], s.started[item] = gate, time.Since(s.begun)
	s.mu.Unlock()
	select {
	case <-gate:
	case <-s.Context().Done():
	}
	return item, nil
}

func (s *stage) finish(items ...string) {
	s.Helper()
	for _, item := range items {
		synctest.Wait()
		s.mu.Lock()
		gate := s.running[item]
		delete(s.running, item)
		s.mu.Unlock()
		if gate == nil {
			s.Fatalf("%s is not running", item)
		}
		close(gate)
	}
	synctest.Wait()
}

// want takes the running items in sorted order.
func (s *stage) want(items ...string) {
	s.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	for item := range s.running {
		got = append(got, item)
	}
	slices.Sort(got)
	equalSlices(s.T, "running", got, items...)
}

func (s *stage) wantStart(item string, at time.Duration) {
	s.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got, ok := s.started[item]; !ok || got != at {
		s.Errorf("%s started: %v, at %v; want %v", item, ok, got, at)
	}
}

func (s *stage) errorOf(item string) error {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.errs[item]
}
