package hostmap

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// A failure is a panic or a Goexit on one of a batch's goroutines, kept to be
// repeated on the caller's.
type failure struct {
	value any // nil for a Goexit
	stack []byte
}

func (f *failure) Error() string {
	return fmt.Sprintf("hostmap: panic: %v\n\n%s", f.value, f.stack)
}

func (f *failure) Unwrap() error {
	err, _ := f.value.(error)
	return err
}

// guard calls user code. If that panics or calls Goexit, the batch ends and
// cleanUp, if set, is called.
func (b *batch) guard(f, cleanUp func()) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); b.failure.Load() == nil {
			b.failure.CompareAndSwap(nil, &failure{value: value, stack: debug.Stack()})
		}
		b.cancel()
		if b.onFailure != nil {
			b.onFailure()
		}
		if cleanUp != nil {
			cleanUp()
		}
	}()
	f()
	returned = true
}

// repeatFailure panics or exits as the batch's first failure did, if it had one.
func (b *batch) repeatFailure() {
	switch f := b.failure.Load(); {
	case f == nil:
	case f.value == nil:
		runtime.Goexit()
	default:
		panic(f)
	}
}

// mustHave fails on the caller's goroutine, before any work has started.
func mustHave(hasKey, hasTask bool) {
	if !hasKey {
		panic("hostmap: the key function is nil")
	}
	if !hasTask {
		panic("hostmap: the task function is nil")
	}
}
