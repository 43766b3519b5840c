package fleet

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/heap"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/sched"
)

// minRetryIn keeps a coordinator that names no retry time from being asked in a tight
// loop. A higher value would delay work whose lease is about to become available.
const minRetryIn = time.Millisecond

// A Denial is a coordinator's reply that grants no lease.
type Denial struct {
	RetryIn   time.Duration // when to ask again
	Paused    time.Duration // what is left of the key's pause, or with GroupFull of its group's
	FleetFull bool          // the denial covers every host on the level
	GroupFull bool          // the denial covers every key of the group
	Err       error         // the store could not be asked
	MaxWait   time.Duration // with Err: how long work may wait for the outage to end
	Refuse    error         // why the key can never have a lease
}

// coversLevel reports whether the denial applies to every lane on its level.
func (d Denial) coversLevel() bool { return d.Refuse == nil && (d.Err != nil || d.FleetFull) }

// A parking keeps the coordinator from being asked for a key's lane, a group's lane or a
// whole level until its alarm fires. A key's parking stays in Fleet.parked after that, as
// the record that its last reply was a denial.
type parking struct {
	lane  *sched.Lane // nil for a level
	level int
	alarm heap.Node[*parking]
}

func (p *parking) inForce() bool { return p.alarm.InHeap() }

// applyDenial parks the level, group or lane that an attempt's denial covers. It reports
// whether an outage has now lasted for the denial's MaxWait. For sharers, see retryAt.
//
// The reply races with local events. If a slot was freed or the host changed after the
// batch was made, the coordinator may not have seen that. The denial is then out of date,
// so nothing is parked and the lane is asked for again at once.
func (f *Fleet) applyDenial(a *attempt, sharers int) (outageTooLong bool) {
	d, gl := *a.denial, a.lane.Group()
	d.RetryIn = max(d.RetryIn, minRetryIn)
	switch {
	case d.coversLevel():
		f.parkLevel(a, d)
	case d.GroupFull && gl != nil && a.Group != "":
		// Park the whole group, or each of its keys would be asked for and denied in turn.
		until := f.retryAt(a, d.RetryIn, sharers)
		if gl.Waiting > 0 && !a.outdated && !f.groupsFreed[groupKey{a.Group, a.Level}] {
			f.park(gl, until)
		}
		f.clearDenial(a.lane)
	default:
		until := f.retryAt(a, d.RetryIn, sharers)
		if a.lane.Waiting > 0 && !a.outdated {
			f.park(a.lane, until)
		} else {
			f.clearDenial(a.lane)
		}
	}
	return d.Refuse == nil && f.outage.note(a.madeAt, f.sched.Now(), d)
}

// parkLevel handles a denial that covers the whole level. A slot that was freed during the
// round trip outdates a denial for lack of room, but not one for an outage.
func (f *Fleet) parkLevel(a *attempt, d Denial) {
	lv := f.levels[a.Level]
	lv.denied = f.sched.LevelWaiting(a.Level) > 0
	if lv.denied && (d.Err != nil || lv.freed == a.levelFreed) {
		f.setAlarm(&lv.parking, policy.After(f.sched.Now(), d.RetryIn))
	} else {
		lv.alarms.Remove(&lv.parking.alarm)
	}
	f.sched.SetSuspended(a.lane, false)
}

// retryAt returns when a denied lane may be asked for again. That is normally after
// retryIn.
//
// But a lane comes back from its parking with its old rank, so many denied lanes could
// fill every batch and starve the lanes behind them. To prevent that, each denial is
// charged twice its share of the round trip, and retries wait until the charges have run
// out. Denied attempts then take at most half of the level's time.
//
// sharers is how many attempts shared the round trip. It is zero if the batch left no lane
// out, and then there is no charge.
func (f *Fleet) retryAt(a *attempt, retryIn time.Duration, sharers int) policy.Time {
	lv, now := f.levels[a.Level], f.sched.Now()
	if sharers > 0 {
		lv.throttledUntil = policy.After(max(lv.throttledUntil, a.madeAt), 2*(now-a.madeAt)/time.Duration(sharers))
	}
	return max(policy.After(now, retryIn), lv.throttledUntil)
}

