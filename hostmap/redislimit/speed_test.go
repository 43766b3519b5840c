package redislimit_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/hostmap/redislimit"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// distant returns s as seen through a proxy that adds trip to each round trip.
// All of it is on the way there, since Go cannot sleep for half a millisecond.
func (s *server) distant(trip time.Duration) *server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(s.tb, err)
	s.tb.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer near.Close()
				far, err := net.Dial("tcp", s.addr)
				if err != nil {
					return
				}
				go func() {
					defer far.Close()
					copyLate(far, near, trip)
				}()
				_, _ = io.Copy(near, far)
			}()
		}
	}()
	return &server{tb: s.tb, addr: l.Addr().String(), admin: s.admin}
}

// copyLate goes on reading while earlier bytes wait, so the delays do not add up.
func copyLate(to io.Writer, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer close(chunks)
		for buf := make([]byte, 64<<10); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			chunks <- chunk{slices.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		_, _ = to.Write(c.data)
	}
}

const taskTime = 40 * time.Millisecond

// fleetConfig gives a process the fleet's caps as its own, so that only the server keeps
// it from taking every slot.
func fleetConfig(c hostmap.Coordinator, o redislimit.Options) hostmap.Config {
	return hostmap.Config{Global: o.Global, PerHost: o.PerHost, MaxTasks: o.MaxTasks, Coordinator: c}
}

// keepBusy runs tasks until ctx ends.
func keepBusy(ctx context.Context, c hostmap.Config, hosts int, task func()) {
	l := hostmap.NewLimiter(c)
	keys := func(yield func(string) bool) {
		for i := 0; ctx.Err() == nil && yield(strconv.Itoa(i%hosts)); {
			i++
		}
	}
	for range hostmap.StreamUnordered(ctx, l, 5*max(c.Global, c.MaxTasks, hostmap.DefaultGlobal), keys, strings.Clone, func(context.Context, string) (int, error) {
		task()
		return 0, nil
	}) {
		continue
	}
}

// A backlog is a process's endless work, and the time in which it is counted.
type backlog struct {
	Hosts       int
	From, Until time.Time

	TaskTime time.Duration
	Interval time.Duration
	Burst    int
	MaxTasks int  // the process's own, if not the fleet's
	Wrapped  bool // The coordinator is embedded in another.
}

func (w backlog) count(c *redislimit.Coordinator, o redislimit.Options) int64 {
	ctx, cancel := context.WithDeadline(context.Background(), w.Until)
	defer cancel()
	var started atomic.Int64
	config := fleetConfig(c, o)
	if w.Wrapped {
		config.Coordinator = &metered{Coordinator: c}
	}
	config.Interval, config.Burst, config.MaxTasks = w.Interval, w.Burst, cmp.Or(w.MaxTasks, o.MaxTasks)
	keepBusy(ctx, config, w.Hosts, func() {
		if now := time.Now(); now.After(w.From) && now.Before(w.Until) {
			started.Add(1)
		}
		time.Sleep(w.TaskTime)
	})
	return started.Load()
}

// runBacklogs gives real processes a backlog each. It returns how many tasks they started
// in a second, and the part of an equal share that the least served one had.
func (s *server) runBacklogs(processes int, o redislimit.Options, w backlog, counted time.Duration) (rate, leastShare float64) {
	w.From = time.Now().Add(700*time.Millisecond + time.Duration(processes)*25*time.Millisecond)
	w.Until = w.From.Add(counted)
	var cmds []*exec.Cmd
	for range processes {
		cmds = append(cmds, s.spawn(job{Options: o, Backlog: &w}))
	}
	total, least := 0.0, math.Inf(1)
	for _, cmd := range cmds {
		must(s.tb, cmd.Wait())
		n, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(cmd.Stdout)), 64)
		must(s.tb, err)
		total, least = total+n, min(least, n)
	}
	return total / counted.Seconds(), least * float64(processes) / total
}

// benchmarkBacklogs reports the rate as a share of best, which is in tasks a second.
func benchmarkBacklogs(b *testing.B, trip time.Duration, processes int, o redislimit.Options, w backlog, best float64) {
	s := realServer(b).distant(trip)
	var rates, shares float64
	for b.Loop() {
		rate, share := s.runBacklogs(processes, o, w, 3*time.Second)
		rates, shares = rates+rate, shares+share
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rates/float64(b.N)/best, "of-best")
	b.ReportMetric(shares/float64(b.N), "least-share")
	b.ReportMetric(medianPing(s).Seconds()*1000, "ping-ms")
}

var busyFleets = []struct {
	name         string
	options      redislimit.Options
	hosts, slots int
}{
	{"one-host", redislimit.Options{Global: 200, PerHost: 64}, 1, 64},
	{"100-hosts", redislimit.Options{Global: 200, PerHost: 4}, 100, 200},
}

// BenchmarkSpeed runs real processes. The best rate is that of slots that never
// idle, and ping-ms is what a trip through the proxy really takes.
func BenchmarkSpeed(b *testing.B) {
	for _, trip := range []time.Duration{time.Millisecond, 5 * time.Millisecond} {
		for _, f := range busyFleets {
			for _, processes := range []int{1, 2} {
				b.Run(fmt.Sprintf("%v/%s/processes=%d", trip, f.name, processes), func(b *testing.B) {
					w := backlog{Hosts: f.hosts, TaskTime: taskTime}
					benchmarkBacklogs(b, trip, processes, f.options, w, float64(f.slots)/taskTime.Seconds())
				})
			}
		}
	}
}

