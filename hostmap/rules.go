package hostmap

import (
	"fmt"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/urlkey"
)

// A Rule gives some hosts other settings than the [Config] has. A field that is
// zero or negative inherits from the Config.
type Rule struct {
	Limit    int           // in place of PerHost and MaxPerHost; Global still holds
	Interval time.Duration // in place of Interval
	Burst    int           // in place of Burst
}

func (r Rule) inner() policy.Rule {
	return policy.Rule{Limit: max(r.Limit, 0), Interval: max(r.Interval, 0), Burst: max(r.Burst, 0)}
}

// SetRule sets the rule for exactly this key, which may be any string. For the
// hosts of URLs, [Limiter.SetHostRule] is safer. The zero Rule deletes the rule.
//
// A rule holds on every level, and acts at once. A raised limit admits waiters,
// a lowered one lets running work finish, and a new interval counts from the
// last paced start. A bucket keeps the tokens that it has, up to its new Burst.
func (l *Limiter) SetRule(key string, r Rule) { l.core().SetRule(key, r.inner()) }

// SetHostRule sets the rule for a host, or for all subdomains of a domain. It
// spells the pattern as [Key] would, so "API.example", "api.example:443" and
// "https://api.example/" are one host. A bare name such as "localhost" or
// "db:8080" is a host too. With no scheme it is read as https, so write
// "http://api.example" and not "api.example:80". In all else it is
// [Limiter.SetRule].
//
// "*.example.org" matches every subdomain, at any depth and on any port, but not
// example.org itself. Each of those hosts still has a budget of its own. A host's
// exact rule wins, and then the longest pattern. Rules are not merged. Changing
// such a pattern looks at every host that is in use or has an exact rule, so
// set large numbers of patterns before the exact rules.
//
// It returns an error, and changes nothing, if the pattern names no host, or has
// a path or a misplaced *.
func (l *Limiter) SetHostRule(pattern string, r Rule) error {
	key, subdomains, err := urlkey.ParsePattern(pattern)
	if err != nil {
		at := strings.LastIndexByte(pattern, '@')
		if at >= 0 { // there may be a password
			pattern = "..." + pattern[at:]
		}
		return fmt.Errorf("hostmap: bad host pattern %q: %w", pattern, err)
	}
	if subdomains {
		l.core().SetPattern(strings.Clone(key), r.inner())
	} else {
		l.SetRule(key, r)
	}
	return nil
}

// SetLimits changes Global and PerHost while the limiter runs. Zero or less
// leaves that cap as it is. It acts at once: a raised cap admits waiters, and a
// lowered one lets running work finish.
func (l *Limiter) SetLimits(global, perHost int) { l.core().SetLimits(global, perHost) }

// Pause starts nothing for key during the next d, on any level, even if the key
// is idle or unknown. Running work goes on. It never shortens an earlier pause.
// With a [Coordinator], it pauses the key for the whole fleet.
func (l *Limiter) Pause(key string, d time.Duration) {
	if d > 0 {
		l.core().Pause(key, d)
	}
}

// Resume lets work for key start again. It ends the key's pause, its wait for
// a quota and its being down. An interval and a learned cap still hold.
// If the [Coordinator] has a method
// Resume(key string), that is called too.
func (l *Limiter) Resume(key string) { l.core().Resume(key) }
