package linkfile

import (
	"errors"
	"strings"
)

// A Format is a way to find the links in a file. It is the value of -format.
type Format string

const (
	formatList     Format = "list"
	formatTable    Format = "table"
	formatMarkdown Format = "md"
	formatHTML     Format = "html"
	formatXML      Format = "xml"
)

// FormatNames lists the formats for a message.
const FormatNames = "list, csv, tsv, md, html or xml"

// formats is keyed by the names that serve both as a flag and as an extension.
var formats = map[string]Format{
	"list": formatList,
	"csv":  formatTable, "tsv": formatTable, "table": formatTable,
	"md": formatMarkdown, "markdown": formatMarkdown,
	"html": formatHTML, "htm": formatHTML, "xhtml": formatHTML,
	"xml": formatXML, "rss": formatXML, "atom": formatXML, "opml": formatXML,
}

// Set chooses the format that a flag or an extension names.
func (f *Format) Set(name string) error {
	named, ok := formats[strings.ToLower(strings.TrimPrefix(name, "."))]
	if !ok {
		return errors.New("want " + FormatNames)
	}
	*f = named
	return nil
}
