package sched_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/fleet"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
	"github.com/hostlimit/hostlimit/hostmap/internal/standstill"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// tick is the scripts' unit of time, and the least that a fleet parks for.
const tick = time.Millisecond

// A script feeds the same random events to a scheduler and to the model.
type script struct {
	*testing.T
	rng                        *rand.Rand
	s                          *sched.Scheduler
	fleet                      *fleet.Fleet         // if not nil, each start is asked for first
	detector                   *standstill.Detector // if not nil, all work is HTTP requests
	m                          *model
	keys                       []string
	tickets                    []*sched.Ticket
	previewed                  []sched.PlannedStart
	batch                      *batch // the open one
	features                   bool   // priorities, rules, pauses and time
	starts, refusals, borrowed int
}

func TestMatchesPlainScan(t *testing.T) {
	for _, mode := range []string{"caps", "features", "fleet", "streaks", "fleet streaks", "groups", "fleet groups", "groups streaks", "groups impatient", "lending", "groups lending"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			seeds, starts, refusals, borrowed := testkit.Size(10, 100), 0, 0, 0
			for seed := range uint64(seeds) {
				t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
					x := runScript(t, mode, seed)
					starts, refusals, borrowed = starts+x.starts, refusals+x.refusals, borrowed+x.borrowed
				})
			}
			t.Logf("%d starts, %d refusals and %d loans", starts, refusals, borrowed)
			if starts < 20*seeds || strings.HasSuffix(mode, "lending") && borrowed < seeds || (strings.HasSuffix(mode, "streaks") || strings.HasSuffix(mode, "impatient")) && refusals < seeds {
				t.Error("the scripts prove little")
			}
		})
	}
}

func runScript(t *testing.T, mode string, seed uint64) *script {
	rng := rand.New(rand.NewPCG(seed, 1))
	x := &script{T: t, rng: rng, features: mode != "caps"}
	cfg := sched.Config{Config: policy.Config{Global: 1 + rng.IntN(8), PerHost: 1 + rng.IntN(3)}}
	x.keys = []string{"a.x.org", sched.LongKey, "c.x.org", "x.org:1", "e.y.org", "f.f.x.org:2", "org", "h"}[:2+rng.IntN(7)]
	events := []func(){x.arrive, x.arrive, x.arriveMany, x.finish, x.finish, x.finish, x.finish, x.withdraw}
	if x.features {
		cfg.Order, cfg.Interval = sched.Order(rng.IntN(4)), time.Duration(rng.IntN(2)*rng.IntN(6))*tick
		cfg.Burst, cfg.MaxTasks = rng.IntN(4), rng.IntN(2)*rng.IntN(12)
		events = append(events, x.advance, x.advance, x.advance, x.setRule, x.setPattern, x.setLimits, x.pause, x.resume, x.refund, x.report, x.report, x.setAside)
	}
	if strings.HasSuffix(mode, "streaks") {
		cfg.GiveUpAfter, x.keys = time.Duration(1+rng.IntN(8))*time.Second/2, x.keys[:2]
		events = append(events, x.request, x.request, x.leap, x.leap)
	}
	if strings.HasSuffix(mode, "impatient") {
		cfg.MaxPause = x.ticks(10)
	}
	grouped := strings.Contains(mode, "groups")
	if grouped {
		cfg.GroupRule = x.rule()
	}
	x.s, x.m = sched.New(cfg), newModel(cfg)
	if grouped {
		x.formGroups()
		events = append(events, x.setGroupRule, x.pauseGroup, x.resumeGroup, x.previewFar)
	}
	if strings.HasPrefix(mode, "fleet") {
		x.fleet = fleet.New(x.s)
		events = append(events, x.answer, x.answer, x.answer, x.answer, x.answer)
	}
	if strings.HasSuffix(mode, "lending") {
		x.detector = standstill.New(x.s, nil, nil)
		events = []func(){
			x.arriveRequest, x.arriveRequest, x.arriveRequest, x.handOver, x.handOver, x.scan, x.scan, x.progress,
			x.finish, x.finish, x.withdraw, x.advance, x.pause, x.resume, x.setRule,
		}
	}
	for range 400 {
		events[rng.IntN(len(events))]()
		x.m.forget()
		x.dispatch()
		x.refuse()
		x.compare()
	}
	return x
}

func (x *script) key() string { return x.keys[x.rng.IntN(len(x.keys))] }

func (x *script) ticks(most int) time.Duration { return time.Duration(1+x.rng.IntN(most)) * tick }

