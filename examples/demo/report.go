package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

const column = 40 * time.Millisecond

// A report is what one way of fetching the batch did.
type report struct {
	took   time.Duration
	visits []visit
	wrong  error // the first result that was not its own URL's
}

// peak returns the most visits that were open at one moment between two times.
func peak(visits []visit, from, to time.Duration) (most int) {
	for _, v := range visits {
		at, open := max(v.from, from), 0
		if at >= min(v.to, to) {
			continue
		}
		for _, w := range visits {
			if w.from <= at && at < w.to {
				open++
			}
		}
		most = max(most, open)
	}
	return most
}

func (r report) on(host int) []visit {
	return slices.DeleteFunc(slices.Clone(r.visits), func(v visit) bool { return v.host != host })
}

func (r report) peaks() (all, oneHost int) {
	for host := range delays {
		oneHost = max(oneHost, peak(r.on(host), 0, r.took))
	}
	return peak(r.visits, 0, r.took), oneHost
}

func (r report) check() error {
	all, oneHost := r.peaks()
	if all > global || oneHost > perHost {
		return fmt.Errorf("a cap was broken: the servers saw %d in all and %d on one host", all, oneHost)
	}
	return r.wrong
}

func (r report) print(out io.Writer, title string) {
	all, oneHost := r.peaks()
	order := "results in input order"
	if r.wrong != nil {
		order = r.wrong.Error()
	}
	fmt.Fprintf(out, "\n%s\n  %.2f s; peaks of %d in all and %d on one host; %s\n", title, r.took.Seconds(), all, oneHost, order)
	for host, delay := range delays {
		visits := r.on(host)
		var timeline []byte
		for at := time.Duration(0); at < r.took; at += column {
			timeline = append(timeline, ".123456789#"[min(peak(visits, at, at+column), 10)])
		}
		fmt.Fprintf(out, "  host %c %5v  peak %2d  %s\n", 'A'+host, delay, peak(visits, 0, r.took), timeline)
	}
}
