// Package linkfile finds the links in a list, a table or a document. It sends nothing.
package linkfile

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// An Input is a file to take links from. Read its results after Links has ended.
type Input struct {
	Source    io.Reader
	Name      string // of the file, if it has one
	Format    Format // if empty, Links chooses it
	IsSitemap bool   // an index named it, so it is read as XML

	Err     error        // why Links ended early, or found nothing
	Note    string       // what the rows alone would not tell the user
	Skipped atomic.Int64 // relative links with no base; safe to read at any time
}

// Links yields the file's links in order.
func (in *Input) Links(yield func(Link) bool) {
	text, isUTF16 := decode(bufio.NewReader(in.Source))
	in.Format, in.Err = in.chooseFormat(peekHead(text))
	if in.Err != nil {
		return
	}
	found := false
	var err error
	emit := func(l Link) bool {
		if isUTF16 && strings.ContainsRune(l.Text, utf8.RuneError) {
			in.Err = fmt.Errorf("line %d: the UTF-16 text is damaged or cut short", l.Line)
			return false
		}
		found = true
		return yield(l)
	}
	switch in.Format {
	case formatList:
		err = readList(text, emit)
	case formatTable:
		in.Note, err = readTable(text, emit)
	default:
		d := &document{Input: in, yield: emit}
		err = d.read(text)
		found = found || in.IsSitemap && d.root == "urlset" // A site may list a sitemap that is still empty.
	}
	in.Err = cmp.Or(in.Err, err)
	if in.Err == nil && !found {
		in.Err = fmt.Errorf("no link found in the input, which was read as %s; -format names another format", in.Format)
	}
}

// yieldAll reports whether yield wants more.
func yieldAll(links []Link, yield func(Link) bool) bool {
	for _, l := range links {
		if !yield(l) {
			return false
		}
	}
	return true
}
