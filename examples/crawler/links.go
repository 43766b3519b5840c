package main

import (
	"fmt"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/publicsuffix"

	"github.com/hostlimit/hostlimit/hostmap"
)

// links holds a page's links as they were written. As whole URLs, they could be far larger than the page.
type links struct {
	base *url.URL
	refs []string
}

func htmlLinks(page *url.URL, body string) links {
	found, hasBase := links{base: page}, false
	for z := html.NewTokenizer(strings.NewReader(body)); z.Next() != html.ErrorToken; {
		tag := z.Token()
		href := slices.IndexFunc(tag.Attr, func(a html.Attribute) bool { return a.Key == "href" })
		switch {
		case href < 0:
		case tag.Data == "a":
			found.refs = append(found.refs, tag.Attr[href].Val)
		case tag.Data == "base" && !hasBase: // the first one holds for the whole page
			hasBase = true
			base, err := page.Parse(tidy(tag.Attr[href].Val))
			if err == nil && base.Opaque == "" {
				found.base = base
			}
		}
	}
	return found
}

// all resolves one link at a time, and yields those that name a web page.
func (l links) all() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, ref := range l.refs {
			link := resolve(l.base, ref)
			if link != "" && !yield(link) {
				return
			}
		}
	}
}

var (
	plainDots  = strings.NewReplacer("%2e", ".", "%2E", ".") // or /%2e%2e/ would get around a Disallow
	lineBreaks = strings.NewReplacer("\t", "", "\r", "", "\n", "")
	percent    = regexp.MustCompile(`%(?:[[:xdigit:]]{2})?`)
	notInQuery = regexp.MustCompile(`[^!-~]|["<>]`) // net/http would send these raw
)

// tidy mends what a browser accepts in a link, and net/url does not.
func tidy(ref string) string {
	return percent.ReplaceAllStringFunc(plainDots.Replace(lineBreaks.Replace(strings.TrimSpace(ref))), func(s string) string {
		if s == "%" {
			return "%25"
		}
		return s
	})
}

// redacted hides the password in a link that resolve has returned.
func redacted(link string) string {
	u, _ := url.Parse(link)
	return u.Redacted()
}

// resolve returns ref as a whole URL with no fragment, or "" if it names no web page.
func resolve(base *url.URL, ref string) string {
	u, err := base.Parse(tidy(ref))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	if u.Path == "" {
		u.Path = "/"
	}
	u.RawQuery, u.Fragment = notInQuery.ReplaceAllStringFunc(u.RawQuery, url.PathEscape), ""
	return u.String()
}

// A scope holds the seeds' registered domains, each with its seeds' ports and with "" for the default ones.
type scope map[site]bool

type site struct{ domain, port string }

func newScope(seeds []string) (scope, error) {
	s := scope{}
	for i, seed := range seeds {
		link := resolve(&url.URL{}, seed)
		if link == "" {
			return nil, fmt.Errorf("seed %d is not an http or https URL", i+1)
		}
		at := siteOf(link)
		s[at], s[site{domain: at.domain}] = true, true
	}
	return s, nil
}

func (s scope) has(link string) bool { return s[siteOf(link)] }

func siteOf(link string) site {
	key := hostmap.Key(link)
	return site{domain(key), (&url.URL{Host: key}).Port()}
}

// domain gives "shop.example" for the key "blog.shop.example:8080". An IP address is its own domain.
func domain(key string) string {
	name := (&url.URL{Host: key}).Hostname()
	registered, err := publicsuffix.EffectiveTLDPlusOne(name)
	if err != nil {
		return name
	}
	return registered
}
