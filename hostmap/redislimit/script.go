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

// This file encodes the script's input and parses its reply. The comments that open the two Lua
// files describe both formats.

var (
	//go:embed exchange.lua
	exchangeLua string
	//go:embed take.lua
	takeLua string

	script = redis.NewScript(exchangeLua + takeLua)
)

// maxDuration bounds the durations that are sent. That keeps the script's sums exact, although
// Lua counts in floating point.
const maxDuration = 100 * 365 * 24 * time.Hour

// A scriptInput builds the script's KEYS and ARGV. Some servers limit how many arguments a call
// has, so each key is named once, and nearly everything else is a field of the first argument.
type scriptInput struct {
	keys     []string
	keyIndex map[string]int // each key's position in keys, counted from 1 as Lua does
	fields   []byte         // the first argument, with a space after each field
	names    []string       // These may contain any byte, so each is an argument of its own.
}

// args returns ARGV in the form that go-redis takes.
func (in *scriptInput) args() []any {
	args := []any{in.fields}
	for _, name := range in.names {
		args = append(args, name)
	}
	return args
}

// addKeys adds each key's index as a field, and adds the key to KEYS if it is new.
func (in *scriptInput) addKeys(keys ...string) {
	for _, key := range keys {
		if in.keyIndex[key] == 0 {
			in.keys = append(in.keys, key)
			in.keyIndex[key] = len(in.keys)
		}
		in.addInts(in.keyIndex[key])
	}
}

func (in *scriptInput) addField(s string) { in.fields = append(append(in.fields, s...), ' ') }

func (in *scriptInput) addInts(numbers ...int) {
	for _, n := range numbers {
		in.fields = append(strconv.AppendInt(in.fields, int64(n), 10), ' ')
	}
}

func (in *scriptInput) addBool(b bool) {
	if b {
		in.addInts(1)
	} else {
		in.addInts(0)
	}
}

// addMillis adds d in milliseconds, rounded up.
func (in *scriptInput) addMillis(d time.Duration) {
	d = min(max(d, 0), maxDuration)
	in.addField(strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10))
}

// addMicros adds d in microseconds. It keeps the fraction, which matters when an interval is
// multiplied by a large cost.
func (in *scriptInput) addMicros(d time.Duration) {
	d = min(max(d, 0), maxDuration)
	in.addField(strconv.FormatFloat(float64(d)/1e3, 'f', -1, 64))
}

// encodeLocked writes a call's input, in the sequence in which the script reads it.
func (c *Coordinator) encodeLocked(call *scriptCall) scriptInput {
	in := scriptInput{keyIndex: map[string]int{}}
	in.addKeys(c.layout.prefix, c.layout.resumed()) // The bare prefix is a key that never exists.
	in.addField(c.process)
	in.addMillis(c.opts.LeaseTTL)
	in.addMillis(c.roundTrip)

	in.addInts(len(call.releases) + len(call.setAside))
	for _, l := range call.releases {
		c.encodeLease(&in, l, true, l.lanes())
	}
	for _, l := range call.setAside {
		c.encodeLease(&in, l, true, nil)
	}

	in.addInts(len(call.renewals) + len(call.putBack))
	for _, l := range slices.Concat(call.renewals, call.putBack) {
		c.encodeLease(&in, l, !l.aside, l.lanes())
	}

	in.addInts(len(call.pauseUpdates))
	for target, update := range call.pauseUpdates {
		in.addKeys(c.layout.pause(target))
		in.names = append(in.names, resumedName(target))
		in.addBool(update.resume)
		in.addMillis(update.remaining(call.began))
	}
	in.addField(cmp.Or(call.resumedSince, "0"))

	in.addInts(len(call.auditedLevels))
	for _, level := range call.auditedLevels {
		in.addKeys(c.layout.levelLeases(level))
	}

	levels := c.encodeLevelsLocked(&in, call.operations)
	in.addInts(call.numAttempts)
	c.encodeAttemptsLocked(&in, call.operations, levels)
	return in
}

// encodeLease writes a lease's id, and the sets to add it to or to remove it from: those of the
// lanes, and with inLevel that of its level.
func (c *Coordinator) encodeLease(in *scriptInput, l *lease, inLevel bool, lanes []lane) {
	sets := make([]string, 0, 3)
	if inLevel {
		sets = append(sets, c.layout.levelLeases(l.level))
	}
	for _, ln := range lanes {
		sets = append(sets, c.layout.laneLeases(ln))
	}
	in.addField(l.id)
	in.addInts(len(sets))
	in.addKeys(sets...)
}

