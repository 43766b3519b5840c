package hostmap

import (
	"strconv"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// Feedback tells the limiter how a host answered one request, so that it can slow
// down or stop when the host needs that. Give it to [Slot.Report]. Package
// transport does so for every HTTP request that gets a slot.
type Feedback struct {
	// Outcome is what [Config.MaxPerHost] and [Config.GiveUpAfter] learn from.
	Outcome Outcome

	// Failed says that the answer was an error which load may have caused, such as
	// a 502. The Outcome stays Served. With [Config.MaxPerHost], such errors lower the
	// host's cap, unless they go on at the same share whatever the cap is.
	Failed bool

	// Pause, if positive, is how long the host wants to be left alone. Nothing
	// starts for it during that time, as with [Limiter.Pause].
	Pause time.Duration

	// BackOff says that Pause is a guess, because the host rejected and named no
	// time. One request then tries the host after the pause. The pause doubles with
	// each further rejection, up to a minute, until an answer is Served.
	//
	// With [Config.MaxPerHost], an Overloaded answer's guess of a second or less is
	// ignored for as long as a lower cap or a short gap between starts could end the
	// rejections. If you put a Pause of your own in place of a guess, clear BackOff.
	BackOff bool

	// WholeGroup says that Pause holds for the key's whole group, in place of the
	// key. A key that has no group is paused itself: see [Config.Group].
	WholeGroup bool

	// Remaining and Reset state a quota: the host accepts only Remaining more
	// requests in the next Reset. They count only if Reset is positive and
	// Remaining is not negative.
	//
	// Answers can come out of order, so only that of a later request can raise what
	// remains. Another request starts only while fewer than that many are unanswered. A
	// slot that is released without reporting a quota counts as one request spent. Only
	// the last few of a quota are slowed, to see whether more comes back before Reset.
	// After the reset, until an answer says more, the new quota is taken to be as large
	// as the last. That size is remembered for half a minute.
	Remaining int
	Reset     time.Duration

	// Refill, if positive, says that the quota is a bucket. The host earns this many
	// requests back, steadily, between now and Reset. So a Remaining of 0 with a Reset
	// of a minute and a Refill of 500 allows a start every 120 ms. If Refill is zero,
	// nothing comes back before Reset. The same is assumed of a host whose rejections
	// show that the refill does not come.
	Refill int

	// CostRemaining, CostRefill and CostReset state a second quota, which counts the
	// units of [WithCost], such as tokens, in place of requests. Both quotas hold.
	//
	// A request starts only if its cost fits beside those of the unanswered ones,
	// or a bucket has had the time to earn those back. A cost that can never fit waits
	// for a full quota, and then goes. Work that was given no cost is taken to cost
	// what the host's recent requests did, but always goes while about a tenth is left.
	// If the host rejects a request that seemed to fit, up to a quarter of the quota is
	// left unspent for a while.
	CostRemaining, CostRefill int
	CostReset                 time.Duration
}

// Outcome says how a host dealt with a request.
type Outcome int

// The outcomes.
const (
	// NoOutcome says nothing about the host, as when the caller gave up.
	NoOutcome Outcome = iota
	// Served means that the host answered, even if with an error of its own.
	Served
	// Overloaded means that the host turned the request away for having too many.
	Overloaded
	// Unreachable means that no answer came.
	Unreachable
)

// String returns "no outcome", "served", "overloaded" or "unreachable".
func (o Outcome) String() string {
	switch o {
	case NoOutcome:
		return "no outcome"
	case Served:
		return "served"
	case Overloaded:
		return "overloaded"
	case Unreachable:
		return "unreachable"
	}
	return "Outcome(" + strconv.Itoa(int(o)) + ")"
}

// Report tells the limiter how the slot's host answered, so that it can delay
// later requests and tasks for that host. Package transport calls it for you.
//
// Call it as soon as the answer begins. If the answer then breaks off, call it again
// with Failed set. Nothing else in a second Report counts, and no Report counts after
// [Slot.Release]. The whole time that the slot was held counts as the host's latency.
func (s Slot) Report(f Feedback) {
	s.slot.Report(policy.Feedback{
		Outcome: policy.Outcome(f.Outcome), Failed: f.Failed,
		Pause: f.Pause, BackOff: f.BackOff, WholeGroup: f.WholeGroup,
		Remaining: f.Remaining, Refill: f.Refill, Reset: f.Reset,
		CostRemaining: f.CostRemaining, CostRefill: f.CostRefill, CostReset: f.CostReset,
	})
}
