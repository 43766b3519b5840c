package linkfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
)

const unsupported = "the input is %s, which linkcheck does not read; %s"

// packedFormats are known by their first bytes, whatever the file's name.
var packedFormats = []struct{ magic, name, advice string }{
	{"\x1f\x8b", "a gzip file", "unpack it with gunzip"},
	{"BZh9", "a bzip2 file", "unpack it with bunzip2"},
	{"\xfd7zXZ", "an xz file", "unpack it with unxz"},
	{"\x28\xb5\x2f\xfd", "a Zstandard file", "unpack it with unzstd"},
	{"PK\x03\x04", "a zip file (such as .xlsx, .ods or .docx)", "save it as CSV or text, or unpack it"},
	{"\xd0\xcf\x11\xe0", "an Office file (such as .xls or .doc)", "save it as CSV or text"},
	{"%PDF-", "a PDF file", "save it as text or HTML"},
}

var (
	xmlStart = regexp.MustCompile(`^\s*<(\?xml|rss|opml|feed|rdf:RDF|urlset|sitemapindex)[\s>]`)
	jsonName = regexp.MustCompile(`(?i)\.(json[lc]?|ndjson)$`)
)

// chooseFormat goes by the flag, the file's name and how its text begins.
func (in *Input) chooseFormat(head []byte) (Format, error) {
	for _, f := range packedFormats {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return "", fmt.Errorf(unsupported, f.name, f.advice)
		}
	}
	byName := formatList
	_ = byName.Set(filepath.Ext(in.Name))                                               // Any other extension leaves it a list.
	findsURLs := in.Format != "" && in.Format != formatList && in.Format != formatTable // in any text
	switch {
	case bytes.Count(head[:min(len(head), 512)], []byte{0}) > 2: // A stray NUL may pass. Archives and unmarked UTF-16 have many.
		return "", errors.New("the input is not text; unpack or export it, and save it as UTF-8")
	case !findsURLs && isJSON(in.Name, head):
		return "", fmt.Errorf(unsupported, "JSON or JSON lines", "extract the URLs, one to a line, with a tool such as jq")
	case in.IsSitemap:
		return formatXML, nil
	case in.Format != "":
		return in.Format, nil
	case (byName == formatList || byName == formatTable) && xmlStart.Match(head):
		return formatXML, nil
	}
	return byName, nil
}

// peekHead waits for no more than the first line that is not blank, since a list
// may arrive slowly. A read error comes up again when the text is read.
func peekHead(text *bufio.Reader) []byte {
	for {
		_, err := text.Peek(text.Buffered() + 1)
		head, _ := text.Peek(text.Buffered())
		if err != nil || bytes.Contains(bytes.TrimLeft(head, " \t\n"), []byte("\n")) {
			return head
		}
	}
}

// isJSON is false for text that only begins like it, such as "[1]: URL" or "[::1]:80".
func isJSON(fileName string, head []byte) bool {
	head = bytes.TrimSpace(head)
	if len(head) == 0 || head[0] != '{' && head[0] != '[' {
		return false
	}
	for values := json.NewDecoder(bytes.NewReader(head)); ; {
		err := values.Decode(new(json.RawMessage))
		if err != nil {
			return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || jsonName.MatchString(fileName)
		}
	}
}