// encodeLevelsLocked writes each level on which the operations want leases, and returns those
// levels as it wrote them. If limiters with different caps share the call, the lowest cap applies.
func (c *Coordinator) encodeLevelsLocked(in *scriptInput, ops []*operation) []int {
	room, limit := map[int]int{}, map[int]int{}
	for _, op := range ops {
		for level, n := range op.room {
			room[level] += min(n, len(op.attempts))
			limit[level] = min(cmp.Or(limit[level], math.MaxInt32), c.opts.levelLimit(op.from, level))
		}
	}
	levels := slices.Sorted(maps.Keys(room))
	in.addInts(len(levels))
	for _, level := range levels {
		in.addKeys(c.layout.levelLeases(level), c.layout.levelLine(level))
		in.addInts(limit[level], c.leases.heldOnLevel[level], room[level])
	}
	return levels
}

// encodeAttemptsLocked writes the requests for leases. It numbers the lanes from 1, and describes
// each in full only where it first appears. The cap is written every time, because limiters that
// share the call may have different caps.
func (c *Coordinator) encodeAttemptsLocked(in *scriptInput, ops []*operation, levels []int) {
	laneIndex := map[lane]int{}
	encodeLane := func(ln lane, r hostmap.Rule) {
		if laneIndex[ln] != 0 {
			in.addInts(laneIndex[ln], r.Limit)
			return
		}
		laneIndex[ln] = len(laneIndex) + 1
		in.addInts(laneIndex[ln], r.Limit)
		in.addKeys(c.layout.laneLeases(ln), c.layout.laneLine(ln), c.layout.pause(ln.Target), c.layout.laneBucket(ln))
		in.addInts(c.leases.heldOnLane[ln], slices.Index(levels, ln.level)+1, max(r.Burst, 1))
		in.addMicros(r.Interval)
	}
	for _, op := range ops {
		for _, a := range op.attempts {
			lanes := a.lease.lanes()
			encodeLane(lanes[0], hostmap.Rule{Limit: c.opts.hostLimit(op.from, a.LeaseRequest), Interval: a.Interval, Burst: a.Burst})
			if len(lanes) > 1 {
				a.GroupRule.Limit = cmp.Or(max(a.GroupRule.Limit, 0), math.MaxInt32)
				encodeLane(lanes[1], a.GroupRule)
			} else {
				in.addInts(0) // no group
			}
			in.addInts(max(a.Cost, 1))
			in.addField(a.lease.id)
		}
	}
}

// A scriptOutput is the script's reply.
type scriptOutput struct {
	outOfMemory  error    // If this is set, the upkeep was done but no lease was tried.
	serverTime   string   // in microseconds
	resumedNames []string // the targets that were resumed since the call's resumedSince
	listedLeases []string // the ids of this process's leases on the call's auditedLevels
	decisions    []decision
}

// A decision is the outcome of one attempt. It is a grant if it has no wait and no error.
type decision struct {
	others     int           // for a grant: see [hostmap.LeaseReply.Others]
	waitMillis int64         // when to ask again; negative if the fleet's global cap is reached
	pauseLeft  time.Duration // what is left of the pause, if the wait is for one
	byGroup    bool          // The denial is the group's, and not the host's.
	laneErr    error         // an error that affects only this host or group
	outageErr  error         // why the server could not be asked
}

var errBadReply = errors.New("redislimit: the server's reply is not the script's")

func parseOutput(reply []any, numAttempts int) (out scriptOutput, err error) {
	if len(reply) != 5 {
		return out, errBadReply
	}
	oom, _ := reply[0].(string)
	out.serverTime, _ = reply[1].(string)
	out.resumedNames = parseStrings(reply[2])
	out.listedLeases = parseStrings(reply[3])
	if oom != "" {
		out.outOfMemory = fmt.Errorf("redislimit: %s", oom)
		return out, nil
	}
	decisions, _ := reply[4].([]any)
	for _, d := range decisions {
		out.decisions = append(out.decisions, parseDecision(d))
	}
	if len(out.decisions) != numAttempts {
		return out, errBadReply
	}
	return out, nil
}

// parseDecision parses the four numbers that take.lua describes, or else the text of an error.
func parseDecision(reply any) decision {
	list, _ := reply.([]any)
	var n [4]int64
	if len(list) != len(n) {
		return decision{laneErr: fmt.Errorf("redislimit: %v", reply)}
	}
	for i := range n {
		n[i], _ = list[i].(int64)
	}
	return decision{waitMillis: n[0], byGroup: n[1] == 1, pauseLeft: time.Duration(n[2]) * time.Millisecond, others: int(n[3])}
}

func parseStrings(reply any) (all []string) {
	list, _ := reply.([]any)
	for _, v := range list {
		all = append(all, fmt.Sprint(v))
	}
	return all
}
