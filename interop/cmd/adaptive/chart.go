package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/interop/internal/contest"
	"github.com/hostlimit/hostlimit/transport"
)

// The plot has one pixel for each sample.
const (
	plotLeft, plotBottom, plotWidth = 56, 280, 600
	pixelsPerRequest                = 4
)

func drawChart(t *testing.T) {
	row := simhost.Sheds(40, 5, 40)
	var capacity, learned []int
	synctest.Test(t, func(t *testing.T) {
		host, l := simhost.New(row.Spec, 0), testkit.Limiter(t, contest.LearningConfig)
		ctx, cancel := context.WithTimeout(t.Context(), contest.RunLength(row.Spec))
		defer cancel()
		var wg sync.WaitGroup
		wg.Go(func() {
			contest.KeepBusy(ctx, t, &transport.Transport{Base: &simhost.Meter{Host: host}, Limiter: l}, "http://h/")
		})
		for range plotWidth {
			synctest.Wait()
			capacity = append(capacity, row.AtOnce(host.Progress()))
			learned = append(learned, l.Hosts()["h"].Limit)
			time.Sleep(contest.RunLength(row.Spec) / plotWidth)
		}
		wg.Wait()
	})
	err := os.WriteFile(flag.Arg(1), []byte(chart(capacity, learned, int(contest.RunLength(row.Spec).Seconds()))), 0o644)
	if err != nil {
		t.Fatal(err)
	}
}

// stepPath returns SVG path data that has a corner only where the value changes.
func stepPath(values []int) string {
	var d strings.Builder
	fmt.Fprintf(&d, "M%d %d", plotLeft, plotBottom-values[0]*pixelsPerRequest)
	for i := 1; i < len(values); i++ {
		if values[i] != values[i-1] {
			fmt.Fprintf(&d, "H%dV%d", plotLeft+i, plotBottom-values[i]*pixelsPerRequest)
		}
	}
	fmt.Fprintf(&d, "H%d", plotLeft+len(values))
	return d.String()
}

// chart has a background of its own, so that it reads on light and dark pages.
func chart(capacity, learned []int, seconds int) string {
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="680" height="330" viewBox="0 0 680 330" font-family="sans-serif" font-size="13" fill="#24292f">`)
	add(`<title>The learned cap against a capacity that changes</title>`)
	add(`<rect width="680" height="330" rx="6" fill="#fff"/>`)
	for n := 0; n <= simhost.Ceiling; n += 10 {
		y := plotBottom - n*pixelsPerRequest
		add(`<path d="M%d %dh%d" stroke="#d8dee4"/><text x="%d" y="%d" text-anchor="end">%d</text>`, plotLeft, y, plotWidth, plotLeft-8, y+4, n)
	}
	for s := 0; s <= seconds; s += 50 {
		add(`<text x="%d" y="%d" text-anchor="middle">%d</text>`, plotLeft+s*plotWidth/seconds, plotBottom+18, s)
	}
	add(`<text x="%d" y="%d" text-anchor="middle">Seconds</text>`, plotLeft+plotWidth/2, plotBottom+38)
	add(`<text transform="translate(20 160) rotate(-90)" text-anchor="middle">Requests at once</text>`)
	// Each path begins with its stroke in the legend.
	add(`<path d="M170 20h24%s" fill="none" stroke="#f0a860" stroke-width="5"/><text x="202" y="24">What the host can take</text>`, stepPath(capacity))
	add(`<path d="M400 20h24%s" fill="none" stroke="#0550ae" stroke-width="1.5"/><text x="432" y="24">The learned cap</text>`, stepPath(learned))
	add(`</svg>`)
	return svg.String()
}
