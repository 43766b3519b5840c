package journal

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A CallSite is the stack of the call that asked for a slot, or for the slots of a set of
// tasks.
type CallSite struct {
	stack [28]uintptr // deep enough to get past a retrying client; more would slow each call
	depth int

	quietUntil time.Duration // by the scheduler's clock; guarded by the limiter's lock
}

// NewCallSite records the current stack, starting with the caller of the function that calls
// it.
func NewCallSite() *CallSite {
	c := new(CallSite)
	c.depth = runtime.Callers(3, c.stack[:])
	return c
}

// quietFor is how long a call site stays out of the log once it has been named. A shorter
// time would name a Map of long tasks again with each round of them, and a longer one
// would hide a new problem at the same site.
const quietFor = time.Hour

// MarkLogged notes that the log has just named the call site.
func (c *CallSite) MarkLogged(now time.Duration) { c.quietUntil = now + quietFor }

// LoggedRecently reports whether the call site was named too recently to be named again.
func (c *CallSite) LoggedRecently(now time.Duration) bool { return now < c.quietUntil }

// lines returns the files and lines of the user's own code, innermost first. If the
// work was asked for wholly within other modules, it returns theirs.
func (c *CallSite) lines() []string {
	var own, others []string
	frames := runtime.CallersFrames(c.stack[:c.depth])
	for more := c.depth > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		line := fmt.Sprint(f.File, ":", f.Line)
		inDependency := strings.Contains(f.File, "@v") || strings.Contains(f.File, "/vendor/")
		switch {
		case strings.HasPrefix(f.Function, "net/http.(*Client)."):
			// The frames so far were RoundTrippers. They pass the body on, so it is the
			// client's caller who must close it.
			own, others = nil, nil
		case isLibraryFrame(f.Function):
		case strings.HasPrefix(f.Function, "main.") || !inDependency:
			own = append(own, line)
		default:
			others = append(others, line)
		}
	}
	if own == nil {
		return others
	}
	return own
}

// isLibraryFrame reports whether a function belongs to this library, or to one of the
// standard packages that appear beside it on a stack.
func isLibraryFrame(function string) bool {
	module := strings.TrimSuffix(reflect.TypeFor[CallSite]().PkgPath(), "hostmap/internal/journal")
	return slices.ContainsFunc([]string{
		module + "hostmap.", module + "hostmap/internal/", module + "transport.", "net/http.", "runtime.", "sync.", "testing.",
	}, func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}
