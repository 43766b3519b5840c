package policy

import (
	"cmp"

	"github.com/hostlimit/hostlimit/hostmap/internal/learn"
)

// A learnedCap enforces the cap and the gap that package learn finds for a host. It tells
// the learner what happens to each request, and discards what was learned once the host
// has had no work for a while. The cap and the gap apply to each level separately.
type learnedCap struct {
	noopPolicy
	expiry    expiry // counts the work on all levels
	lastStart byLevel[Time]
	learner   learn.Learner
}

// learnBounds returns where the host's learned cap begins, and the most that it may be.
func (h *Host) learnBounds() learn.Bounds {
	ceiling := min(cmp.Or(h.rule.Limit, h.settings.MaxPerHost), h.settings.Global)
	return learn.Bounds{Initial: min(cmp.Or(h.rule.Limit, h.settings.PerHost), ceiling), Ceiling: ceiling}
}

func (s *SlotRecord) learnRequest() learn.Request {
	return learn.Request{Start: s.start, Load: s.load, LoadWithQueue: s.loadWithQueue}
}

func (p *learnedCap) restrict(h *Host, now Time, lane LaneState, v Verdict) Verdict {
	learner := &p.learner
	if p.expiry.expired(now) {
		learner = &learn.Learner{} // restrict must change nothing, so started does the reset.
	}
	v.Limit = min(v.Limit, learner.Limit(h.learnBounds()))
	gap := learner.Gap()
	if gap > 0 {
		v.Interval = max(v.Interval, gap)
		v.waitUntil(now, Paced, After(*p.lastStart.at(lane.Level), gap))
	}
	return v
}

func (p *learnedCap) started(h *Host, now Time, lane LaneState, slot *SlotRecord) {
	if p.expiry.expired(now) {
		p.learner = learn.Learner{}
	}
	p.expiry.start(now)
	if lane.Level == 0 {
		slot.watched = p.learner.Started(slot.learnRequest(), h.learnBounds())
	}
	p.learner.NoteLoad(lane.Running)
	*p.lastStart.at(lane.Level) = now
}

func (p *learnedCap) reported(h *Host, now Time, r Report, slot *SlotRecord) {
	p.endWatch(slot)
	slot.served = r.Outcome == Served && !r.Failed
	slot.loadWithQueue = r.LoadWithQueue
	switch {
	case r.Outcome == Overloaded:
		p.learner.Failed(now, slot.learnRequest(), learn.Rejection, h.learnBounds())
	case r.Outcome == Unreachable && h.settings.GiveUpAfter > 0:
		p.learner.Failed(now, slot.learnRequest(), learn.PossibleOutage, h.learnBounds())
	case r.Outcome == Unreachable, r.Outcome == Served && r.Failed:
		p.learner.Failed(now, slot.learnRequest(), learn.Failure, h.learnBounds())
	}
}

// finished is where a success counts, since until then its body may stall or fail.
func (p *learnedCap) finished(h *Host, now Time, _ LaneState, slot *SlotRecord) {
	p.expiry.finish(now)
	p.endWatch(slot)
	switch {
	case !slot.served:
	case slot.Failed:
		p.learner.Failed(now, slot.learnRequest(), learn.Failure, h.learnBounds())
	default:
		p.learner.Succeeded(now, slot.learnRequest(), h.learnBounds())
	}
}

// endWatch tells the learner, once, that a request which it watches is no longer open.
func (p *learnedCap) endWatch(slot *SlotRecord) {
	if slot.watched {
		slot.watched = false
		p.learner.WatchEnded(slot.learnRequest())
	}
}

// ruleChanged starts afresh under a new Limit, which has to act at once.
func (p *learnedCap) ruleChanged(h, old *Host, _ Time) {
	if h.rule.Limit != old.rule.Limit {
		p.learner = learn.Learner{}
	}
}

// nextCheck keeps the host in memory only if something was learned about it.
func (p *learnedCap) nextCheck(*Host, Time) Time {
	if !p.learner.HasLearned() {
		return 0
	}
	return p.expiry.deadline()
}
