package redislimit

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hostlimit/hostlimit/hostmap"
)

var (
	//go:embed exchange.lua
	exchangeLua string
	//go:embed take.lua
	takeLua string

	script = redis.NewScript(exchangeLua + takeLua)
)

// input is the script's KEYS and ARGV.
type input struct {
	keys []string
	args []any // as go-redis takes them
}

func (in *input) key(names ...string) { in.keys = append(in.keys, names...) }
func (in *input) text(s string)       { in.args = append(in.args, s) }

func (in *input) number(numbers ...int) {
	for _, n := range numbers {
		in.args = append(in.args, n)
	}
}

func (in *input) flag(set bool) {
	if set {
		in.number(1)
	} else {
		in.number(0)
	}
}

// longest keeps the script's sums exact, since Lua counts in floating point.
const longest = 100 * 365 * 24 * time.Hour

// millis adds d, rounded up.
func (in *input) millis(d time.Duration) {
	in.args = append(in.args, int64((min(max(d, 0), longest)+time.Millisecond-1)/time.Millisecond))
}

// micros adds d with its fraction, which matters when it is multiplied by a cost.
func (in *input) micros(d time.Duration) {
	in.text(strconv.FormatFloat(float64(min(max(d, 0), longest))/1e3, 'f', -1, 64))
}

// inputLocked writes a call in the order in which the script reads it.
func (c *Coordinator) inputLocked(k *call) (in input) {
	in.key(c.layout.prefix, c.layout.resumed())
	in.text(c.process)
	in.millis(c.opts.LeaseTTL)
	in.millis(c.trip)
	in.number(len(k.releases) + len(k.setAside))
	for _, l := range k.releases {
		c.addLease(&in, l, true, l.places())
	}
	for _, l := range k.setAside {
		c.addLease(&in, l, true, nil)
	}
	in.number(len(k.renewals) + len(k.putBack))
	for _, l := range slices.Concat(k.renewals, k.putBack) {
		c.addLease(&in, l, !l.aside, l.places())
	}
	in.number(len(k.orders))
	for t, o := range k.orders {
		in.key(c.layout.pause(t))
		in.text(t.resumedAs())
		in.flag(o.resume)
		in.millis(o.left(k.began))
	}
	in.text(k.resumedSince)
	in.number(len(k.audited))
	for _, level := range k.audited {
		in.key(c.layout.ofLevel("fleet", level))
	}
	c.addTakesLocked(&in, k.jobs)
	return in
}

// addLease names a lease, and the sets to add it to or to remove it from.
func (c *Coordinator) addLease(in *input, l *lease, inFleet bool, places []place) {
	before := len(in.keys)
	if inFleet {
		in.key(c.layout.ofLevel("fleet", l.level))
	}
	for _, p := range places {
		in.key(c.layout.leases(p))
	}
	in.text(l.id)
	in.number(len(in.keys) - before)
}

// addTakesLocked names each level and each place once, and numbers them from 1.
func (c *Coordinator) addTakesLocked(in *input, jobs []*job) {
	room := map[int]int{}
	for _, j := range jobs {
		for level, n := range j.room {
			room[level] += min(n, len(j.takes))
		}
	}
	levels := slices.Sorted(maps.Keys(room))
	in.number(len(levels))
	for _, level := range levels {
		in.key(c.layout.ofLevel("fleet", level), c.layout.ofLevel("fleetline", level))
		limit := c.opts.MaxTasks
		if level == 0 {
			limit = c.opts.Global
		}
		in.number(limit, c.leases.onLevel[level], room[level])
	}

	var places, takes input
	numbers, count := map[place]int{}, 0
	numberOf := func(p place, r hostmap.Rule) int {
		if numbers[p] == 0 {
			numbers[p] = len(numbers) + 1
			places.key(c.layout.leases(p), c.layout.line(p), c.layout.pause(p.target), c.layout.pace(p))
			places.number(r.Limit, c.leases.onPlace[p], slices.Index(levels, p.level)+1)
			places.micros(r.Interval)
			places.number(max(r.Burst, 1))
		}
		return numbers[p]
	}
	for _, j := range jobs {
		for _, t := range j.takes {
			own, group := t.lease.places(), 0
			if len(own) > 1 {
				t.GroupRule.Limit = cmp.Or(max(t.GroupRule.Limit, 0), math.MaxInt32)
				group = numberOf(own[1], t.GroupRule)
			}
			rule := hostmap.Rule{Limit: cmp.Or(max(t.Limit, 0), c.opts.PerHost), Interval: t.Interval, Burst: t.Burst}
			takes.number(numberOf(own[0], rule), group, max(t.Cost, 1))
			takes.text(t.lease.id)
			count++
		}
	}
	in.key(places.keys...)
	in.args = slices.Concat(in.args, []any{len(numbers)}, places.args, []any{count}, takes.args)
}

// output is the script's reply.
type output struct {
	outOfMemory     error // everything was done but the takes
	micros          string
	resumed, listed []string
	answers         []answer
}

// An answer is a yes if all its fields are zero.
type answer struct {
	wait    int64 // in milliseconds; negative if the fleet is full
	err     error // the host's own
	ofGroup bool  // the wait is the group's
	fault   error // the server's
}

func parseOutput(reply []any, takes int) (out output, err error) {
	if len(reply) != 5 {
		return out, errBadReply
	}
	oom, _ := reply[0].(string)
	out.micros, _ = reply[1].(string)
	out.resumed, out.listed = texts(reply[2]), texts(reply[3])
	if oom != "" {
		out.outOfMemory = fmt.Errorf("redislimit: %s", oom)
		return out, nil
	}
	answers, _ := reply[4].([]any)
	for _, a := range answers {
		out.answers = append(out.answers, parseAnswer(a))
	}
	if len(out.answers) != takes {
		return out, errBadReply
	}
	return out, nil
}

func parseAnswer(reply any) answer {
	list, ofGroup := reply.([]any)
	if len(list) == 1 {
		reply = list[0]
	}
	wait, isNumber := reply.(int64)
	if !isNumber {
		return answer{err: fmt.Errorf("redislimit: %v", reply)}
	}
	return answer{wait: wait, ofGroup: ofGroup}
}

var errBadReply = errors.New("redislimit: the server's reply is not the script's")

func texts(reply any) (all []string) {
	list, _ := reply.([]any)
	for _, v := range list {
		all = append(all, fmt.Sprint(v))
	}
	return all
}
