// Package testkit holds what the tests of all the modules share.
package testkit

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

// patience bounds a wait that only a failing test sits out.
const patience = 20 * time.Second

// Main runs a package's tests, and fails them if they leave a goroutine behind
// whose stack shows none of the allowed names.
func Main(m *testing.M, allowed ...string) {
	code := m.Run()
	allowed = append(allowed, "testkit.Main", "os/signal.") // fuzzing starts the second
	var leaked []string
	if code == 0 && !poll(func() bool { leaked = goroutinesExcept(allowed); return len(leaked) == 0 }) {
		fmt.Printf("FAIL: goroutines left behind:\n\n%s\n", strings.Join(leaked, "\n\n"))
		code = 1
	}
	os.Exit(code)
}

func goroutinesExcept(allowed []string) (stacks []string) {
	buf := make([]byte, 1<<20)
next:
	for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
		for _, name := range allowed {
			if strings.Contains(stack, name) {
				continue next
			}
		}
		stacks = append(stacks, stack)
	}
	return stacks
}

// Limiter returns a limiter that must be idle when the test ends.
func Limiter(tb testing.TB, c hostmap.Config) *hostmap.Limiter {
	l := hostmap.NewLimiter(c)
	tb.Cleanup(func() {
		if !tb.Failed() {
			Idle(tb, l)
		}
	})
	return l
}

// Idle fails the test if anything runs or waits under l right now.
func Idle(tb testing.TB, l *hostmap.Limiter) {
	tb.Helper()
	s := l.Stats()
	if s != (hostmap.Stats{Limit: s.Limit}) {
		tb.Errorf("the limiter is not idle: %+v", s)
	}
}

// Must ends the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Await waits for a state that nothing signals, where real sockets rule out
// synctest.Wait.
func Await(tb testing.TB, what string, reached func() bool) {
	tb.Helper()
	if !poll(reached) {
		tb.Fatalf("gave up waiting until %s", what)
	}
}

// AwaitSlots waits until so many Acquire callers hold a slot, and so many wait.
func AwaitSlots(tb testing.TB, l *hostmap.Limiter, inFlight, waiting int) {
	tb.Helper()
	if !poll(func() bool { s := l.Stats(); return s.InFlight == inFlight && s.Waiting == waiting }) {
		tb.Fatalf("%+v, want %d in flight and %d waiting", l.Stats(), inFlight, waiting)
	}
}

func poll(reached func() bool) bool {
	for deadline := time.Now().Add(patience); !reached(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// LiveHeap returns the bytes that survive a collection.
func LiveHeap() int64 {
	var m runtime.MemStats
	emptyPools()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// Panic calls f and returns the value that it panicked with, or nil.
func Panic(f func()) (value any) {
	defer func() { value = recover() }()
	f()
	return nil
}
