package redislimit_test

import (
	"context"
	"fmt"
	"io"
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

// keepBusy runs tasks until ctx ends. Its own caps are the fleet's, so that only
// the server keeps it from taking every slot.
func keepBusy(ctx context.Context, c hostmap.Coordinator, o redislimit.Options, hosts int, task func()) {
	l := hostmap.NewLimiter(hostmap.Config{Global: o.Global, PerHost: o.PerHost, Coordinator: c})
	keys := func(yield func(string) bool) {
		for i := 0; ctx.Err() == nil && yield(strconv.Itoa(i%hosts)); {
			i++
		}
	}
	for range hostmap.StreamUnordered(ctx, l, 5*o.Global, keys, strings.Clone, func(context.Context, string) (int, error) {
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
}

func (w backlog) count(c hostmap.Coordinator, o redislimit.Options) int64 {
	ctx, cancel := context.WithDeadline(context.Background(), w.Until)
	defer cancel()
	var started atomic.Int64
	keepBusy(ctx, c, o, w.Hosts, func() {
		if now := time.Now(); now.After(w.From) && now.Before(w.Until) {
			started.Add(1)
		}
		time.Sleep(taskTime)
	})
	return started.Load()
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
	const warmUp, counted = 500 * time.Millisecond, 2 * time.Second
	for _, trip := range []time.Duration{time.Millisecond, 5 * time.Millisecond} {
		for _, f := range busyFleets {
			for _, processes := range []int{1, 2} {
				b.Run(fmt.Sprintf("%v/%s/processes=%d", trip, f.name, processes), func(b *testing.B) {
					s, tasks := realServer(b).distant(trip), make([]float64, processes)
					var total float64
					for b.Loop() {
						from := time.Now().Add(warmUp)
						var cmds []*exec.Cmd
						for range processes {
							cmds = append(cmds, s.spawn(job{Options: f.options, Backlog: &backlog{f.hosts, from, from.Add(counted)}}))
						}
						for i, cmd := range cmds {
							must(b, cmd.Wait())
							n, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(cmd.Stdout)), 64)
							must(b, err)
							tasks[i], total = tasks[i]+n, total+n
						}
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(total/float64(b.N*f.slots)/float64(counted/taskTime), "of-best")
					b.ReportMetric(slices.Min(tasks)/total, "least-share")
					b.ReportMetric(medianPing(s).Seconds()*1000, "ping-ms")
				})
			}
		}
	}
}

func medianPing(s *server) time.Duration {
	c, took := s.client(), make([]time.Duration, 21)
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
					keepBusy(ctx, c, f.options, f.hosts, func() {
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
