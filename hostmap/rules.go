package hostmap

import (
	"fmt"
	"strings"
	"time"

	"github.com/hostlimit/hostlimit/hostmap/internal/admit"
	"github.com/hostlimit/hostlimit/hostmap/internal/policy"
	"github.com/hostlimit/hostlimit/hostmap/internal/urlkey"
)

// A Rule gives some hosts their own cap or rate, in place of the [Config]'s. Set
// one with [Limiter.SetHostRule]. A field that is zero or negative keeps the
// Config's value.
//
// If the limiter learns caps, a host with a Limit starts at that cap, and may fall
// below it but never passes it.
type Rule struct {
	Limit    int           // in place of PerHost and MaxPerHost; Global still holds
	Interval time.Duration // in place of Interval
	Burst    int           // in place of Burst
}

func (r Rule) inner() policy.Rule {
	return policy.Rule{Limit: max(r.Limit, 0), Interval: max(r.Interval, 0), Burst: max(r.Burst, 0)}
}

// SetRule gives one key its own cap or rate. The key may be any string, and must
// match exactly, so [Limiter.SetHostRule] is safer for the hosts of URLs. The zero
// Rule deletes the key's rule.
//
// A rule holds on every level, and acts at once. A raised limit starts waiting
// work, and a lowered one lets running work finish. A new interval counts from the
// last start that was made under an interval. The host keeps the tokens that it
// has, up to its new Burst.
func (l *Limiter) SetRule(key string, r Rule) { l.core().SetRule(admit.Target{Name: key}, r.inner()) }

// SetHostRule gives a host, or every subdomain of a domain, its own cap or rate.
// The rule acts as [Limiter.SetRule] describes.
//
// The pattern is read as [Key] reads a URL, so "API.example", "api.example:443"
// and "https://api.example/" are one host. A bare name such as "localhost" or
// "db:8080" is a host too. "api.example:80" also applies to "http://api.example/", whose
// key is "api.example".
//
// "*.example.org" matches every subdomain, at any depth and on any port, but not
// example.org itself. Each of those hosts is still counted separately. A host's
// exact rule wins, and after that the longest pattern. Rules are not merged.
//
// Changing a * pattern looks at every host that is in use or has an exact rule. If
// you have many of both, set the patterns first.
//
// SetHostRule returns an error, and changes nothing, if the pattern names no host,
// or has a user name, a path, a bad port or a misplaced *. A pattern with a * may
// not have a port or an IP address.
func (l *Limiter) SetHostRule(pattern string, r Rule) error {
	keys, subdomains, err := urlkey.ParsePattern(pattern)
	if err != nil {
		at := strings.LastIndexByte(pattern, '@')
		if at >= 0 { // there may be a password
			pattern = "..." + pattern[at:]
		}
		return fmt.Errorf("hostmap: bad host pattern %q: %w", pattern, err)
	}
	for _, key := range keys {
		if subdomains {
			l.core().SetPattern(strings.Clone(key), r.inner())
		} else {
			l.SetRule(key, r)
		}
	}
	return nil
}

// SetLimits changes the Global and PerHost caps while the limiter runs. Zero or
// less leaves that cap as it is. It acts at once: a raised cap starts waiting
// work, and a lowered one lets running work finish.
//
// With [Config.MaxPerHost], PerHost is only where a host's cap starts, so
// changing it may have no effect on a host whose cap has been learned.
func (l *Limiter) SetLimits(global, perHost int) { l.core().SetLimits(global, perHost) }

// Refund gives n tokens back to key's bucket, on every level, up to its Burst. A
// negative n charges more. Use it to correct a cost from [WithCost] that was only an
// estimate, or for an answer that the service does not count.
//
// It does nothing for a key that has no interval. It does not touch a quota that the
// host reports, or a bucket that a [Coordinator] keeps.
func (l *Limiter) Refund(key string, n int) { l.core().Refund(key, n) }

// Pause leaves a host alone for a while: no request or task starts for key during
// the next d. Running work goes on. With a [Coordinator], the pause holds for the
// whole fleet.
//
// It works even if the key is idle or unknown, and never shortens an earlier
// pause. To end one early, use [Limiter.Resume].
func (l *Limiter) Pause(key string, d time.Duration) {
	if d > 0 {
		l.core().Pause(admit.Target{Name: key}, d)
	}
}

// Resume lets work for key start again. It ends the key's pause, forgets its
// quota, and no longer counts it as down. An interval and a learned cap still
// hold. With a [Coordinator], the fleet's pause ends too.
func (l *Limiter) Resume(key string) { l.core().Resume(admit.Target{Name: key}) }

// SetGroupRule gives one group its own cap or rate: see [Config.Group]. A field that
// is zero or negative comes from [Config.GroupRule], and the zero Rule deletes the
// group's rule. It acts at once, as [Limiter.SetRule] does.
func (l *Limiter) SetGroupRule(group string, r Rule) {
	if group != "" {
		l.core().SetRule(admit.Target{Name: group, IsGroup: true}, r.inner())
	}
}

// PauseGroup is [Limiter.Pause] for every key of a group. With a [Coordinator], it holds
// for the whole fleet.
func (l *Limiter) PauseGroup(group string, d time.Duration) {
	if group != "" && d > 0 {
		l.core().Pause(admit.Target{Name: group, IsGroup: true}, d)
	}
}

// ResumeGroup ends a group's pause. The pauses of its keys go on.
func (l *Limiter) ResumeGroup(group string) {
	if group != "" {
		l.core().Resume(admit.Target{Name: group, IsGroup: true})
	}
}
