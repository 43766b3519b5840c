package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

const maxLine = 64 << 10

// A list is a text file in UTF-8, or in UTF-16 with a byte-order mark.
type list struct {
	source io.Reader
	err    error // why links ended early
}

// links yields each line as soon as its LF, CRLF or CR begins.
func (l *list) links(yield func(link) bool) {
	in := decode(bufio.NewReader(l.source))
	var line []byte
	var last byte
	for number := 1; ; {
		c, err := in.ReadByte()
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			l.err = fmt.Errorf("line %d: %w", number, err)
			return
		case c == '\n' && last == '\r':
		case c == '\n' || c == '\r' || err != nil:
			if link, ok := parseLine(string(line), number); ok && !yield(link) || err != nil {
				return
			}
			line, number = line[:0], number+1
		case len(line) == maxLine:
			l.err = fmt.Errorf("line %d is longer than 64 KiB; the rest was not checked", number)
			return
		default:
			line = append(line, c)
		}
		last = c
	}
}

// decode returns the text as UTF-8, without its byte-order mark.
func decode(in *bufio.Reader) io.ByteReader {
	switch {
	case skip(in, "\xff\xfe"):
		return &utf16Reader{in: in, order: binary.LittleEndian}
	case skip(in, "\xfe\xff"):
		return &utf16Reader{in: in, order: binary.BigEndian}
	}
	skip(in, "\ufeff")
	return in
}

// skip waits for no more input than it needs to see a difference.
func skip(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if got, _ := in.Peek(n); string(got) != prefix[:n] {
			return false
		}
	}
	_, err := in.Discard(len(prefix))
	return err == nil
}

var errBadUTF16 = errors.New("the UTF-16 text is damaged or cut short")

type utf16Reader struct {
	in      io.Reader
	order   binary.ByteOrder
	pending []byte
}

func (u *utf16Reader) ReadByte() (byte, error) {
	if len(u.pending) == 0 {
		r, err := u.unit()
		if utf16.IsSurrogate(r) {
			low, _ := u.unit()
			if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
				err = errBadUTF16
			}
		}
		if err != nil {
			return 0, err
		}
		u.pending = utf8.AppendRune(nil, r)
	}
	c := u.pending[0]
	u.pending = u.pending[1:]
	return c, nil
}

func (u *utf16Reader) unit() (rune, error) {
	var b [2]byte
	_, err := io.ReadFull(u.in, b[:])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errBadUTF16
	}
	return rune(u.order.Uint16(b[:])), err
}
