package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
)

// maxDocument is above the 50 MB that a sitemap may have.
const maxDocument = 64 << 20

// urlFields are the attributes and XML elements that hold one URL and nothing else.
var urlFields = []string{"href", "src", "action", "cite", "poster", "loc", "link", "url"}

func readDocument(source io.Reader, f format, yield func(link) bool) error {
	text, err := io.ReadAll(io.LimitReader(source, maxDocument+1))
	switch {
	case err != nil:
		return err
	case len(text) > maxDocument:
		return errors.New("the document is larger than 64 MiB; split it, or give its links as a list")
	case isBinary(text):
		return errNotText
	case f == formatHTML:
		return readHTML(text, yield)
	case f == formatXML:
		return readXML(text, yield)
	}
	scanProse(string(text), 1, yield)
	return nil
}

func readHTML(text []byte, yield func(link) bool) error {
	var source io.Reader = bytes.NewReader(text)
	if !utf8.Valid(text) {
		encoding, _, _ := charset.DetermineEncoding(text, "")
		source = encoding.NewDecoder().Reader(source)
	}
	tokens := html.NewTokenizer(source)
	hiddenBy := "" // the open element whose text is code, or a link's label
	for next := 1; tokens.Next() != html.ErrorToken; {
		line := next
		next += bytes.Count(tokens.Raw(), []byte("\n"))
		token := tokens.Token()
		switch token.Type {
		case html.StartTagToken, html.SelfClosingTagToken:
			if slices.ContainsFunc(token.Attr, isConnectionHint) {
				continue
			}
			for _, a := range token.Attr {
				if !scanField(a.Key, a.Val, line, yield) {
					return nil
				}
			}
			if token.Data == "noscript" {
				tokens.NextIsNotRawText()
			}
			isLink := token.Data == "a" && slices.ContainsFunc(token.Attr, func(a html.Attribute) bool { return a.Key == "href" })
			if token.Type == html.StartTagToken && (isLink || token.Data == "script" || token.Data == "style") {
				hiddenBy = token.Data
			}
		case html.EndTagToken:
			if token.Data == hiddenBy {
				hiddenBy = ""
			}
		case html.TextToken:
			if hiddenBy == "" && !scanProse(token.Data, line, yield) {
				return nil
			}
		}
	}
	if errors.Is(tokens.Err(), io.EOF) {
		return nil
	}
	return tokens.Err()
}

// isConnectionHint is true for a rel whose URL names a host, and no page on it.
func isConnectionHint(a html.Attribute) bool {
	return a.Key == "rel" && (strings.EqualFold(a.Val, "preconnect") || strings.EqualFold(a.Val, "dns-prefetch"))
}

func readXML(text []byte, yield func(link) bool) error {
	tokens := xml.NewDecoder(bytes.NewReader(text))
	tokens.Strict = false // a bare & in a URL is common
	tokens.Entity = xml.HTMLEntity
	tokens.CharsetReader = func(label string, source io.Reader) (io.Reader, error) {
		if utf8.Valid(text) { // UTF-16 is decoded by now
			return source, nil
		}
		return charset.NewReaderLabel(label, source)
	}
	element := ""
	for {
		line, _ := tokens.InputPos()
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%w; the rest was not checked; if it is not XML, use -format", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			element = token.Name.Local
			for _, a := range token.Attr {
				if a.Name.Space != "xmlns" && !scanField(a.Name.Local, a.Value, line, yield) {
					return nil
				}
			}
		case xml.EndElement:
			element = ""
		case xml.CharData:
			if !scanField(element, string(token), line, yield) {
				return nil
			}
		}
	}
}

// scanField yields the links in an attribute or an element's text, and reports
// whether yield wants more.
func scanField(name, value string, line int, yield func(link) bool) bool {
	name = strings.ToLower(name)
	trimmed := strings.TrimSpace(value)
	switch {
	case name == "xmlns" || strings.HasPrefix(name, "xmlns:") || strings.HasSuffix(name, "schemalocation"):
		return true // these name a vocabulary, not a page
	case slices.Contains(urlFields, name):
		// As in a browser, a URL may be wrapped over lines.
		trimmed = strings.NewReplacer("\n", "", "\t", "").Replace(trimmed)
		return !hasScheme(trimmed) || yield(parsePart(trimmed, trimmed, line))
	case hasScheme(trimmed) && !strings.ContainsAny(trimmed, " \t\n"):
		return yield(parsePart(trimmed, trimmed, line))
	}
	return scanProse(value, line, yield)
}
