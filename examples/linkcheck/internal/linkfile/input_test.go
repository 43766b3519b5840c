package linkfile

import (
	"encoding/binary"
	"strings"
	"testing"
)

// readAs returns the links, a space apart, with a ! before each unreadable one.
func readAs(t *testing.T, f Format, file string) (string, *Input) {
	t.Helper()
	in := &Input{Source: strings.NewReader(file), Format: f}
	var got []string
	for l := range in.Links {
		if l.Err != nil {
			l.Text = "!" + l.Text
			if strings.Contains(l.Err.Error(), "secret") {
				t.Errorf("%q: %v", file, l.Err)
			}
		}
		got = append(got, l.Text)
	}
	return strings.Join(got, " "), in
}

// wantLinks reads each key. @A and @B stand for two URLs, the second with a comma.
func wantLinks(t *testing.T, f Format, cases map[string]string) {
	t.Helper()
	expand := strings.NewReplacer("@A", "http://a.example/a", "@B", "http://b.example/b?x=1,2").Replace
	for file, want := range cases {
		file = expand(file)
		for _, saved := range []string{file, strings.ReplaceAll(file, "\n", "\r"), inUTF16(binary.LittleEndian, file)} {
			if got, in := readAs(t, f, saved); got != expand(want) || (in.Err != nil) != (want == "") {
				t.Errorf("%q\n got %s, %v\nwant %s", file, got, in.Err, expand(want))
				break
			}
		}
		for range (&Input{Source: strings.NewReader(file), Format: f}).Links {
			break // this panics if the reader goes on
		}
	}
}

func TestSeveralURLsOnALine(t *testing.T) {
	wantLinks(t, formatList, map[string]string{
		"@A @B":                         "@A @B",
		"@B,@A":                         "@B @A",
		"@A;\t@B # @A":                  "@A @B",
		`"@A","@B"`:                     "@A @B",
		"<@A> and <@B>":                 "@A @B",
		"a.example b.example":           "https://a.example https://b.example",
		"a.example/x b.example/y":       "https://a.example/x https://b.example/y",
		"@A/my file.pdf":                "@A/my file.pdf",
		"@A?u=@A,@A":                    "@A?u=@A,@A",
		"@A/2020/@B":                    "@A/2020/@B",
		"@A http://me:secret x@c.test/": "@A !http://me:xxxxx",
	})
}

func TestTables(t *testing.T) {
	wantLinks(t, formatTable, map[string]string{
		"url,title\n@A,Home\n\"@B\",\"Read me, first\"":        "@A @B",
		"No;Title;Link\n#1;Home;@A\n#2;Read me;@B":             "@A @B",
		"My links, 2024\n\ntitle\turl\nHome\t@A\n\t\nRead\t@B": "@A @B",
		"sep=*\nurl*title\n@A*Home\n@B*Read":                   "@A @B",
		"url title\n@A Home\n@B Read":                          "@A @B",
		"@A|Home, sweet\n@B|Read":                              "@A @B",
		"@A,Home\n# @A,Old\n\"@B\" , Read":                     "@A @B",
		"t,url\n\"Best\" one,@A\n5\" disk,\"@B\"":              "@A @B",
		"t;url;n\n\"open;@A;1\nRead;@B;2":                      "@A @B",
		"url,note\n@A,\"two\nlines, see @B.\"":                 "@A @B",
		"```csv\nurl,t\n@A,H\x00me\n```":                       "@A",
		"url,t\nhtp://a.example,x\n@A,y":                       "!htp://a.example @A",
		"url;note\n@A;@B is its mirror":                        "@A @B",
		"Links, 2024\n@A\n@B":                                  "@A @B",
		"url\n@A\n@B":                                          "@A @B",
		"@B":                                                   "@B",
		"@A/~me\n@A/~my file.pdf":                              "@A/~me @A/~my file.pdf",
		"@A\n@A/Rome,_Italy":                                   "@A @A/Rome,_Italy",
		"a.example\n# old\nb.example":                          "https://a.example https://b.example",
		"name,host\nNode.js,a.example":                         "https://a.example",
		"htp://a.example\n@A":                                  "!htp://a.example @A",
		"t,url\nx,@A\ny,soon\nz,\nt,url":                       "@A !soon",
		"t,url\nx,@A\ny,@B":                                    "@A !http://b.example/b?x=1",
		"url,t\n@A,x\nhttp://me:secret,1@c.test/,y":            "@A !http://me:xxxxx",
	})
}

