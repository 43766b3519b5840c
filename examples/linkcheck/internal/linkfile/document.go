package linkfile

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
)

// maxDocument is above the 50 MB that a sitemap may have.
const maxDocument = 64 << 20

// maxDepth bounds the XML decoder's stack of open elements.
const maxDepth = 100_000

var (
	// An attribute holds one URL and nothing else. An XML element usually does.
	urlAttributes = []string{"href", "src", "action", "cite", "poster", "xmlurl", "htmlurl"}
	urlElements   = []string{"loc", "link", "url"}
	// These name a vocabulary, a cached icon or a target for POST, not a page.
	notPage      = regexp.MustCompile(`^(xmlns(:.*)?|.*schemalocation|item(type|id|prop)|vocab|prefix|icon_uri|formaction|ping)$`)
	urlAfterWord = regexp.MustCompile(`\s[[:punct:]]?(?i:https?)://`)

	anyScheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z\d+.-]*:`)
	// A size or a space parts the URLs of a srcset. Other commas belong to them.
	srcsetGap = regexp.MustCompile(`\s+[\d.]+[wx]\s*,?|,?\s+`)

	dropBreaks = strings.NewReplacer("\n", "", "\t", "")
)

// A document is Markdown, HTML or XML. Its scan methods report whether yield wants more.
type document struct {
	*Input
	yield func(Link) bool
	base  *url.URL // for relative links, if there is one
	root  string   // the first element of XML
}

func (d *document) read(source io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(source, maxDocument+1))
	switch {
	case err != nil:
		return err
	case len(text) > maxDocument:
		return errors.New("the document is larger than 64 MiB; split it, or give its links as a list")
	case d.Format == formatHTML:
		return d.readHTML(text)
	case d.Format == formatXML:
		return d.readXML(text)
	}
	d.readMarkdown(string(text))
	return nil
}

func (d *document) readHTML(text []byte) (err error) {
	if !utf8.Valid(text) {
		encoding, _, _ := charset.DetermineEncoding(text, "")
		text, err = encoding.NewDecoder().Bytes(text)
	}
	d.base = findBase(text)
	tokens := html.NewTokenizer(bytes.NewReader(text))
	hiddenBy := "" // the open element whose text is code, or a link's label
	for next := 1; tokens.Next() != html.ErrorToken; {
		line := next
		next += bytes.Count(tokens.Raw(), []byte("\n"))
		token := tokens.Token()
		switch token.Type {
		case html.StartTagToken, html.SelfClosingTagToken:
			if token.Data == "base" || has(token, "rel", "preconnect") || has(token, "rel", "dns-prefetch") {
				continue // Its URL need not be a page.
			}
			for _, a := range token.Attr {
				isPost := a.Key == "action" && has(token, "method", "post")
				if !isPost && !d.scanField(a.Key, a.Val, line) {
					return nil
				}
			}
			if token.Data == "noscript" {
				tokens.NextIsNotRawText()
			}
			isLink := token.Data == "a" && slices.ContainsFunc(token.Attr, isHref)
			if token.Type == html.StartTagToken && (isLink || token.Data == "script" || token.Data == "style") {
				hiddenBy = token.Data
			}
		case html.EndTagToken:
			if token.Data == hiddenBy {
				hiddenBy = ""
			}
		case html.TextToken:
			if hiddenBy == "" && !scanProse(token.Data, line, d.yield) {
				return nil
			}
		}
	}
	return err
}

// findBase looks ahead, since the first <base href> also holds for the links above it.
func findBase(text []byte) *url.URL {
	for tokens := html.NewTokenizer(bytes.NewReader(text)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		href := slices.IndexFunc(token.Attr, isHref)
		if token.Data == "base" && href >= 0 {
			base, _ := parseURL(strings.TrimSpace(token.Attr[href].Val), false) // A relative one is of no use.
			return base
		}
	}
	return nil
}

func isHref(a html.Attribute) bool { return a.Key == "href" }

func has(token html.Token, key, value string) bool {
	return slices.ContainsFunc(token.Attr, func(a html.Attribute) bool { return a.Key == key && strings.EqualFold(a.Val, value) })
}

func (d *document) readXML(text []byte) error {
	tokens := xml.NewDecoder(bytes.NewReader(text))
	tokens.Strict = false // a bare & in a URL is common
	tokens.Entity = xml.HTMLEntity
	tokens.CharsetReader = func(label string, source io.Reader) (io.Reader, error) {
		if utf8.Valid(text) { // UTF-16 is decoded by now
			return source, nil
		}
		return charset.NewReaderLabel(label, source)
	}
	element, depth := "", 0
	for {
		line, _ := tokens.InputPos()
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%w; the rest was not checked; -format md finds the URLs in any text", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			element, d.root = token.Name.Local, cmp.Or(d.root, token.Name.Local)
			depth++
			if depth > maxDepth {
				return fmt.Errorf("line %d has more than 100,000 open elements; the rest was not checked", line)
			}
			if d.IsSitemap && strings.EqualFold(d.root, "html") {
				return errors.New("it is a web page, not a sitemap")
			}
			for _, a := range token.Attr {
				if a.Name.Space != "xmlns" && !d.scanField(a.Name.Local, a.Value, line) {
					return nil
				}
			}
		case xml.EndElement:
			element = ""
			depth--
		case xml.CharData:
			if !d.scanField(element, string(token), line) {
				return nil
			}
		}
	}
}

// scanField yields the links in an attribute or an element's text.
func (d *document) scanField(name, value string, line int) bool {
	name = strings.ToLower(name)
	trimmed := strings.TrimSpace(value)
	switch {
	case notPage.MatchString(name):
		return true
	case strings.HasSuffix(name, "srcset"):
		urls := srcsetGap.Split(strings.ReplaceAll(trimmed, ",http", ", http"), -1)
		return !slices.ContainsFunc(urls, func(u string) bool { return !d.scanURL(u, line) })
	case slices.Contains(urlAttributes, name), slices.Contains(urlElements, name) && !urlAfterWord.MatchString(trimmed),
		hasScheme(trimmed) && !strings.ContainsAny(trimmed, " \t\n"):
		return d.scanURL(dropBreaks.Replace(trimmed), line) // As in a browser, a URL may be wrapped over lines.
	}
	return scanProse(value, line, d.yield)
}

// scanURL yields a URL that may be relative, unless it leads to no other web page.
func (d *document) scanURL(text string, line int) bool {
	switch {
	case hasScheme(text):
		l := parsePart(text, text, line)
		l.IsSitemap = d.root == "sitemapindex"
		return d.yield(l)
	case text == "" || text[0] == '#' || anyScheme.MatchString(text):
		return true
	case d.base == nil:
		d.Skipped.Add(1)
		return true
	}
	resolved, err := d.base.Parse(Escape(text))
	if err != nil {
		return d.yield(Link{Line: line, Text: password.ReplaceAllString(text, masked), Err: fmt.Errorf("line %d is not a URL to check: it is malformed", line)})
	}
	return d.yield(parsePart(resolved.String(), "", line))
}
