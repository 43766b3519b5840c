package main

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// An input is a file to take links from. Read its results after links has ended.
type input struct {
	source io.Reader
	format format

	found int
	guess string // how an ambiguous file was read
	err   error  // why links ended early
}

// links yields the file's links in order.
func (in *input) links(yield func(link) bool) {
	text, isUTF16 := decode(in.source)
	last := 0
	emit := func(l link) bool {
		if isUTF16 && strings.ContainsRune(l.text, utf8.RuneError) {
			in.err = fmt.Errorf("line %d: the UTF-16 text is damaged or cut short", l.line)
			return false
		}
		last = max(l.line, last+1)
		l.line = last
		in.found++
		return yield(l)
	}
	var err error
	switch in.format {
	case formatList:
		err = readList(text, emit)
	case formatTable:
		in.guess, err = readTable(text, emit)
	default:
		err = readDocument(text, in.format, emit)
	}
	if err != nil {
		in.err = err
	}
}

// note returns what the rows alone would not tell the user, if anything.
func (in *input) note() string {
	if in.found == 0 && in.err == nil {
		return fmt.Sprintf("no link found in the input, which was read as %s; -format names another format", in.format)
	}
	return in.guess
}

// yieldAll reports whether yield wants more.
func yieldAll(links []link, yield func(link) bool) bool {
	for _, l := range links {
		if !yield(l) {
			return false
		}
	}
	return true
}