func BenchmarkWrapper(b *testing.B) {
	f := busyFleets[0]
	for _, wrapped := range []bool{false, true} {
		b.Run(fmt.Sprint("wrapped=", wrapped), func(b *testing.B) {
			w := backlog{Hosts: f.hosts, TaskTime: taskTime, Wrapped: wrapped}
			benchmarkBacklogs(b, 5*time.Millisecond, 2, f.options, w, float64(f.slots)/taskTime.Seconds())
		})
	}
}

// BenchmarkMaxTasks has tasks that spend their time on other things than requests.
func BenchmarkMaxTasks(b *testing.B) {
	w := backlog{Hosts: 100, TaskTime: 250 * time.Millisecond, MaxTasks: 200}
	for _, fleets := range []int{0, w.MaxTasks} {
		b.Run(fmt.Sprint("Options.MaxTasks=", fleets), func(b *testing.B) {
			benchmarkBacklogs(b, time.Millisecond, 2, redislimit.Options{MaxTasks: fleets}, w, float64(w.MaxTasks)/w.TaskTime.Seconds())
		})
	}
}

// BenchmarkBucket has tasks that take no time. A lease lasts for a round trip even so,
// which is why the default cap of 4 comes with a lower rate.
func BenchmarkBucket(b *testing.B) {
	for _, bucket := range []struct{ perHost, rate, burst int }{
		{4, 25, 1}, {4, 25, 2}, {4, 25, 4}, {4, 25, 20}, {64, 100, 5}, {64, 100, 20}, {64, 100, 100},
	} {
		for _, trip := range []time.Duration{20 * time.Millisecond, 60 * time.Millisecond} {
			for _, processes := range []int{2, 8, 32} {
				b.Run(fmt.Sprintf("cap=%d,rate=%d,burst=%d/%v/processes=%d", bucket.perHost, bucket.rate, bucket.burst, trip, processes), func(b *testing.B) {
					w := backlog{Hosts: 1, Interval: time.Second / time.Duration(bucket.rate), Burst: bucket.burst}
					benchmarkBacklogs(b, trip, processes, redislimit.Options{Global: 5 * bucket.perHost, PerHost: bucket.perHost}, w, float64(bucket.rate))
				})
			}
		}
	}
}

func medianPing(s *server) time.Duration {
	c, took := s.client(), make([]time.Duration, 7)
	for i := range took {
		start := time.Now()
		must(s.tb, c.Ping(context.Background()).Err())
		took[i] = time.Since(start)
	}
	slices.Sort(took)
	return took[len(took)/2]
}

// behindPausedHosts returns what it takes a new process to reach a free host that
// comes after 2,000 which another has paused.
func behindPausedHosts(s *server, trip time.Duration) (took time.Duration, trips int64) {
	other, keys := s.limiter(redislimit.Options{}), make([]string, 2000)
	var pausing sync.WaitGroup
	for i := range keys {
		keys[i] = strconv.Itoa(i)
		pausing.Go(func() { other.Pause(keys[i], time.Hour) })
	}
	pausing.Wait()

	l, made := s.distant(trip).counted(redislimit.Options{})
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	start := time.Now()
	results := hostmap.Map(ctx, l, append(keys, "free"), strings.Clone, func(_ context.Context, key string) (int, error) {
		if key != "free" {
			s.tb.Errorf("host %s ran while it was paused", key)
			return 0, nil
		}
		took, trips = time.Since(start), made.Load()
		cancel()
		return 0, nil
	})
	must(s.tb, results[len(keys)].Err)
	return took, trips
}

func BenchmarkBehindPausedHosts(b *testing.B) {
	s := realServer(b)
	var took time.Duration
	var trips int64
	for b.Loop() {
		d, n := behindPausedHosts(s, 5*time.Millisecond)
		took, trips = took+d, trips+n
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds()/float64(b.N), "s")
	b.ReportMetric(float64(trips)/float64(b.N), "trips")
}

func TestPausedHostsArePassedOverInBulk(t *testing.T) {
	if _, trips := behindPausedHosts(realServer(t), 5*time.Millisecond); trips > 15 {
		t.Errorf("the free host started after %d round trips", trips)
	}
}

func TestLateProcessGetsAFairPart(t *testing.T) {
	for _, f := range busyFleets {
		t.Run(f.name, func(t *testing.T) {
			s := realServer(t).distant(5 * time.Millisecond)
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			defer running.Wait()
			defer cancel()
			var peaks testkit.Peaks
			join := func() *atomic.Int64 {
				c, started := redislimit.New(s.client(), f.options), new(atomic.Int64)
				running.Go(func() {
					keepBusy(ctx, fleetConfig(c, f.options), f.hosts, func() {
						defer peaks.Enter("")()
						started.Add(1)
						time.Sleep(taskTime)
					})
				})
				return started
			}
			// Time is counted in tasks, so that a slow machine changes nothing.
			rounds := func(n int) {
				_, before := peaks.Count()
				testkit.Await(t, "the work goes on", func() bool {
					_, total := peaks.Count()
					return total >= before+n*f.slots
				})
			}
			early := join()
			rounds(3)
			late := join()
			rounds(8)
			a, b := early.Load(), late.Load()
			rounds(15)
			a, b = early.Load()-a, late.Load()-b
			if min(a, b) < (a+b)/3 {
				t.Errorf("the first process ran %d tasks, and the late one %d", a, b)
			}
			peaks.Within(t, f.slots, f.slots)
		})
	}
}
