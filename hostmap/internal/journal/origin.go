package journal

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"
)

// An CallSite is the call that asked for a slot, or for all those of some tasks.
type CallSite struct {
	stack [28]uintptr // enough to get past a retrying client
	depth int

	quietUntil time.Duration // by the Journal's clock, and guarded as that is
}

// Caller returns the origin of the work that its caller's caller is doing.
func Caller() *CallSite {
	o := new(CallSite)
	o.depth = runtime.Callers(3, o.stack[:])
	return o
}

// quietFor keeps a batch of long tasks from being named in every round.
const quietFor = time.Hour

// MarkLogged notes that the log has just named the origin.
func (o *CallSite) MarkLogged(now time.Duration) { o.quietUntil = now + quietFor }

// LoggedRecently reports whether the origin was named too lately to be named again.
func (o *CallSite) LoggedRecently(now time.Duration) bool { return now < o.quietUntil }

// lines returns the files and lines of the user's own code, innermost first. If the
// work was asked for wholly within other modules, it returns theirs.
func (o *CallSite) lines() []string {
	var own, others []string
	frames := runtime.CallersFrames(o.stack[:o.depth])
	for more := o.depth > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		line := fmt.Sprint(f.File, ":", f.Line)
		switch {
		case strings.HasPrefix(f.Function, "net/http.(*Client)."):
			own, others = nil, nil // those were transports, which hand the body on
		case isPlumbing(f.Function):
		case strings.HasPrefix(f.Function, "main.") || !strings.Contains(f.File, "@v") && !strings.Contains(f.File, "/vendor/"):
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

// isPlumbing reports whether a function is this library's, or a part of Go that is
// found beside it on a stack.
func isPlumbing(function string) bool {
	module := strings.TrimSuffix(reflect.TypeFor[CallSite]().PkgPath(), "hostmap/internal/journal")
	return slices.ContainsFunc([]string{
		module + "hostmap.", module + "hostmap/internal/", module + "transport.", "net/http.", "runtime.", "sync.", "testing.",
	}, func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}
