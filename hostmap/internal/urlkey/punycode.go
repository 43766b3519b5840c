package urlkey

import (
	"slices"
	"unicode/utf8"
)

// The parameters of RFC 3492, section 5.
const (
	punyDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
	punyBase   = len(punyDigits)
	punyMin    = 1
	punyMax    = 26
	punySkew   = 38
	punyDamp   = 700
	punyBias   = 72
)

// punycode encodes a label as RFC 3492 does, without the "xn--". A label of at
// most 255 bytes cannot overflow a 32-bit int.
func punycode(label string) string {
	runes := []rune(label)
	var out []byte
	var wide []rune
	for _, r := range runes {
		if r < utf8.RuneSelf {
			out = append(out, byte(r))
		} else {
			wide = append(wide, r)
		}
	}
	plain := len(out)
	if plain > 0 {
		out = append(out, '-')
	}
	slices.Sort(wide)

	// A decoder steps through every position for every code point in turn.
	// Each number written is how many steps lie between two insertions.
	placed, steps, bias, from := plain, 0, punyBias, rune(utf8.RuneSelf)
	for _, next := range slices.Compact(wide) {
		steps += int(next-from) * (placed + 1)
		for _, r := range runes {
			if r < next {
				steps++
			} else if r == next {
				out = appendPunyNumber(out, steps, bias)
				placed++
				bias = nextPunyBias(steps, placed, placed == plain+1)
				steps = 0
			}
		}
		steps++
		from = next + 1
	}
	return string(out)
}

func appendPunyNumber(out []byte, n, bias int) []byte {
	for k := punyBase; ; k += punyBase {
		threshold := min(max(k-bias, punyMin), punyMax)
		if n < threshold {
			return append(out, punyDigits[n])
		}
		n -= threshold
		out = append(out, punyDigits[threshold+n%(punyBase-threshold)])
		n /= punyBase - threshold
	}
}

func nextPunyBias(steps, placed int, first bool) int {
	if first {
		steps /= punyDamp
	} else {
		steps /= 2
	}
	steps += steps / placed
	bias := 0
	for ; steps > (punyBase-punyMin)*punyMax/2; bias += punyBase {
		steps /= punyBase - punyMin
	}
	return bias + (punyBase-punyMin+1)*steps/(steps+punySkew)
}
