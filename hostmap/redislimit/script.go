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

// input is the script's KEYS and ARGV. Some servers limit how many arguments a call has, so
// each key is named once, and the first argument holds nearly all else as words.
type input struct {
	keys    []string
	numbers map[string]int // of the keys, from 1
	words   []byte         // each is followed by a space
	names   []string       // these may hold any byte, so each is an argument
}

func (in *input) args() []any { // as go-redis takes them
	args := []any{in.words}
	for _, name := range in.names {
		args = append(args, name)
	}
	return args
}

// key adds the number of each key as a word.
func (in *input) key(keys ...string) {
	for _, key := range keys {
		if in.numbers[key] == 0 {
			in.keys = append(in.keys, key)
			in.numbers[key] = len(in.keys)
		}
		in.number(in.numbers[key])
	}
}

func (in *input) word(s string) { in.words = append(append(in.words, s...), ' ') }

func (in *input) number(numbers ...int) {
	for _, n := range numbers {
		in.words = append(strconv.AppendInt(in.words, int64(n), 10), ' ')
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
	in.word(strconv.FormatInt((min(max(d, 0), longest) + time.Millisecond - 1).Milliseconds(), 10))
}

// micros adds d with its fraction, which matters when it is multiplied by a cost.
func (in *input) micros(d time.Duration) {
	in.word(strconv.FormatFloat(float64(min(max(d, 0), longest))/1e3, 'f', -1, 64))
}

// inputLocked writes a call in the order in which the script reads it.
func (c *Coordinator) inputLocked(k *call) input {
	in := input{numbers: map[string]int{}}
	in.key(c.layout.prefix, c.layout.resumed())
	in.word(c.process)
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
		in.names = append(in.names, resumedName(t))
		in.flag(o.resume)
		in.millis(o.left(k.began))
	}
	in.word(cmp.Or(k.resumedSince, "0"))
	in.number(len(k.audited))
	for _, level := range k.audited {
		in.key(c.layout.ofLevel("fleet", level))
	}
	levels := c.addLevelsLocked(&in, k.jobs)
	in.number(k.takes)
	c.addTakesLocked(&in, k.jobs, levels)
	return in
}

// addLease names a lease, and the sets to add it to or to remove it from.
func (c *Coordinator) addLease(in *input, l *lease, inFleet bool, places []place) {
	sets := make([]string, 0, 3)
	if inFleet {
		sets = append(sets, c.layout.ofLevel("fleet", l.level))
	}
	for _, p := range places {
		sets = append(sets, c.layout.leases(p))
	}
	in.word(l.id)
	in.number(len(sets))
	in.key(sets...)
}

// addLevelsLocked describes each level on which the jobs want leases, and returns those in
// order. If limiters with different caps share the call, the lowest holds.
func (c *Coordinator) addLevelsLocked(in *input, jobs []*job) []int {
	room, limit := map[int]int{}, map[int]int{}
	for _, j := range jobs {
		for level, n := range j.room {
			room[level] += min(n, len(j.takes))
			limit[level] = min(cmp.Or(limit[level], math.MaxInt32), c.opts.levelLimit(j.from, level))
		}
	}
	levels := slices.Sorted(maps.Keys(room))
	in.number(len(levels))
	for _, level := range levels {
		in.key(c.layout.ofLevel("fleet", level), c.layout.ofLevel("fleetline", level))
		in.number(limit[level], c.leases.onLevel[level], room[level])
	}
	return levels
}

// addTakesLocked numbers the places from 1, and describes each where it is first named.
func (c *Coordinator) addTakesLocked(in *input, jobs []*job, levels []int) {
	numbers := map[place]int{}
	addPlace := func(p place, r hostmap.Rule) {
		if numbers[p] != 0 {
			in.number(numbers[p], r.Limit) // limiters that share the call may have different caps
			return
		}
		numbers[p] = len(numbers) + 1
		in.number(numbers[p], r.Limit)
		in.key(c.layout.leases(p), c.layout.line(p), c.layout.pause(p.Target), c.layout.pace(p))
		in.number(c.leases.onPlace[p], slices.Index(levels, p.level)+1, max(r.Burst, 1))
		in.micros(r.Interval)
	}
	for _, j := range jobs {
		for _, t := range j.takes {
			places := t.lease.places()
			addPlace(places[0], hostmap.Rule{Limit: c.opts.hostLimit(j.from, t.LeaseRequest), Interval: t.Interval, Burst: t.Burst})
			if len(places) > 1 {
				t.GroupRule.Limit = cmp.Or(max(t.GroupRule.Limit, 0), math.MaxInt32)
				addPlace(places[1], t.GroupRule)
			} else {
				in.number(0)
			}
			in.number(max(t.Cost, 1))
			in.word(t.lease.id)
		}
	}
}

// output is the script's reply.
type output struct {
	outOfMemory     error // everything was done but the takes
	micros          string
	resumed, listed []string
	answers         []answer
}

// An answer is a yes if it has no wait and no error.
type answer struct {
	others  int           // for a yes: see [hostmap.LeaseReply.Others]
	paused  time.Duration // what is left of the pause, if the wait is for one
	wait    int64         // in milliseconds; negative if the fleet is full
	err     error         // the host's own
	ofGroup bool          // the wait is the group's
	fault   error         // the server's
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

// parseAnswer takes the text of an error, or the four numbers that take.lua describes.
func parseAnswer(reply any) answer {
	list, _ := reply.([]any)
	var n [4]int64
	if len(list) != len(n) {
		return answer{err: fmt.Errorf("redislimit: %v", reply)}
	}
	for i := range n {
		n[i], _ = list[i].(int64)
	}
	return answer{wait: n[0], ofGroup: n[1] == 1, paused: time.Duration(n[2]) * time.Millisecond, others: int(n[3])}
}

var errBadReply = errors.New("redislimit: the server's reply is not the script's")

func texts(reply any) (all []string) {
	list, _ := reply.([]any)
	for _, v := range list {
		all = append(all, fmt.Sprint(v))
	}
	return all
}
