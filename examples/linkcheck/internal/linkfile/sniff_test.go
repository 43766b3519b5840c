package linkfile

import (
	"archive/zip"
	"compress/gzip"
	"encoding/binary"
	"io"
	"strings"
	"testing"
)

func readNamed(name, file string) (string, *Input) {
	in := &Input{Source: strings.NewReader(file), Name: name}
	var got []string
	for l := range in.Links {
		got = append(got, l.Text)
	}
	return strings.Join(got, " "), in
}

func TestOtherFormatsAreNamedUnderAnyName(t *testing.T) {
	const a = "http://a.example/"
	var gzipped, zipped strings.Builder
	gz := gzip.NewWriter(&gzipped)
	_, _ = io.WriteString(gz, a)
	_ = gz.Close()
	archive := zip.NewWriter(&zipped)
	_, _ = archive.Create("xl/workbook.xml")
	_ = archive.Close()
	for file, want := range map[string]string{
		gzipped.String(): "gunzip", zipped.String(): ".xlsx", "\xd0\xcf\x11\xe0": ".xls ", "%PDF-1.7": "PDF",
		"BZh91AY": "bzip2", "\xfd7zXZ\x00": "xz", "\x28\xb5\x2f\xfd": "Zstandard", "h\x00t\x00t\x00p\x00": "not text",
		`["` + a + `"]`:                                 "JSON",
		"\n{\n  \"url\": \"" + a + "\"\n}":              "JSON",
		strings.Repeat(`{"url":"`+a+"\"}\r\n", 1000):    "JSON",
		inUTF16(binary.LittleEndian, `[{"u":"`+a+`"}]`): "JSON",
	} {
		for _, name := range []string{"", "a.txt", "a.csv", "a.md", "a.html", "a.xml", "a.json", "a.xlsx", "a.xml.gz"} {
			if got, in := readNamed(name, file); got != "" || in.Err == nil || !strings.Contains(in.Err.Error(), want) {
				t.Errorf("%.20q as %q: %.40q, %v", file, name, got, in.Err)
			}
		}
	}
	if _, in := readNamed("a.json", `{url: 1}`); in.Err == nil {
		t.Error("loose JSON was read as a list")
	}
	wantLinks(t, formatMarkdown, map[string]string{`{"url": "@A"}`: "@A"})
}

func TestFormatComesFromTheText(t *testing.T) {
	const a = "http://a.example/"
	const rss = `<rss version="2.0"><channel><item><link>` + a + `</link></item></channel></rss>`
	for _, c := range []struct{ name, file, want string }{
		{"", `<?xml version="1.0"?>` + "\n" + rss, a},
		{"feed.txt", "\n" + rss, a},
		{"feed.RSS", "<!-- x -->" + rss, a},
		{"feed", `<feed xmlns="http://b.example/"><link href="` + a + `"/></feed>`, a},
		{"a.opml", `<opml><outline xmlUrl="` + a + `my feed" htmlUrl="` + a + `"/></opml>`, a + "my feed " + a},
		{"", "<" + a + ">", a},
		{"", "[::1]:8080", "https://[::1]:8080"},
		{"a.md", "[1]: " + a, a},
		{"a.md", "{\"title\": \"x\"}\nSee " + a, a},
		{"unpacked.gz", a, a},
	} {
		if got, in := readNamed(c.name, c.file); got != c.want || in.Err != nil || in.Note != "" {
			t.Errorf("%q as %q: %q, %v, %q", c.file, c.name, got, in.Err, in.Note)
		}
	}
}
