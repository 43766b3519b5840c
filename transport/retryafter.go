package transport

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// retryAfter returns the pause that resp asks for, between zero and limit.
func retryAfter(resp *http.Response, limit time.Duration) time.Duration {
	if limit <= 0 || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	value := strings.Trim(resp.Header.Get("Retry-After"), " \t")
	if value != "" && strings.Trim(value, "0123456789") == "" {
		// Digits fail to parse only by overflow.
		seconds, err := strconv.ParseInt(value, 10, 64)
		if err != nil || seconds > int64(limit/time.Second) {
			return limit
		}
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The server's clock and ours may differ.
	from, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		from = time.Now()
	}
	return min(max(until.Sub(from), 0), limit)
}
