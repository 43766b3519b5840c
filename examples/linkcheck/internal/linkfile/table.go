package linkfile

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// sampleSize is how much of a table is read to find its layout. The rest streams.
const sampleSize = 256 << 10

var (
	// "#1" and "#" are a row's number and its heading, not comments. A code
	// fence comes along with a pasted table.
	commentCell = regexp.MustCompile("^```|" + `^\s*#+(\s+\S|(?i:https?)://|` + domain + `)`)
	// A mistyped link must not pass for a title.
	attemptedLink = regexp.MustCompile(`^\S*(:/|//)`)

	spacedURL   = regexp.MustCompile(`^(?i:https?)://[^\s/?]+[/?].*$`)
	urlEnding   = regexp.MustCompile(`(\.\pL\w{1,4}(#\S*)?|[/=]\S*)$`)
	noteHeading = regexp.MustCompile(`(?i)note|comment|remark|descr|title|text`)
	// Punctuation ends the URL, or three more words follow it.
	remark = regexp.MustCompile(`^\S+([/.,;:] | [-–(]|( +\S+){3})`)
)

// readTable returns a note for the user if it had to guess the layout.
func readTable(text io.Reader, yield func(Link) bool) (note string, err error) {
	in := bufio.NewReaderSize(text, sampleSize)
	sample, _ := in.Peek(sampleSize) // An error comes up again when the rows are read.
	shape, note := guessLayout(string(sample))
	if shape.separator == 0 {
		return note, readColumn(in, yield)
	}
	return note, readRows(in, shape, 1, yield)
}

func readRows(text io.Reader, shape layout, firstLine int, yield func(Link) bool) error {
	shape.header.line += firstLine - 1
	t := table{layout: shape, column: shape.linkColumn()}
	return eachRecord(text, t.separator, firstLine, func(r record) bool { return yieldAll(t.links(r), yield) })
}

// readColumn reads a table of one column as a list that may have a title and a header.
func readColumn(text *bufio.Reader, yield func(Link) bool) error {
	in := &lines{text: text, limit: maxRow, tooLong: errLongRow}
	started := false
	for in.next() {
		links := cellLinks(in.line, in.number)
		isTitle := !started && len(links) == 1 && links[0].Err != nil && !attemptedLink.MatchString(unquote(in.line))
		if isTitle || strings.HasPrefix(in.line, "```") {
			continue
		}
		started = started || len(links) > 0
		if !yieldAll(links, yield) {
			return nil
		}
	}
	return in.err
}

// A table has several columns.
type table struct {
	layout
	column  int  // where a link is expected
	started bool // the title and the header are past
}

func (t *table) links(r record) []Link {
	if r.isComment() || slices.Equal(r.cells, t.header.cells) {
		return nil
	}
	t.started = t.started || t.header.isPlainHeader() && r.line > t.header.line
	var links, unreadable []Link
	for i, cell := range r.cells {
		switch {
		case i != t.column && t.isNote(i, unquote(cell)):
			links = append(links, proseLinks(cell, r.line)...)
		case schemeInProse.MatchString(cell), i == t.column && (looksLikeLink(cell) || attemptedLink.MatchString(cell)):
			links = append(links, t.checkWidth(r, i, cellLinks(cell, r.line))...)
		case i == t.column && t.started:
			unreadable = splitLine(cell, r.line)
		}
	}
	if t.started && len(r.cells) <= t.column {
		l, ok := parseLine(strings.TrimLeft(strings.Join(r.cells, " "), "#"), r.line)
		if ok {
			unreadable = []Link{{Line: r.line, Text: l.Text, Err: fmt.Errorf("line %d ends before column %d, which holds the links", r.line, t.column+1)}}
		}
	}
	if len(links) == 0 {
		links = unreadable
	} else if r.line > t.header.line {
		t.started = true
	}
	row := strings.Join(r.cells, "")
	for i, l := range links {
		links[i] = hideCutPassword(l, row)
	}
	return links
}

// isNote tells a title or a remark from a URL that holds spaces.
func (t *table) isNote(column int, cell string) bool {
	heading := ""
	if column < len(t.header.cells) {
		heading = t.header.cells[column]
	}
	switch {
	case !strings.Contains(cell, " "):
		return false
	case !spacedURL.MatchString(cell), urlAfterWord.MatchString(cell), noteHeading.MatchString(heading):
		return true
	case linkHeading.MatchString(heading), urlEnding.MatchString(cell):
		return false
	}
	return remark.MatchString(cell)
}

// checkWidth rejects a URL in the last column that an unquoted separator has cut short.
func (t *table) checkWidth(r record, column int, links []Link) []Link {
	width := len(t.header.cells)
	if len(links) != 1 || width < 2 || column != width-1 || len(r.cells) <= width {
		return links
	}
	extra := unquote(r.cells[width])
	if extra != "" && !hasScheme(extra) {
		links[0].URL = nil
		links[0].Err = fmt.Errorf("line %d has more cells than the header; put quotes around a URL that holds %q", r.line, t.separator)
	}
	return links
}

// cellLinks reads a cell as lines of a list, or as prose if it has words before a URL.
func cellLinks(cell string, line int) []Link {
	var links []Link
	parts := strings.Split(cell, "\n")
	for i, part := range parts {
		part = withoutBullet(part)
		text := unquote(part)
		isProse := len(parts) > 1 || schemeInProse.MatchString(comment.ReplaceAllString(text, ""))
		if looksLikeLink(text) || !isProse {
			links = append(links, splitLine(part, line+i)...)
		} else {
			links = append(links, proseLinks(text, line+i)...)
		}
	}
	return links
}

func proseLinks(text string, line int) []Link {
	return slices.Collect(func(yield func(Link) bool) { scanProse(text, line, yield) })
}

// isComment is false for a row like "# 1,Home,http://a.example/".
func (r record) isComment() bool {
	return commentCell.MatchString(r.cells[0]) && !slices.ContainsFunc(r.cells[1:], looksLikeLink)
}
