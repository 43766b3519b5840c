package interop

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// A chore is a task that takes a known time.
type chore struct {
	host  int
	takes time.Duration
	rule  hostmap.Rule // its host's
}

func (c chore) key() string { return fmt.Sprint("host", c.host) }

func (c chore) limit() int { return cmp.Or(c.rule.Limit, perHost) }

// lowerBound is the least time that the caps, rules and intervals allow.
func lowerBound(chores []chore) (bound time.Duration) {
	var all time.Duration
	byHost, starts, shortest := map[int]time.Duration{}, map[int]time.Duration{}, map[int]time.Duration{}
	for _, c := range chores {
		all += c.takes
		byHost[c.host] += c.takes
		starts[c.host]++
		shortest[c.host] = min(cmp.Or(shortest[c.host], c.takes), c.takes)
	}
	for _, c := range chores {
		paced := (starts[c.host]-1)*c.rule.Interval + shortest[c.host]
		bound = max(bound, all/global, byHost[c.host]/time.Duration(c.limit()), paced)
	}
	return bound
}

// choresOn returns 2,000 chores of 50 to 150 ms, ten times that on the slow host.
func choresOn(rng *rand.Rand, slow int, hostOf func(i int) int) []chore {
	chores := make([]chore, 2000)
	for i := range chores {
		chores[i] = chore{host: hostOf(i), takes: usualTime(rng)}
		if chores[i].host == slow {
			chores[i].takes *= 10
		}
	}
	return chores
}

func usualTime(rng *rand.Rand) time.Duration {
	return 50*time.Millisecond + time.Duration(rng.Int64N(int64(100*time.Millisecond)))
}

// behindTenHosts puts n chores of one host behind ten hosts of 200.
func behindTenHosts(n int, slower time.Duration, rule hostmap.Rule) func(*rand.Rand) []chore {
	return func(rng *rand.Rand) []chore {
		chores := choresOn(rng, -1, func(i int) int { return i / 200 })
		for range n {
			chores = append(chores, chore{10, slower * usualTime(rng), rule})
		}
		return chores
	}
}

// zipfHosts returns 200 hosts in random order. The kth largest has 400/k chores,
// and each is from a quarter to four times as slow as usual.
func zipfHosts(rng *rand.Rand) (chores []chore) {
	for _, host := range rng.Perm(200) {
		slower := math.Pow(4, 2*rng.Float64()-1)
		for range 400 / (host + 1) {
			chores = append(chores, chore{host: host, takes: time.Duration(slower * float64(usualTime(rng)))})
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
	{"ten hosts, then 40 slow items", behindTenHosts(40, 12, hostmap.Rule{})},
	{"ten hosts, then 100 with a cap of 1", behindTenHosts(100, 1, hostmap.Rule{Limit: 1})},
	{"ten hosts, then 50 paced at 200 ms", behindTenHosts(50, 1, hostmap.Rule{Interval: 200 * time.Millisecond})},
	{"200 Zipf hosts of mixed speeds", zipfHosts},
}

// evenBatches is how many of the first batches LongestQueue is enough for.
const evenBatches = 4

// A batchRunner does the chores under the caps and their hosts' rules.
type batchRunner func(chores []chore, do func(chore))

func inOrder(order hostmap.Order) batchRunner {
	return func(chores []chore, do func(chore)) {
		l := hostmap.NewLimiter(hostmap.Config{Order: order})
		for _, c := range chores {
			if c.rule != (hostmap.Rule{}) {
				l.SetRule(c.key(), c.rule)
			}
		}
		hostmap.Map(context.Background(), l, chores, chore.key, func(_ context.Context, c chore) (int, error) {
			do(c)
			return 0, nil
		})
	}
}

// A handHost is a host's rule, kept by hand.
type handHost struct {
	slots, turn chan struct{}
	next        time.Time // guarded by turn
}

// byHand gives the peers the rules. spawn runs a function, and take gets a global
// slot; a peer bounds one or the other.
func byHand(chores []chore, do func(chore), spawn func(func()), take func() (release func())) {
	hosts := map[int]*handHost{}
	for _, c := range chores {
		if hosts[c.host] == nil {
			hosts[c.host] = &handHost{slots: make(chan struct{}, c.limit()), turn: make(chan struct{}, 1)}
		}
		h := hosts[c.host]
		spawn(func() {
			h.slots <- struct{}{}
			defer func() { <-h.slots }()
			if c.rule.Interval == 0 {
				defer take()()
			} else {
				h.turn <- struct{}{}
				time.Sleep(time.Until(h.next))
				defer take()()
				h.next = time.Now().Add(c.rule.Interval)
				<-h.turn
			}
			do(c)
		})
	}
}

func inErrgroup(chores []chore, do func(chore)) {
	var g errgroup.Group
	g.SetLimit(global)
	byHand(chores, do, func(f func()) { g.Go(func() error { f(); return nil }) }, func() func() { return func() {} })
	_ = g.Wait()
}

func inGoroutines(chores []chore, do func(chore)) {
	var wg sync.WaitGroup
	slots := make(chan struct{}, global)
	byHand(chores, do, wg.Go, func() func() {
		slots <- struct{}{}
		return func() { <-slots }
	})
	wg.Wait()
}

// TestBatchTime is the headline benchmark. It is a test because only a test can
// have a simulated clock; no real time is measured. -v prints the table.
func TestBatchTime(t *testing.T) {
	const seeds = 10
	ways := []struct {
		name string
		run  batchRunner
	}{
		{"Arrival", inOrder(hostmap.Arrival)},
		{"LeastBusy", inOrder(hostmap.LeastBusy)},
		{"LongestQueue", inOrder(hostmap.LongestQueue)},
		{"FinishSoonest", inOrder(hostmap.FinishSoonest)},
		{"errgroup", inErrgroup},
		{"semaphores", inGoroutines},
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "time over bound: mean (worst)")
	for _, way := range ways {
		fmt.Fprint(table, "\t", way.name)
	}
	for i, batch := range batches {
		fmt.Fprint(table, "\n", batch.name)
		for _, way := range ways {
			if !testing.Verbose() && way.name != "FinishSoonest" && (way.name != "LongestQueue" || i >= evenBatches) {
				continue // only the table needs it
			}
			var mean, worst float64
			for seed := range uint64(seeds) {
				ratio := simulate(t, way.run, batch.make(rand.New(rand.NewPCG(seed, 0))))
				mean, worst = mean+ratio/seeds, max(worst, ratio)
			}
			fmt.Fprintf(table, "\t%.2f (%.2f)", mean, worst)
			if way.name == "FinishSoonest" && mean > 1.10 {
				t.Errorf("%s: FinishSoonest took %.3f of the bound on average", batch.name, mean)
			}
			if way.name == "LongestQueue" && i < evenBatches && worst > 1.12 {
				t.Errorf("%s: LongestQueue took %.3f of the bound", batch.name, worst)
			}
		}
	}
	if fmt.Fprintln(table); testing.Verbose() {
		_ = table.Flush()
	}
}

func simulate(t *testing.T, run batchRunner, chores []chore) (overBound float64) {
	synctest.Test(t, func(t *testing.T) {
		var peaks testkit.Peaks
		start := time.Now()
		run(chores, func(c chore) {
			defer peaks.Enter(c.key())()
			time.Sleep(c.takes)
		})
		overBound = float64(time.Since(start)) / float64(lowerBound(chores))
		peaks.Within(t, global, perHost)
		if overBound < 1 {
			t.Errorf("%.3f of the bound: a rule was broken", overBound)
		}
	})
	return overBound
}
