package policy

import "time"

// A requestQuota is a quota that counts requests.
//
// What looks like a window may be a bucket whose reset is when it will be full, and a reset
// of one second may be a rounded millisecond. To spend such a quota and wait would idle, and
// to ignore it would draw rejections. So its last few requests are spent at growing gaps.
// The quota allows them, and their answers show whether more has come back.
type requestQuota struct {
	quota
	span      time.Duration // of those gaps, which add up to about a third of it; zero for none
	trip      time.Duration // how long the last answer took
	lastStart Time

	steady  int  // how many reports in a row have shown no fall; each halves a long span
	refills bool // it has earned something before its reset
}

const (
	lastFew = 8 // at most so many are spent one by one

	// longSpan trades how slow a bucket can be found against how long a batch that needs the
	// last of a true window is delayed. That is worth it only if the reset is longReset away.
	longSpan, longReset = 45 * time.Second, 2 * time.Minute

	// checkAfter is how long a bucket is believed to be empty. A shorter time would draw more rejections.
	checkAfter = longSpan / 4
)

func (p *requestQuota) unpaid() float64 { return float64(p.running - p.answered) }

func (p *requestQuota) restrict(_ *Host, now Time, d LaneState, v Verdict) Verdict {
	if p.span > 0 && now < min(p.reset, p.ends) {
		few, left := float64(lastFew), p.level-p.unpaid()
		if p.span == longSpan { // a quota with a fair part left is not slowed
			few = min(max(fairPart*p.size-1, 1), lastFew)
		}
		v.Starts = min(v.Starts, int(min(max(left-few, 1), 1<<30)))
		if 0 < left && left <= few {
			// The gap doubles when a request starts, and again when its answer shows no refill.
			// It is also long enough for an answer to come before the quota is gone.
			gap := max(p.span>>int(min(left+p.stated+float64(p.steady), 63)), time.Duration(float64(p.trip)/p.stated))
			v.waitUntil(now, OutOfQuota, min(After(p.lastStart, gap), p.reset))
		}
	}
	return p.admit(now, d, v, 1, p.unpaid())
}

func (p *requestQuota) started(_ *Host, now Time, d LaneState, _ *SlotRecord) {
	p.noteStart(now, d, 1)
	if d.Level == 0 {
		p.lastStart = now
	}
}

func (p *requestQuota) reported(h *Host, now Time, answer Report, m *SlotRecord) {
	r, before := answer.requests(), *p
	if !r.given() {
		return
	}
	m.reportedRequests = true
	p.noteAnswer(answer)
	adopted := p.noteReport(h, now, answer, m, r, 1, p.unpaid())
	if r.refill <= 0 { // a window of requests says exactly what fits
		p.reserve, p.rejected = 0, false
	}
	if !adopted {
		return
	}
	p.span, p.steady, p.lastStart = 0, 0, max(p.lastStart, m.at)
	if m.number != 0 { // or else its start was not timed
		p.trip = now - m.at
	}
	switch {
	case r.refill > 0:
	case r.reset >= longReset:
		p.span = longSpan
		p.noteRefill(now, &before, answer.Outcome)
	case r.reset == time.Second:
		// While such a quota only falls, its second is timed from its first report. How much
		// comes back is not known, so it is not taken to be whole after that.
		if before.span == time.Second && now < before.reset && p.stated < before.stated {
			p.reset = before.reset
		}
		p.span, p.size, p.ends = time.Second, p.level+1, After(p.reset, time.Second)
	}
}

// noteRefill compares a report that has a long reset with the one before it. A quota that has
// shown itself to be a bucket is not believed when it is empty: one request soon checks it.
func (p *requestQuota) noteRefill(now Time, before *requestQuota, outcome Outcome) {
	switch {
	case outcome == Overloaded || now >= before.ends:
		p.refills = false
	case now < before.reset && p.stated >= before.stated && p.stated > 0:
		p.steady, p.refills = before.steady+1, true
	case p.refills && p.stated == 0:
		p.size, p.reset = 1, After(now, checkAfter)
	}
}

func (p *requestQuota) finished(_ *Host, now Time, d LaneState, m *SlotRecord) {
	if d.Level == 0 {
		p.noteEnd(now, d, m, m.reportedRequests, 1)
	}
}

// FleetPause returns how long a fleet must leave a host alone after this feedback, if it may
// have so many other requests open there. Each process takes what remains of a window to be
// its own, so all must stop while there is still enough for those requests.
func (f Feedback) FleetPause(others int) time.Duration {
	r := f.requests()
	switch {
	case !r.given() || r.refill > 0:
		return 0
	case r.remaining <= others:
		return r.reset
	case others > 0 && r.reset >= longReset && r.remaining <= 2*others+1:
		return longSpan // One more round fits, and after this wait it shows whether the window is a bucket.
	}
	return 0
}

// QuotaTrustedFor returns how long a wait for the host's quota of requests may last unchecked.
func (h *Host) QuotaTrustedFor() time.Duration {
	if attach[requestQuota](h).refills {
		return checkAfter
	}
	return Never
}
