package fleet

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// An outage is a run of answers that all have an Err.
type outage struct {
	since policy.Time
	due   policy.Time // when the next ask should come; zero if there is no outage
}

// note takes the denial of an ask that was made at asked, and reports whether
// the outage has lasted for its MaxWait.
func (o *outage) note(asked, now policy.Time, d Denial) (tooLong bool) {
	if d.Err == nil {
		*o = outage{}
		return false
	}
	// If nobody asked for a while, the store may have been back meanwhile.
	if o.due == 0 || asked-o.due > time.Second {
		o.since = asked
	}
	o.due = policy.After(now, d.RetryIn)
	return now-o.since >= d.MaxWait
}