func TestNoLinkIsLostInSilence(t *testing.T) {
	wantLinks(t, formatList, map[string]string{
		"@A @B c.test/x Node.js": "@A @B https://c.test/x",
		"@A htp://c.test/ @B":    "@A !htp://c.test/ @B",
	})
	wantLinks(t, formatTable, map[string]string{
		"t,url\nx,\"=HYPERLINK(\"\"@A\"\")\"\ny,@A/2": "@A @A/2",
		"t,url\nx,[one](@A)\ny,@A/2":                  "@A @A/2",
		"t,url\nx,soon\ny,\nz,@A":                     "!soon @A",
		"Link,2024\nt,url\nz,@A":                      "@A",
	})
	wantLinks(t, formatHTML, map[string]string{"<a name=top><p>@A": "@A"})
}

func TestNoLinkIsCutShort(t *testing.T) {
	wantLinks(t, formatTable, map[string]string{
		"@A\n@A/2\n@A/x,\n@A/Rome,_Italy": "@A @A/2 @A/x, @A/Rome,_Italy",
		"@A?x,\n@A?y,Home":                "@A?x @A?y",
	})
	wantLinks(t, formatMarkdown, map[string]string{
		"[x](@A/l’eau) <@A/x（y）> @A’s": "@A/l’eau @A/x（y） @A",
	})
}

func TestPasswordCutByASeparatorIsHidden(t *testing.T) {
	wantLinks(t, formatTable, map[string]string{"url,t\n@A,x\nme:secret,1@c.test,y": "@A !me:xxxxx"})
}

func TestPasswordWhoseStartIsAURLIsHidden(t *testing.T) {
	wantLinks(t, formatTable, map[string]string{
		"url,t\n@A,x\nhttp://me:12,secret@c.test/":                "@A !http://me:xxxxx",
		"url,t\nhttp://c.test,me@c.test\nhttp://localhost:81,a@b": "http://c.test http://localhost:81",
		"url,t\nhttp://[::1],me@c.test\nhttp://wiki/,me@c.test":   "http://[::1] http://wiki/",
	})
	wantLinks(t, formatMarkdown, map[string]string{
		"http://me:se@cret)x@c.test":        "!http://me:xxxxx",
		"http://db:secret@db\nby me@c.test": "http://db:xxxxx@db",
	})
	wantLinks(t, formatList, map[string]string{"@A (http://me:12 secret@c.test)": "@A !http://me:xxxxx"})
}

func TestOneColumnKeepsItsSeparators(t *testing.T) {
	wantLinks(t, formatTable, map[string]string{
		"url\n@A/@1,2,15z":          "@A/@1,2,15z",
		"Page URL\n@A/1;2":          "@A/1;2",
		"@A;jsessionid=1":           "@A;jsessionid=1",
		"@A;jsessionid=1,Home":      "@A;jsessionid=1",
		"url;query\n@A;x=1":         "@A",
		"My links\n@A,Home\n@A,Too": "@A @A",
	})
}

func TestLinksAmongOtherText(t *testing.T) {
	wantLinks(t, formatList, map[string]string{"@A [y z](@B)": "@A @B"})
	wantLinks(t, formatTable, map[string]string{"n,t,url\n1,x,@A\n2,y\n,\n@A/2": "@A !2 y @A/2"})
	wantLinks(t, formatXML, map[string]string{"<s><url>@A @B</url><url>see @B</url><loc>@A\n@A/2</loc></s>": "@A @B @B @A @A/2"})
	wantLinks(t, formatHTML, map[string]string{
		`<form action="@A" method=POST itemtype="@A"><a ICON_URI="@A"></a><form action="@B">`: "@B",
		`<img srcset="@B,@A"><img srcset="@B,@A 2x">`:                                         "@B @A @B @A",
	})
	wantLinks(t, formatMarkdown, map[string]string{
		"a.example\n@A\nc.test/x # old\nNode.js is\ne.g.": "https://a.example @A https://c.test/x",
		"|@B|t|\n|@B\\|3|@B|\n@B|3":                       "@B @B|3 @B @B|3",
		`<a href="@A/my file.pdf"><img src='@A b'>`:       "@A/my file.pdf @A b",
	})
}

func TestConnectionHintsAreNotLinks(t *testing.T) {
	wantLinks(t, formatHTML, map[string]string{`<link rel=preconnect href="@A"><link rel=icon href="@B">`: "@B"})
}

