package fleet

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// minRetryIn keeps a coordinator that names no time from being asked in a loop.
const minRetryIn = time.Millisecond

// A Denial is an answer with no lease.
type Denial struct {
	RetryIn   time.Duration
	Paused    time.Duration // what is left of the key's pause, or with GroupFull of its group's
	FleetFull bool          // the no holds for every host on the level
	GroupFull bool          // the no holds for every key of the group
	Err       error         // the store could not be asked
	MaxWait   time.Duration // how long to sit out an outage
	Refuse    error         // why the key can never have a lease
}

func (d Denial) forLevel() bool { return d.Refuse == nil && (d.Err != nil || d.FleetFull) }

// A parking keeps a lane of a key or a group, or a whole level, from being asked for until its alarm.
type parking struct {
	lane  *sched.Lane // nil for a level
	level int
	alarm heap.Node[*parking]
}

// deny takes an ask that has ended with a no, and was one of atOnce that shared their
// time. It reports whether an outage has now lasted for the denial's MaxWait.
//
// The answer races with local events. If a slot was freed or the host changed
// after the ask was made, the coordinator may not have seen that, so the no is
// out of date and the lane is asked for again at once.
func (f *Fleet) deny(a *ask, atOnce int) (outageTooLong bool) {
	d, gl := *a.denial, a.lane.Group()
	d.RetryIn = max(d.RetryIn, minRetryIn)
	switch {
	case d.forLevel():
		f.parkLevel(a, d)
	case d.GroupFull && gl != nil && a.Group != "": // or each of its keys would be asked for in turn
		until := f.retryAt(a, d.RetryIn, atOnce)
		if gl.Waiting > 0 && !a.outdated && !f.groupsFreed[groupPlace{a.Group, a.Level}] {
			f.park(gl, until)
		}
		f.reopen(a.lane)
	default:
		until := f.retryAt(a, d.RetryIn, atOnce)
		if a.lane.Waiting > 0 && !a.outdated {
			f.park(a.lane, until)
		} else {
			f.reopen(a.lane)
		}
	}
	return d.Refuse == nil && f.outage.note(a.at, f.sched.Now(), d)
}

func (f *Fleet) parkLevel(a *ask, d Denial) {
	lv := f.levels[a.Level]
	lv.full = f.sched.LevelWaiting(a.Level) > 0
	if lv.full && (d.Err != nil || lv.freed == a.freed) {
		f.setAlarm(&lv.parking, policy.After(f.sched.Now(), d.RetryIn))
	} else {
		lv.alarms.Remove(&lv.parking.alarm)
	}
	f.sched.SetSuspended(a.lane, false)
}

// retryAt is later than retryIn once refused asks fill half of the level's time: lanes
// come back with their old rank, and would leave later ones no turn. An atOnce of zero
// says that this ask kept no other waiting.
func (f *Fleet) retryAt(a *ask, retryIn time.Duration, atOnce int) policy.Time {
	lv, now := f.levels[a.Level], f.sched.Now()
	if atOnce > 0 {
		lv.askedUntil = policy.After(max(lv.askedUntil, a.at), 2*(now-a.at)/time.Duration(atOnce))
	}
	return max(policy.After(now, retryIn), lv.askedUntil)
}

func (f *Fleet) park(l *sched.Lane, until policy.Time) {
	if f.parked[l] == nil {
		f.parked[l] = &parking{lane: l, level: l.Level()}
	}
	f.setAlarm(f.parked[l], until)
	f.sched.SetSuspended(l, true)
}

// reopen lets a lane whose ask has ended be asked for again, and forgets any
// earlier no.
func (f *Fleet) reopen(l *sched.Lane) {
	delete(f.parked, l)
	f.sched.SetSuspended(l, false)
}

func (f *Fleet) setAlarm(p *parking, at policy.Time) {
	p.alarm.Value = p
	f.levels[p.level].alarms.Set(&p.alarm, heap.Rank{Seq: int64(at)})
}

// wake ends a parking, if it is in force.
func (f *Fleet) wake(p *parking) {
	if !p.alarm.InHeap() {
		return
	}
	f.levels[p.level].alarms.Remove(&p.alarm)
	switch {
	case p.lane == nil:
		f.sched.MarkDirty(p.level)
	case p.lane.IsGroup(): // no later answer is sure to clear it
		f.reopen(p.lane)
	default:
		f.sched.SetSuspended(p.lane, false)
	}
}

// Changed is told that a key or a group has a new rule, or has been resumed.
func (f *Fleet) Changed(t sched.Target) {
	for l := range f.sched.Lanes(t) {
		f.outdate(l)
	}
	if t.IsGroup {
		for _, a := range f.asks {
			a.outdated = a.outdated || a.Group == t.Name
		}
	}
}

// outdate sets aside the last no for a lane, and one that may be on its way.
func (f *Fleet) outdate(l *sched.Lane) {
	a := f.asks[l]
	if a != nil {
		a.outdated = true
	}
	f.unpark(l)
}

func (f *Fleet) unpark(l *sched.Lane) {
	p := f.parked[l]
	if p != nil {
		delete(f.parked, l)
		f.wake(p)
	}
}

func (f *Fleet) unparkLevel(lv *level) {
	lv.full = false
	f.wake(&lv.parking)
}

// MadeRoom is told that the fleet's global cap for a level has room for one more.
func (f *Fleet) MadeRoom(level int) {
	f.levels[level].freed++
	f.unparkLevel(f.levels[level])
}

// Finishing is told of a slot that is about to be freed, which makes room in
// the fleet for its lane, its group and its level.
func (f *Fleet) Finishing(l *sched.Lane) {
	f.MadeRoom(l.Level())
	f.outdate(l)
	gl := l.Group()
	if gl == nil {
		return
	}
	at := groupPlace{gl.Key(), gl.Level()}
	_, asked := f.groupsFreed[at]
	if asked {
		f.groupsFreed[at] = true
	}
	f.unpark(gl)
}

// Withdraw takes a ticket out of the scheduler's queue. A parking ends with its last
// waiter, so that it keeps nothing in memory.
func (f *Fleet) Withdraw(t *sched.Ticket) {
	l := t.Lane()
	level, gl := l.Level(), l.Group()
	f.sched.Withdraw(t)
	if l.Waiting == 0 {
		f.unpark(l)
	}
	if gl != nil && gl.Waiting == 0 {
		f.unpark(gl)
	}
	f.levelLeft(level)
}

func (f *Fleet) levelLeft(level int) {
	if f.sched.LevelWaiting(level) == 0 {
		f.unparkLevel(f.level(level))
	}
}

// shut reports whether a level must not be asked for: it is parked, or a lane whose
// turn it may be is still to be woken.
func (f *Fleet) shut(lv *level) bool {
	return lv.parking.alarm.InHeap() || lv.nextAlarm() <= f.sched.Now()
}

// FireAlarms ends up to n parkings on each level whose time has come, by the scheduler's
// clock.
func (f *Fleet) FireAlarms(n int) {
	for _, lv := range f.levels {
		for left := n; left > 0 && lv.nextAlarm() <= f.sched.Now(); left-- {
			f.wake(lv.alarms[0].Value)
		}
	}
}

// NextAlarm returns the first time at which Ring has work to do, or Never.
func (f *Fleet) NextAlarm() policy.Time {
	first := policy.Never
	for _, lv := range f.levels {
		first = min(first, lv.nextAlarm())
	}
	return first
}

func (lv *level) nextAlarm() policy.Time {
	if len(lv.alarms) == 0 {
		return policy.Never
	}
	return policy.Time(lv.alarms[0].Rank.Seq)
}
