package ratehdr

import (
	"time"
)

// retryAfter returns the wait that the headers ask for, and whether any could be read.
func (h *headers) retryAfter() (d time.Duration, readable bool) {
	plain, hasPlain := longest(h.fields["Retry-After-Ms"], parseMilliseconds)
	azure, hasAzure := longest(h.fields["X-Ms-Retry-After-Ms"], parseMilliseconds)
	if plain > 0 || azure > 0 { // being finer, they win
		return max(plain, azure), true
	}
	d, readable = longest(h.fields["Retry-After"], h.parseWait)
	return d, readable || hasPlain || hasAzure
}

func parseMilliseconds(value string) (time.Duration, bool) {
	n, ok := parseNumber(value)
	return n.duration(time.Millisecond), ok
}

// waitIsInMilliseconds reports whether Retry-After only makes sense in that unit: it is
// then the Reset-After of a spent window, but for rounding up to a whole second.
func (h *headers) waitIsInMilliseconds(wait time.Duration, window quota) bool {
	return window.spent() && len(h.fields["X-Ratelimit-Reset-After"]) > 0 && wait/100 >= window.reset &&
		wait/1000 <= window.reset && window.reset < wait/1000+time.Second
}
