// Command adaptive compares learned caps with other adaptive limiters, on simulated hosts.
//
//	adaptive [-seeds N] table       prints each limiter's score on each host
//	adaptive [-seeds N] settings    scores every setting that was tried for the peers
//	adaptive chart FILE             draws the learned cap against a capacity that changes
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hostlimit/hostlimit/internal/simhost"
	"github.com/hostlimit/hostlimit/interop/internal/contest"
)

var seeds = flag.Uint64("seeds", 2, "how many runs each score is the mean of")

func main() {
	flag.Parse()
	var tool func(*testing.T)
	switch {
	case flag.NArg() == 1 && flag.Arg(0) == "table":
		tool = printTable
	case flag.NArg() == 1 && flag.Arg(0) == "settings":
		tool = printSettings
	case flag.NArg() == 2 && flag.Arg(0) == "chart":
		tool = drawChart
	}
	if tool == nil || *seeds == 0 {
		fmt.Fprintln(os.Stderr, "usage: adaptive [-seeds N] table | settings | chart FILE")
		os.Exit(2)
	}
	// The simulated clock of testing/synctest needs a *testing.T, so the tool runs as a test.
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: flag.Arg(0), F: tool}}, nil, nil)
}

// peerRows leaves out the hosts whose requests end with no answer, since the peers are
// wired up to judge answers alone.
func peerRows() []simhost.Row {
	return slices.DeleteFunc(simhost.Table(), func(r simhost.Row) bool { return r.Status == simhost.Reset || r.Timeout > 0 })
}

func printTable(t *testing.T) {
	all := contest.Contenders()
	fmt.Print("| The host | Target |")
	for _, c := range all {
		fmt.Printf(" %s |", c.Name)
	}
	fmt.Printf("\n|---|---|%s\n", strings.Repeat("---|", len(all)))
	met := make([]int, len(all))
	for _, row := range peerRows() {
		t.Run(row.Name, func(t *testing.T) {
			fmt.Printf("| %s | %s |", row.Name, strings.Trim(contest.Showing{Score: row.Target}.Cell(row), "*"))
			for i, c := range all {
				s := c.Against(t, row, *seeds)
				fmt.Printf(" %s |", s.Cell(row))
				if s.Meets(row) {
					met[i]++
				}
			}
			fmt.Println()
		})
	}
	fmt.Print("| Targets met | |")
	for _, n := range met {
		fmt.Printf(" %d |", n)
	}
	fmt.Println()
}

// printSettings is how the order of contest.PeerSettings was chosen: by targets
// met, and then by the mean of the rate times the share that was not refused.
func printSettings(t *testing.T) {
	for _, c := range slices.Concat(contest.PeerSettings...) {
		t.Run(c.Name, func(t *testing.T) {
			rows, met, merit := peerRows(), 0, 0.0
			for _, row := range rows {
				s := c.Against(t, row, *seeds)
				merit += s.Rate * (1 - s.Refused)
				if s.Meets(row) {
					met++
				}
			}
			fmt.Printf("%s, %s: %d targets, %.2f\n", c.Name, c.Setting, met, merit/float64(len(rows)))
		})
	}
}
