package linkfile

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode returns the text as UTF-8, with LF line endings and no byte-order mark,
// and whether it was UTF-16.
func decode(in *bufio.Reader) (*bufio.Reader, bool) {
	mark, err := in.Peek(2)
	isUTF16 := string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"
	if errors.Is(err, io.EOF) {
		in.Reset(strings.NewReader(string(mark))) // A terminal would wait for another Ctrl-D.
	}
	text := transform.NewReader(in, unicode.BOMOverride(transform.Nop)) // A UTF-8 decoder would hide bad bytes.
	return bufio.NewReader(&lineEndings{text: text}), isUTF16
}

// lineEndings turns CR and CRLF into LF, without waiting to see what follows a CR.
type lineEndings struct {
	text    io.Reader
	afterCR bool
}

func (e *lineEndings) Read(p []byte) (int, error) {
	n, err := e.text.Read(p)
	kept := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			kept = append(kept, '\n')
		} else if c != '\n' || !e.afterCR {
			kept = append(kept, c)
		}
		e.afterCR = c == '\r'
	}
	return len(kept), err
}
