package main

import (
	"errors"
	"path/filepath"
	"strings"
)

// A format is a way to find the links in a file. It is the value of -format.
type format string

const (
	formatList     format = "list"
	formatTable    format = "table"
	formatMarkdown format = "md"
	formatHTML     format = "html"
	formatXML      format = "xml"
)

const formatNames = "list, csv, tsv, md, html or xml"

// formats is keyed by the names that serve both as a flag and as an extension.
var formats = map[string]format{
	"list": formatList,
	"csv":  formatTable, "tsv": formatTable, "table": formatTable,
	"md": formatMarkdown, "markdown": formatMarkdown,
	"html": formatHTML, "htm": formatHTML, "xhtml": formatHTML,
	"xml": formatXML,
}

func (f *format) set(name string) error {
	named, ok := formats[strings.ToLower(strings.TrimPrefix(name, "."))]
	if !ok {
		return errors.New("want " + formatNames)
	}
	*f = named
	return nil
}

func formatOf(fileName string) format {
	var f format
	if f.set(filepath.Ext(fileName)) != nil {
		return formatList
	}
	return f
}
