// Linkcheck prints the status of each link in a list, a table or a document, in input order.
//
//	linkcheck [-format F] [-global N] [-per-host N] [-interval D] [-timeout D] [FILE]
//
// It exits with 0 if every status is below 400, with 1 if not or if it was
// interrupted, and with 2 for a usage, input or output error, or if it found no link.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/hostlimit/hostlimit/examples/linkcheck/internal/linkfile"
	"github.com/hostlimit/hostlimit/hostmap"
)

const exitOK, exitBroken, exitError = 0, 1, 2

const usage = "usage: linkcheck [-format F] [-global N] [-per-host N] [-interval D] [-timeout D] [FILE]"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var config hostmap.Config
	in := &linkfile.Input{Source: stdin}
	flags := flag.NewFlagSet("linkcheck", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("format", "read the input as `F`: "+linkfile.FormatNames+" (default: by FILE's extension, or else list)", in.Format.Set)
	flags.IntVar(&config.Global, "global", hostmap.DefaultGlobal, "the most requests at once")
	flags.IntVar(&config.PerHost, "per-host", hostmap.DefaultPerHost, "the most requests at once to one host")
	flags.DurationVar(&config.Interval, "interval", 0, "the least time between two requests to one host")
	timeout := flags.Duration("timeout", 30*time.Second, "the longest time for one request, once sent; 0 for none")
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintln(stderr, usage)
		flags.SetOutput(stderr)
		flags.PrintDefaults()
		return exitOK
	case err != nil:
		defer fmt.Fprintln(stderr, usage)
		return fail(stderr, err)
	case config.Global < 1 || config.PerHost < 1:
		return fail(stderr, errors.New("-global and -per-host must be at least 1"))
	case config.Interval < 0 || *timeout < 0:
		return fail(stderr, errors.New("-interval and -timeout must not be negative"))
	case flags.NArg() > 1:
		return fail(stderr, errors.New("give at most one FILE, after the flags"))
	}
	name := flags.Arg(0)
	if flags.NArg() == 1 && name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return fail(stderr, err)
		}
		defer file.Close()
		in.Source, in.Name = file, name
	}
	return checkAll(ctx, config, *timeout, in, stdout, stderr)
}

func checkAll(ctx context.Context, config hostmap.Config, timeout time.Duration, in *linkfile.Input, stdout, stderr io.Writer) int {
	config.MaxPause = maxPause
	limiter := hostmap.NewLimiter(config)
	b := newBrowser(limiter, timeout)
	defer b.CloseIdleConnections()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // A sitemap may still be on its way.
	w := &walk{browser: b, top: in, seen: map[string]bool{}}
	links := func(yield func(listing) bool) { w.list(ctx, in, 0, yield) }
	out := newReport(stdout, stderr, limiter)
	var err error
	for l, r := range hostmap.Stream(ctx, limiter, 0, listings(links, pagesRemembered), listing.key, b.check) {
		if errors.Is(r.Err, hostmap.ErrNotAdmitted) {
			r.Err = explain(ctx, r.Err)
		}
		if l.known {
			r = *l.result
		}
		*l.result = r
		if errors.Is(r.Err, errInterrupted) {
			continue
		}
		err = out.row(l.Link, r)
		if err != nil {
			break
		}
	}
	broken := out.finish(in.Skipped.Load())
	switch {
	case err != nil:
		return fail(stderr, err)
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "linkcheck: interrupted; the rest was not checked")
		return exitBroken
	}
	// The input has ended, so its results are safe to read.
	if in.Note != "" {
		fmt.Fprintln(stderr, "linkcheck:", printable(in.Note))
	}
	switch {
	case in.Err != nil:
		return fail(stderr, in.Err)
	case broken > 0:
		return exitBroken
	}
	return exitOK
}

func fail(stderr io.Writer, err error) int {
	fmt.Fprintln(stderr, "linkcheck:", printable(err.Error()))
	return exitError
}