func (x *script) duration() time.Duration {
	if x.rng.IntN(100) == 0 {
		return policy.Never
	}
	return x.ticks(10)
}

func (x *script) arrive() {
	p, cost := place{x.rng.IntN(2) * x.rng.IntN(levels), x.key()}, x.rng.IntN(5)
	if x.fleet == nil {
		lane, want := x.lane(p.level, p.key), x.m.levelOpen(p.level) && x.m.room(p, cost) > 0 && count(x.m.waiting, at(p)) == 0
		if got := x.s.CanStart(lane, cost); got != want {
			x.Fatalf("CanStart(%v) = %v", p, got)
		}
		if want {
			x.s.Start(lane, cost, x.m.start(item{place: p, group: x.m.groups[p.key], ticket: -1, cost: cost}))
			return
		}
	}
	x.enqueue(p.level, []string{p.key})
}

func (x *script) arriveMany() {
	keys := make([]string, 1+x.rng.IntN(6))
	for i := range keys {
		keys[i] = x.key()
	}
	x.enqueue(x.rng.IntN(levels), keys)
}

// enqueue dispatches after each ticket, and nothing may start until the last.
func (x *script) enqueue(level int, keys []string) {
	priority, cost := 0, x.rng.IntN(5)
	if x.features {
		priority = x.rng.IntN(3) - 1
	}
	seq, links, ids := x.s.ReserveSeq(len(keys)), make([]int, len(keys)), map[string]int{}
	x.s.BeginBulk(level, seq, make(sched.LaneBuffer, 0, len(keys)))
	for first, key := range keys {
		if _, done := ids[key]; done {
			continue
		}
		n, last := 0, first
		for i := first; i < len(keys); i++ {
			if keys[i] == key {
				links[last], last, n = i, i, n+1
			}
		}
		t := &sched.Ticket{Owner: len(x.tickets), Cost: cost}
		ids[key], x.tickets = t.Owner.(int), append(x.tickets, t)
		t.Chain(first, n, &links)
		x.s.Enqueue(x.lane(level, key), t, priority, seq)
		if x.fleet == nil && x.s.Next() != nil {
			x.Fatal("an item can start before its bulk is complete")
		}
	}
	x.s.EndBulk(level, seq)
	for i, key := range keys {
		x.m.waiting = append(x.m.waiting, item{place: place{level, key}, group: x.m.groups[key], ticket: ids[key], index: i, seq: seq, priority: priority, cost: cost})
	}
}

func (x *script) finish() {
	if len(x.m.running) == 0 {
		return
	}
	i := x.rng.IntN(len(x.m.running))
	it := x.m.running[i]
	lane := x.s.Lane(it.level, it.key)
	if it.aside {
		x.s.SetAside(it.level, -1)
	}
	x.m.finish(i)
	if x.fleet != nil {
		x.fleet.Finishing(lane)
	}
	if x.detector != nil {
		x.m.reclaim(it.request)
		x.detector.Finished(&it.request.slot)
	}
	x.s.Finish(lane, it.record)
}

// setAside has a running task stop counting against its level, or count again.
func (x *script) setAside() {
	if len(x.m.running) == 0 {
		return
	}
	it := &x.m.running[x.rng.IntN(len(x.m.running))]
	if it.level > 0 {
		it.aside = !it.aside
		x.s.SetAside(it.level, map[bool]int{true: 1, false: -1}[it.aside])
	}
}

func (x *script) withdraw() {
	if len(x.tickets) == 0 {
		return
	}
	x.withdrawTicket(max(0, len(x.tickets)-1-x.rng.IntN(12)))
}

func (x *script) withdrawTicket(id int) {
	var want []int
	x.m.waiting = slices.DeleteFunc(x.m.waiting, func(it item) bool {
		if it.ticket == id {
			want = append(want, it.index)
		}
		return it.ticket == id
	})
	var got []int
	t := x.tickets[id]
	if t.Lane() != nil {
		if x.fleet != nil {
			x.fleet.Withdraw(t)
		} else {
			x.s.Withdraw(t)
		}
		got = slices.Collect(t.Items)
	}
	if !slices.Equal(got, want) {
		x.Fatalf("withdrew %v of ticket %d, want %v", got, id, want)
	}
}

func (x *script) advance() { x.advanceBy(x.ticks(6)) }