// park suspends the lane of a key or a group until the time given.
func (f *Fleet) park(l *sched.Lane, until policy.Time) {
	if f.parked[l] == nil {
		f.parked[l] = &parking{lane: l, level: l.Level()}
	}
	f.setAlarm(f.parked[l], until)
	f.sched.SetSuspended(l, true)
}

// clearDenial forgets a lane's last denial, and lets the lane be asked for again. The lane
// must have no parking in force.
func (f *Fleet) clearDenial(l *sched.Lane) {
	delete(f.parked, l)
	f.sched.SetSuspended(l, false)
}

func (f *Fleet) setAlarm(p *parking, at policy.Time) {
	p.alarm.Value = p
	f.levels[p.level].alarms.Set(&p.alarm, at)
}

// endParking ends a parking, if it is in force.
func (f *Fleet) endParking(p *parking) {
	if !p.inForce() {
		return
	}
	f.levels[p.level].alarms.Remove(&p.alarm)
	switch {
	case p.lane == nil:
		f.sched.MarkDirty(p.level)
	case p.lane.IsGroup():
		// A group has no attempts of its own, so no later reply would clear its denial.
		f.clearDenial(p.lane)
	default:
		f.sched.SetSuspended(p.lane, false)
	}
}

// Changed records that a key or a group has a new rule or has been resumed, so that
// earlier denials no longer apply to it.
func (f *Fleet) Changed(t sched.Target) {
	for l := range f.sched.Lanes(t) {
		f.invalidate(l)
	}
	if t.IsGroup {
		for _, a := range f.attempts {
			a.outdated = a.outdated || a.Group == t.Name
		}
	}
}

// invalidate discards the lane's last denial, and marks any reply that is on its way as
// out of date.
func (f *Fleet) invalidate(l *sched.Lane) {
	a := f.attempts[l]
	if a != nil {
		a.outdated = true
	}
	f.unpark(l)
}

// unpark forgets the lane's last denial and ends its parking early, if it has one.
func (f *Fleet) unpark(l *sched.Lane) {
	p := f.parked[l]
	if p != nil {
		delete(f.parked, l)
		f.endParking(p)
	}
}

func (f *Fleet) unparkLevel(lv *level) {
	lv.denied = false
	f.endParking(&lv.parking)
}

// MadeRoom records that this process has freed one place under the fleet's global cap for
// a level.
func (f *Fleet) MadeRoom(level int) {
	f.levels[level].freed++
	f.unparkLevel(f.levels[level])
}

// Finishing records that one of the lane's slots is about to be freed, which makes room in
// the fleet for its key, its group and its level.
func (f *Fleet) Finishing(l *sched.Lane) {
	f.MadeRoom(l.Level())
	f.invalidate(l)
	gl := l.Group()
	if gl == nil {
		return
	}
	key := groupKey{gl.Key(), gl.Level()}
	_, inBatch := f.groupsFreed[key]
	if inBatch {
		f.groupsFreed[key] = true
	}
	f.unpark(gl)
}

// Withdraw takes a ticket out of the scheduler's queue. A parking ends when its last
// waiter leaves, so that it does not keep an unused lane in memory.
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
	f.unparkLevelIfEmpty(level)
}

func (f *Fleet) unparkLevelIfEmpty(level int) {
	if f.sched.LevelWaiting(level) == 0 {
		f.unparkLevel(f.level(level))
	}
}

// levelBlocked reports whether a level must be left out of a batch: it is parked, or one
// of its parkings is overdue, and that lane might outrank those that are ready.
func (f *Fleet) levelBlocked(lv *level) bool {
	return lv.parking.inForce() || lv.alarms.Next() <= f.sched.Now()
}

// FireAlarms ends up to n parkings on each level that are due by the scheduler's clock.
func (f *Fleet) FireAlarms(n int) {
	for _, lv := range f.levels {
		for left := n; left > 0 && lv.alarms.Next() <= f.sched.Now(); left-- {
			f.endParking(lv.alarms.First())
		}
	}
}

// NextAlarm returns the first time at which FireAlarms has work to do, or Never.
func (f *Fleet) NextAlarm() policy.Time {
	first := policy.Never
	for _, lv := range f.levels {
		first = min(first, lv.alarms.Next())
	}
	return first
}
