package transport

import (
	"net/http"
	"time"
)

// retryAfter returns the pause, between zero and limit, for a Transport that
// has no Feedback.
func retryAfter(resp *http.Response, limit time.Duration) time.Duration {
	if limit <= 0 || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	h := headers{fields: resp.Header}
	d, _ := longest(h.fields["Retry-After"], h.wait)
	return min(d, limit)
}

// pause returns the wait that a refusal asks for, if it names one.
func (h *headers) pause() (d time.Duration, named bool) {
	plain, hasPlain := longest(h.fields["Retry-After-Ms"], milliseconds)
	azure, hasAzure := longest(h.fields["X-Ms-Retry-After-Ms"], milliseconds)
	if hasPlain || hasAzure { // being finer, they win
		return max(plain, azure), true
	}
	return longest(h.fields["Retry-After"], h.wait)
}

func milliseconds(value string) (time.Duration, bool) {
	n, ok := parseNumber(value)
	return n.times(time.Millisecond), ok
}
