package main

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hostlimit/hostlimit/hostmap"
)

// A link is one line of the list. It has either a url or an err.
type link struct {
	line int
	text string // to print: it holds no password
	url  *url.URL
	err  error
}

// key gives a bad line a key of its own, so that it waits for no host.
func (l link) key() string {
	if l.err != nil {
		return "line " + strconv.Itoa(l.line)
	}
	return hostmap.URLKey(l.url)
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
)

const domain = `([\pL\pM\pN_-]+\.)+\pL[\pL\pM\pN_-]*\.?`

const masked = "${1}xxxxx@"

// parseLine reports false for a line that is blank or a comment.
func parseLine(line string, number int) (link, bool) {
	text := unquote(comment.ReplaceAllString(line, ""))
	if text == "" || text[0] == '#' {
		return link{}, false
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
	return link{line: number, text: password.ReplaceAllString(text, masked), url: u, err: err}, true
}

func unquote(s string) string {
	blank := func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }
	s = strings.TrimFunc(s, blank)
	for _, q := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}, {"<", ">"}} {
		if rest, ok := strings.CutPrefix(s, q[0]); ok && strings.HasSuffix(rest, q[1]) {
			return unquote(strings.TrimSuffix(rest, q[1]))
		}
	}
	return s
}

func parseURL(text string, mayHavePassword bool) (*url.URL, error) {
	sent, _, _ := strings.Cut(text, "#")
	u, err := url.Parse(sent)
	switch {
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return nil, errors.New("it is not UTF-8 text; save the file as UTF-8")
	case err != nil && mayHavePassword: // which the parser would quote
		return nil, errors.New("it is malformed")
	case err != nil:
		return nil, withoutURL(err)
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("want http://host, https://host or a host name")
	case userAsHost.MatchString(text) && u.Hostname() != "localhost":
		return nil, errors.New("escape the /, ? or # in its password")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20") // net/url escapes only the path's
	return u, nil
}
