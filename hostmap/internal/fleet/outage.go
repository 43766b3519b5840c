package fleet

import (
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
)

// maxOutageGap is how long after a retry was due it may be made, and still continue the same
// outage. After a longer gap the store may have been back in between. A lower value would
// let a late timer restart the outage, and a higher one would join separate outages.
const maxOutageGap = time.Second

// An outage is an unbroken run of denials that have an Err, which means that the
// coordinator could not reach its store.
type outage struct {
	since policy.Time // when the first failed attempt was made
	due   policy.Time // when the next attempt is expected; zero if there is no outage
}

// note records the denial of an attempt that was made at the time asked, and reports
// whether the outage has lasted for the denial's MaxWait.
func (o *outage) note(asked, now policy.Time, d Denial) (tooLong bool) {
	if d.Err == nil {
		*o = outage{}
		return false
	}
	if o.due == 0 || asked-o.due > maxOutageGap {
		o.since = asked
	}
	o.due = policy.After(now, d.RetryIn)
	return now-o.since >= d.MaxWait
}
