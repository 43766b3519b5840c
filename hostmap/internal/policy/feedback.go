package policy

import "time"

// Outcome says how a request ended.
type Outcome int

// The outcomes. Any other value acts as NoOutcome.
const (
	NoOutcome Outcome = iota
	Served
	Overloaded
	Unreachable
)

// answered reports whether the host responded at all, even if with a rejection.
func (o Outcome) answered() bool { return o == Served || o == Overloaded }

// Feedback says how a host dealt with one request. It mirrors hostmap.Feedback, which
// documents the fields.
type Feedback struct {
	Outcome Outcome
	Failed  bool

	Pause               time.Duration
	BackOff, WholeGroup bool

	Remaining, Refill int
	Reset             time.Duration

	CostRemaining, CostRefill int
	CostReset                 time.Duration

	// AskedWait is the wait that the server asked for, if the one in this feedback was
	// shortened. It is only for the log.
	AskedWait time.Duration
}

// requests returns what the feedback says about the quota of requests.
func (f Feedback) requests() quotaReport { return quotaReport{f.Remaining, max(f.Refill, 0), f.Reset} }

// costs returns what the feedback says about the quota of costs.
func (f Feedback) costs() quotaReport {
	return quotaReport{f.CostRemaining, max(f.CostRefill, 0), f.CostReset}
}

// Restricts reports whether the feedback has a pause or a quota, which apply whatever
// the settings are.
func (f Feedback) Restricts() bool { return f.Pause > 0 || f.requests().given() || f.costs().given() }

// A Report is feedback, together with the host's load when it came.
type Report struct {
	Feedback
	Running int // the host's running requests, this one included

	// LoadWithQueue is the most that run on any of the host's lanes where work waits. It
	// is zero if no work waits.
	LoadWithQueue int
}

// A SlotRecord is what the policies remember about one slot. The caller keeps it with the
// slot, and passes it to each of the slot's events. It begins as the zero value.
type SlotRecord struct {
	// Failed is set by the caller if the response broke off after its feedback was given.
	Failed bool

	// Host.Start sets these. They stay zero if the host was plain at the time.
	seq   uint32 // the slot's number among the host's starts
	start Time
	load  int // how many ran on its lane then, itself included

	// Host.Report sets these.
	outcome  Outcome
	reported bool

	// The quotas set these.
	reportedRequests, reportedCosts bool // its feedback stated that quota
	cost                            int  // zero if none was given

	// learnedCap sets these.
	loadWithQueue int  // as in its Report
	served        bool // its feedback was Served, and not Failed
	watched       bool // the learner waits to hear of its answer
}
