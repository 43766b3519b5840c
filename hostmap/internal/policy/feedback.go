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

// Feedback is what a host said or did.
type Feedback struct {
	Outcome   Outcome
	Pause     time.Duration
	Remaining int
	Reset     time.Duration

	Refill, CostRemaining, CostRefill int
	CostReset                         time.Duration

	Failed, BackOff, WholeGroup bool

	AskedWait time.Duration // for the log, if the wait in this feedback was shortened
}

func (f Feedback) requests() quotaReport { return quotaReport{f.Remaining, max(f.Refill, 0), f.Reset} }
func (f Feedback) costs() quotaReport {
	return quotaReport{f.CostRemaining, max(f.CostRefill, 0), f.CostReset}
}

// Restricts reports whether the feedback matters whatever the settings are.
func (f Feedback) Restricts() bool { return f.Pause > 0 || f.requests().given() || f.costs().given() }

// A Report is feedback, and how things stood when it came.
type Report struct {
	Feedback
	Running int // the host's requests, this one included

	LoadWithQueue int // the most that run on a level where work waits
}

// A SlotRecord is what the policies note about one slot. It begins as the zero value.
type SlotRecord struct {
	Failed bool // after its feedback was given

	at       Time   // of its start
	number   uint32 // among the host's starts; zero if the host had no Host then
	cost     int    // as given
	load     int    // how many ran on its lane then, itself included
	reported bool
	served   bool
	watched  bool
	crowd    int // as in its Report

	outcome                         Outcome
	reportedRequests, reportedCosts bool // its answer stated that quota
}