// advanceBy also checks that nothing could have started, or been refused, before the next alarm.
func (x *script) advanceBy(d time.Duration) {
	to, alarm := x.m.now+d, x.s.NextAlarm()
	if x.fleet != nil {
		alarm = min(alarm, x.fleet.NextAlarm())
	}
	if quiet := min(to, alarm-1); quiet > x.m.now {
		x.m.now = quiet
		if it, ok := x.m.next(); ok {
			x.Fatalf("%v can start at %d, before the alarm", it, quiet)
		}
		if count(x.m.waiting, x.m.refuses) > 0 {
			x.Fatalf("a refusal is due at %d, before the alarm", quiet)
		}
	}
	x.m.now = to
	x.s.Advance(to)
}

func (x *script) overdue() bool {
	return x.s.NextAlarm() <= x.m.now || x.fleet != nil && x.fleet.NextAlarm() <= x.m.now
}

// fireAlarms deals with as few alarms as it can, so that starts come between them.
func (x *script) fireAlarms() {
	x.s.FireAlarms(1)
	if x.fleet != nil {
		x.fleet.FireAlarms(1)
	}
}

// preview must name the starts that follow, and change nothing.
func (x *script) preview() {
	lane := x.s.Next()
	if lane == nil || x.overdue() || x.fleet != nil || x.detector != nil || len(x.previewed) > 0 || x.m.cfg.GiveUpAfter > 0 || x.m.cfg.Order == sched.FinishSoonest {
		return
	}
	x.previewed, _ = x.s.Preview(lane.Level(), x.s.LevelRoom(lane.Level()))
	for i, planned := range x.previewed { // the next turn of a host with a pace or a quota may be left out
		if x.m.interval(planned.Lane.Key()) > 0 || x.m.window(planned.Lane.Key()).size > 0 {
			x.previewed = x.previewed[:i+1]
			break
		}
	}
}

func (x *script) dispatch() {
	if x.fleet != nil {
		x.openBatch()
		return
	}
	x.preview()
	alarmsDue := x.overdue()
	for {
		lane := x.s.Next()
		if lane == nil && x.overdue() {
			x.fireAlarms()
			continue
		}
		if lane != nil {
			x.m.chosen = place{lane.Level(), lane.Key()}
		}
		want, ok := x.m.next()
		if lane != nil && alarmsDue { // a level does not wait for another's alarms
			want, ok = x.m.nextFrom(lane.Level())
		}
		switch {
		case lane == nil && !ok:
			return
		case lane == nil || !ok || want.place != place{lane.Level(), lane.Key()}:
			x.Fatalf("Next() = %+v, and the scan found %v, %v", lane, want, ok)
		default:
			x.start(lane, want)
		}
	}
}

func (x *script) start(lane *sched.Lane, want item) {
	if len(x.previewed) > 0 {
		if x.previewed[0] != (sched.PlannedStart{Lane: lane, Cost: want.cost}) {
			x.Fatalf("%+v started, and Preview said %+v", want, x.previewed[0])
		}
		x.previewed = x.previewed[1:]
	}
	t, i := x.s.Pop(lane)
	if x.m.down(want.key) {
		want = x.m.probe(want, t.Owner.(int), i)
	}
	if t.Owner.(int) != want.ticket || i != want.index {
		x.Fatalf("started item %d of ticket %d, want %+v", i, t.Owner.(int), want)
	}
	x.s.Start(lane, want.cost, x.m.start(want))
	x.starts++
	if x.detector != nil {
		x.track(lane)
	}
}

func (x *script) compare() {
	want, total := map[string]sched.Usage{}, sched.Usage{Limit: x.m.cfg.Global}
	for _, key := range x.keys {
		if u, inUse := x.m.usage(key); inUse {
			want[key] = u
			if x.fleet == nil && u.Requests.Waiting+u.Tasks.Waiting > 0 && u.Reason == policy.NoReason {
				x.Fatalf("%s waits for no reason", key)
			}
		}
	}
	total.Requests = sched.Counts{Running: count(x.m.running, on(0)), Waiting: count(x.m.waiting, on(0))}
	total.Tasks = sched.Counts{Running: len(x.m.running) - total.Requests.Running, Waiting: len(x.m.waiting) - total.Requests.Waiting}
	if got := maps.Collect(x.s.Hosts(x.m.now)); !maps.EqualFunc(got, want, x.sameUsage) {
		x.Fatalf("Hosts = %v, want %v", got, want)
	}
	x.compareGroups()
	if got := x.s.Usage(); got != total {
		x.Fatalf("Usage = %v, want %v", got, total)
	}
}

// sameUsage leaves out the reason while slots are lent: a borrower passes caps that are full.
func (x *script) sameUsage(a, b sched.Usage) bool {
	if x.m.lenders() > 0 {
		a.Wait = b.Wait
	}
	return a == b
}