func TestLongTableStreams(t *testing.T) {
	const rows = sampleSize / 10
	got, _ := readAs(t, formatTable, "url,title\n"+strings.Repeat("http://a.example/,Home\n", rows))
	if got+" " != strings.Repeat("http://a.example/ ", rows) {
		t.Errorf("%d bytes of links", len(got))
	}
}

func TestAmbiguousTableSaysHowItWasRead(t *testing.T) {
	for file, want := range map[string]string{
		"http://a.example/1,2":                    "-format list",
		"http://a.example/1,2\nhttp://a.example/": "sep=,",
		"url,n\nhttp://a.example/1,2":             "",
	} {
		if _, in := readAs(t, formatTable, file); !strings.Contains(in.Note, want) || want == "" && in.Note != "" {
			t.Errorf("%q: %q", file, in.Note)
		}
	}
}

func TestMarkdown(t *testing.T) {
	wantLinks(t, formatMarkdown, map[string]string{
		"# From [one](@A)\n\nUse http://.\n- See <@B>.": "@A @B",
		"(see @A_(x)), **@B**":                          "@A_(x) @B",
		"[@A](@A) [![i](@B)](@A. \"title\")":            "@A @B @A.",
		"[1]: @A?x&amp;y&copy=1\n|@A|`@B`|":             "@A?x&y&copy=1 @A @B",
		`[x](<@A b>) @A\_c _@B_`:                        "@A b @A_c @B",
		`<svg xmlns="@A"><a href='@B'>`:                 "@B",
		"http://me:secret@c.test/ http://me:secret x@c": "http://me:xxxxx@c.test/ !http://me:xxxxx",
	})
}

func TestHTML(t *testing.T) {
	wantLinks(t, formatHTML, map[string]string{
		`<!DOCTYPE html PUBLIC "x" "@A"><html xmlns="@A"><A HREF=" @B&amp;y&copy=1">@A</A>`: "@B&y&copy=1",
		`<!-- @A --><script>"@A"</script><a href="/go?to=@A">x</a><p>See @B.`:               "@B",
		`<noscript><img srcset="@A 1x, @B 2x"></noscript>`:                                  "@A @B",
	})
}

func TestXML(t *testing.T) {
	wantLinks(t, formatXML, map[string]string{
		`<?xml version="1.0" encoding="UTF-16"?><s xmlns="@A" xmlns:i="@A" i:schemaLocation="@A @A"><loc>@B&amp;y</loc></s>`: "@B&y",
		"<s><loc>\n <![CDATA[@A]]>\n</loc><link href='@B&y=1'/><p>See @A.</p></s>":                                           "@A @B&y=1 @A",
		"<s>" + strings.Repeat("<x/>", maxLine/2) + "<loc>@A</loc></s>":                                                      "@A",
	})
}

func TestDeclaredEncodings(t *testing.T) {
	for f, file := range map[Format]string{
		formatXML:  "<?xml version='1.0' encoding='ISO-8859-1'?><loc>http://a.example/\xe9</loc>",
		formatHTML: "<meta charset=windows-1252><a href='http://a.example/\xe9'>",
	} {
		if got, in := readAs(t, f, file); got != "http://a.example/é" {
			t.Errorf("%s: %q, %v", f, got, in.Err)
		}
	}
}

func TestUnreadableFilesNameTheCause(t *testing.T) {
	for _, c := range []struct {
		format     Format
		file, want string
	}{
		{formatXML, "<a>\n<b", "line 2"},
		{formatXML, strings.Repeat("<a>", maxDepth+1), "100,000 open"},
		{formatTable, "\x89PNG\x00\x00\x00", "not text"},
		{formatHTML, "<\x00a\x00>\x00", "not text"},
		{formatMarkdown, strings.Repeat("x", maxDocument+1), "64 MiB"},
	} {
		if _, in := readAs(t, c.format, c.file); in.Err == nil || !strings.Contains(in.Err.Error(), c.want) {
			t.Errorf("%s: %v, want %q", c.format, in.Err, c.want)
		}
	}
}

func TestStrayPercentInAPathIsEscaped(t *testing.T) {
	l, _ := parseLine("http://a.example/100%/a%2Fb%2?q=5%", 1)
	if l.Err != nil || l.URL.String() != "http://a.example/100%25/a%2Fb%252?q=5%" {
		t.Errorf("%v, %v", l.URL, l.Err)
	}
}
