package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hostlimit/hostlimit/examples/linkcheck/internal/linkfile"
	"github.com/hostlimit/hostlimit/hostmap"
)

// A report prints the rows, and on a terminal keeps a line of progress below them.
type report struct {
	stdout, stderr io.Writer
	done           chan struct{}
	ticking        sync.WaitGroup

	mu           sync.Mutex
	rows, broken int
	drawn        int // the width of the line of progress
}

func newReport(stdout, stderr io.Writer, limiter *hostmap.Limiter) *report {
	r := &report{stdout: stdout, stderr: stderr, done: make(chan struct{})}
	file, _ := stderr.(*os.File)
	info, err := file.Stat() // A nil file gives an error.
	if err == nil && info.Mode()&os.ModeCharDevice != 0 {
		r.ticking.Go(func() { r.showProgress(limiter) })
	}
	return r
}

func (r *report) showProgress(limiter *hostmap.Limiter) {
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-r.done:
			return
		case <-tick:
		}
		s := limiter.Stats()
		r.mu.Lock()
		r.erase()
		r.drawn, _ = fmt.Fprintf(r.stderr, "%d checked, %d broken, %d in flight, %d waiting", r.rows, r.broken, s.InFlight, s.Waiting+s.TasksWaiting)
		r.mu.Unlock()
	}
}

func (r *report) erase() {
	if r.drawn > 0 {
		fmt.Fprintf(r.stderr, "\r%*s\r", r.drawn, "")
		r.drawn = 0
	}
}

func (r *report) row(l linkfile.Link, result hostmap.Result[int]) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.erase()
	r.rows++
	if result.Err != nil || result.Value >= 400 {
		r.broken++
	}
	if result.Err != nil {
		_, err = fmt.Fprintf(r.stdout, "error\t%s\t%s\n", cell(l.Text), cell(result.Err.Error()))
	} else {
		_, err = fmt.Fprintf(r.stdout, "%d\t%s\n", result.Value, cell(l.Text))
	}
	return err
}

// finish prints the summary.
func (r *report) finish(skipped int64) (broken int) {
	close(r.done)
	r.ticking.Wait()
	r.erase()
	fmt.Fprintf(r.stderr, "%d checked, %d broken", r.rows, r.broken)
	if skipped > 0 {
		fmt.Fprintf(r.stderr, ", %d skipped as relative", skipped)
	}
	fmt.Fprintln(r.stderr)
	return r.broken
}

// A spreadsheet may drop spaces and quotes before it looks for a formula.
var formula = regexp.MustCompile(`^["\p{Zs}]*[-=+@＝＋－＠]`)

// cell returns s as text that a spreadsheet will not run. A leading tab or CR is
// already harmless, since printable escapes it.
func cell(s string) string {
	s = printable(s)
	if formula.MatchString(s) {
		return "'" + s
	}
	return s
}

// A byte that is not UTF-8 matches as U+FFFD.
var notGraphic = regexp.MustCompile(`[^\pL\pM\pN\pP\pS\p{Zs}]|\x{fffd}`)

// printable escapes what could split a row or drive a terminal.
func printable(s string) string {
	return notGraphic.ReplaceAllStringFunc(s, func(c string) string { return strings.Trim(strconv.Quote(c), `"`) })
}
