package ratehdr

import (
	"math"
	"strings"
	"time"
)

// A number is a decimal with no sign. Unlike a float, it keeps a fraction exact
// beside a count of seconds since 1970.
type number struct {
	whole      int64 // at most maxWhole
	billionths int64
}

// maxWhole is where parsing saturates. It is above any real time or count, and low enough
// that appending a digit cannot overflow.
const maxWhole = 1e17

// parseNumber reads digits with an optional decimal point. It drops any places past nine.
func parseNumber(s string) (n number, ok bool) {
	whole, fraction, _ := strings.Cut(s, ".")
	if whole == "" && fraction == "" || !isDigits(whole) || !isDigits(fraction) {
		return n, false
	}
	for i := range len(whole) {
		n.whole = min(n.whole*10+int64(whole[i]-'0'), maxWhole)
	}
	for i, place := 0, int64(1e8); i < len(fraction) && place > 0; i, place = i+1, place/10 {
		n.billionths += int64(fraction[i]-'0') * place
	}
	return n, true
}

func isDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// duration returns n times unit, or the longest Duration if that would overflow. unit must
// be at most a second.
func (n number) duration(unit time.Duration) time.Duration {
	if n.whole >= math.MaxInt64/int64(unit) {
		return math.MaxInt64
	}
	return time.Duration(n.whole)*unit + time.Duration(n.billionths*int64(unit)/1e9)
}
