package interop

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// A chore is a task that takes a known time.
type chore struct {
	host  int
	takes time.Duration
}

func (c chore) key() string { return fmt.Sprint("host", c.host) }

// lowerBound is the least time that the caps allow.
func lowerBound(chores []chore) (bound time.Duration) {
	var all time.Duration
	byHost := map[int]time.Duration{}
	for _, c := range chores {
		all += c.takes
		byHost[c.host] += c.takes
		bound = max(bound, all/global, byHost[c.host]/perHost)
	}
	return bound
}

// choresOn returns 2,000 chores of 50 to 150 ms, ten times that on the slow host.
func choresOn(rng *rand.Rand, slow int, hostOf func(i int) int) []chore {
	chores := make([]chore, 2000)
	for i := range chores {
		chores[i] = chore{hostOf(i), 50*time.Millisecond + time.Duration(rng.Int64N(int64(100*time.Millisecond)))}
		if chores[i].host == slow {
			chores[i].takes *= 10
		}
	}
	return chores
}

func fortyHosts(i int) int { return i / 50 }

func shuffled(rng *rand.Rand, chores []chore) []chore {
	rng.Shuffle(len(chores), func(i, j int) { chores[i], chores[j] = chores[j], chores[i] })
	return chores
}

var batches = []struct {
	name string
	make func(*rand.Rand) []chore
}{
	{"sorted, slow host first", func(r *rand.Rand) []chore { return choresOn(r, 0, fortyHosts) }},
	{"sorted, slow host last", func(r *rand.Rand) []chore { return choresOn(r, 39, fortyHosts) }},
	{"shuffled", func(r *rand.Rand) []chore { return shuffled(r, choresOn(r, 0, fortyHosts)) }},
	{"400 small hosts, then a big one", func(r *rand.Rand) []chore { return choresOn(r, -1, func(i int) int { return min(i/4, 400) }) }},
}

// TestBatchTime is the headline benchmark. It is a test because only a test can
// have a simulated clock; no real time is measured. -v prints the table.
func TestBatchTime(t *testing.T) {
	const seeds = 10
	ways := []struct {
		name string
		run  mapper[chore]
	}{
		{"Arrival", withMap[chore](hostmap.Config{})},
		{"LeastBusy", withMap[chore](hostmap.Config{Order: hostmap.LeastBusy})},
		{"LongestQueue", withMap[chore](hostmap.Config{Order: hostmap.LongestQueue})},
		{"errgroup", withErrgroup[chore]},
		{"semaphores", withGoroutines[chore]},
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "time over bound: mean (worst)")
	for _, way := range ways {
		fmt.Fprint(table, "\t", way.name)
	}
	for _, batch := range batches {
		fmt.Fprint(table, "\n", batch.name)
		for _, way := range ways {
			var mean, worst float64
			for seed := range uint64(seeds) {
				ratio := simulate(t, way.run, batch.make(rand.New(rand.NewPCG(seed, 0))))
				mean, worst = mean+ratio/seeds, max(worst, ratio)
			}
			fmt.Fprintf(table, "\t%.2f (%.2f)", mean, worst)
			if way.name == "LongestQueue" && worst > 1.12 {
				t.Errorf("%s: LongestQueue took %.3f of the bound", batch.name, worst)
			}
		}
	}
	if fmt.Fprintln(table); testing.Verbose() {
		_ = table.Flush()
	}
}

func simulate(t *testing.T, run mapper[chore], chores []chore) (overBound float64) {
	synctest.Test(t, func(t *testing.T) {
		var peaks testkit.Peaks
		start := time.Now()
		run(chores, chore.key, func(_ context.Context, c chore) (int, error) {
			defer peaks.Enter(c.key())()
			time.Sleep(c.takes)
			return 0, nil
		})
		overBound = float64(time.Since(start)) / float64(lowerBound(chores))
		peaks.Within(t, global, perHost)
	})
	return overBound
}
