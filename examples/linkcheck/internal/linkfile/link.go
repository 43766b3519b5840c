package linkfile

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Link is one row of the report. It has either a URL or an Err.
type Link struct {
	Line      int
	Text      string // to print: it holds no password
	URL       *url.URL
	Err       error
	IsSitemap bool // a sitemap index names it
}

var (
	comment = regexp.MustCompile(`(^|[\s\p{Zs}])#.*`)
	// These go without slashes, and would pass for a user's name and password.
	addressScheme = regexp.MustCompile(`^(?i)(mailto|sips?|xmpp):`)
	// A name needs a dot or a port to be told from a one-word title.
	bareHost = regexp.MustCompile(`^(//)?([^\s/?#:]+:[^\s/?#]*@)?` +
		`((` + domain + `|(?i:localhost)|\d+(\.\d+){3}|\[[\w:.]+\])(:\d+)?|\pL[\w-]*:\d{2,5})([/?#]|$)`)

	// A URL with a password may stand anywhere in a line, even inside another URL.
	password = regexp.MustCompile(`((?://|^(?i:sips?):)[^/?#:]*:)[^/?#]*@`)
	// In a line that is no URL, a password may hold any character.
	loosePassword = regexp.MustCompile(`^((?:[^/]*//)?[^\s/:]*:)(?:[^/\s]|/[^/]).*@`)
	// A slash, ? or # in a password turns the user's name into a host.
	userAsHost = regexp.MustCompile(`^[^/]*//([^/?#:@]*:|[^/?#:@.]*:\d+)[/?#].*@`)
	// What is left of a password when a space or a separator ends the URL inside it.
	cutPassword = regexp.MustCompile(`^((?:[^/]*//)?[^\s/?#:@\[]*:)\d*[^\d/?#@][^@]*$`)
	// What may be left of one, although it parses: "http://me:12" or "http://me:se@cret".
	cutAuthority = regexp.MustCompile(`^[^/]*//(?:[^/?#]*(@[^/?#@]*)|([^/?#@.\[]+))$`)
	afterUser    = regexp.MustCompile(`(//[^:]*:).*`)
	// This stops short of any password.
	printableStart = regexp.MustCompile(`^(\w+://)?[^:]{0,40}`)

	aroundPath    = regexp.MustCompile(`(?s)^([^/?#]*//[^/?#]*)?([^?#]*)([^#]*)`)
	unsafeInPath  = regexp.MustCompile(`%([[:xdigit:]]{2})?|[ "<>^{|}\\\x60[:^ascii:]]`)
	unsafeInQuery = regexp.MustCompile(`[ "<>'[:^ascii:]]`)
)

var errNotUTF8 = errors.New("it is not UTF-8 text; save the file as UTF-8")

const domain = `([\pL\pM\pN_-]+\.)+\pL[\pL\pM\pN_-]*\.?`

const masked = "${1}xxxxx@"

// parseLine reports false for a line that is blank or a comment.
func parseLine(line string, number int) (Link, bool) {
	if len(line) > maxLine {
		start := printableStart.FindString(line[:200])
		return Link{Line: number, Text: start + "…", Err: fmt.Errorf("line %d is not a URL to check: it is longer than 64 KiB", number)}, true
	}
	text := unquote(comment.ReplaceAllString(line, ""))
	if text == "" || text[0] == '#' {
		return Link{}, false
	}
	isAddress := addressScheme.MatchString(text)
	if !isAddress && bareHost.MatchString(text) {
		text = "https://" + strings.TrimPrefix(text, "//")
	}
	u, err := parseURL(text, strings.Contains(line, "@"))
	if err != nil {
		err = fmt.Errorf("line %d is not a URL to check: %w", number, err)
		if !isAddress { // what looked like a comment may be the rest of a password
			text = loosePassword.ReplaceAllString(unquote(line), masked)
		}
	}
	return Link{Line: number, Text: password.ReplaceAllString(text, masked), URL: u, Err: err}, true
}

// parsePart parses a URL that was cut out of a longer text, its context.
func parsePart(text, context string, number int) Link {
	l, _ := parseLine(text, number)
	return hideCutPassword(l, context)
}

func hideCutPassword(l Link, context string) Link {
	switch {
	case !strings.Contains(context, "@"):
		return l
	case l.Err != nil && cutPassword.MatchString(l.Text):
		l.Text = cutPassword.ReplaceAllString(l.Text, "${1}xxxxx")
	case endsInsidePassword(l, context):
		l.Text = afterUser.ReplaceAllString(l.Text, "${1}xxxxx")
	default:
		return l
	}
	l.URL, l.Err = nil, fmt.Errorf("line %d is not a URL to check: it seems to end inside a password; escape the password, or end the URL with /", l.Line)
	return l
}

// endsInsidePassword is true if an @ follows what only looks like the URL's host.
func endsInsidePassword(l Link, context string) bool {
	host := cutAuthority.FindStringSubmatch(l.Text)
	if host == nil || l.Err == nil && l.URL.User == nil && strings.EqualFold(l.URL.Hostname(), "localhost") {
		return false
	}
	found, err := regexp.MatchString(regexp.QuoteMeta(host[1]+host[2])+`[^/\n]*@`, context)
	return found || err != nil // the host may not be UTF-8
}

func hasScheme(text string) bool {
	start := strings.ToLower(text[:min(len(text), len("https://"))])
	return strings.HasPrefix(start, "http://") || start == "https://"
}

// looksLikeLink judges only how the text begins.
func looksLikeLink(text string) bool {
	text = unquote(text)
	return hasScheme(text) || !addressScheme.MatchString(text) && bareHost.MatchString(text)
}

// Escape returns a URL, which may be relative, as a browser would send it: with
// unsafe characters escaped, and no fragment. It also mends a stray %, as in "/100%".
func Escape(text string) string {
	parts := aroundPath.FindStringSubmatch(text)
	path := unsafeInPath.ReplaceAllStringFunc(parts[2], func(s string) string {
		if s[0] == '%' && len(s) > 1 {
			return s
		}
		return url.PathEscape(s)
	})
	return parts[1] + path + unsafeInQuery.ReplaceAllStringFunc(parts[3], url.PathEscape)
}

func unquote(s string) string {
	blank := func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }
	s = strings.TrimFunc(s, blank)
	for _, q := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}, {"<", ">"}} {
		rest, ok := strings.CutPrefix(s, q[0])
		if ok && strings.HasSuffix(rest, q[1]) {
			return unquote(strings.TrimSuffix(rest, q[1]))
		}
	}
	return s
}

func parseURL(text string, mayHavePassword bool) (*url.URL, error) {
	u, err := url.Parse(Escape(text))
	switch {
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return nil, errNotUTF8
	case err != nil && mayHavePassword: // which the parser would quote
		return nil, errors.New("it is malformed")
	case err != nil:
		return nil, errors.Unwrap(err) // without the URL, which the row shows
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("want http://host, https://host or a host name")
	case userAsHost.MatchString(text) && u.Hostname() != "localhost":
		return nil, errors.New("escape the /, ? or # in its password")
	}
	return u, nil
}
