package linkfile

import (
	"regexp"
	"strings"
)

const (
	containers = `^(?:[ \t>]|[-*+][ \t]|\d+[.)][ \t])*` // the quotes and list items that a line stands in
	// A label that starts with ^ is a footnote's, whose text is prose.
	label = containers + `\[(?:\\.|[^^\[\]\\])(?:\\.|[^\[\]\\])*\]:\s*`
	// A URL, and then a title or nothing.
	destination = `(?:<((?i:https?)://[^<>]+)>|((?i:https?)://\S+))(\s+["'(].*)?\s*$`
)

var (
	definition      = regexp.MustCompile(label + destination)
	loneLabel       = regexp.MustCompile(label + `$`)
	loneDestination = regexp.MustCompile(containers + destination)

	// A target with no colon has no scheme.
	relativeTarget = regexp.MustCompile(`(?:\]\(|` + label + `|\b(?:href|src)=["'])<?[^\s#:<>)"'][^\s:>)"']*[\s>)"']`)

	fenceOpening = regexp.MustCompile(containers + "(?:(```+)[^`]*$|(~~~+)|(?i:<pre[\\s>]))")
	indentedCode = regexp.MustCompile(`^( {4}| {0,3}\t)`)
)

func (d *document) readMarkdown(text string) {
	var code codeBlock
	number, afterLabel := 0, false
	for line := range strings.Lines(text) {
		number++
		links, prose := []Link(nil), line
		if len(line) <= maxLine { // a longer one can only be prose
			target := definition.FindStringSubmatch(line)
			if target == nil && afterLabel {
				target = loneDestination.FindStringSubmatch(line)
			}
			isCode := code.next(line)
			switch {
			case target != nil:
				links, prose = []Link{parsePart(unescapeAll(target[1]+target[2]), line, number)}, target[3]
			case !isCode && isLoneHost(line):
				links, prose = splitLine(line, number), ""
			}
			if !isCode {
				d.Skipped.Add(int64(len(relativeTarget.FindAllString(line+"\n", -1))))
			}
			afterLabel = loneLabel.MatchString(line)
		}
		if !yieldAll(links, d.yield) || !scanProse(prose, number, d.yield) {
			return
		}
	}
}

// isLoneHost serves a plain list that is named .md. A last dot is more likely prose, as in "e.g."
func isLoneHost(line string) bool {
	word := unquote(comment.ReplaceAllString(line, ""))
	return !strings.ContainsAny(word, " \t") && !strings.HasSuffix(word, ".") && !hasScheme(word) && looksLikeLink(word)
}

// A codeBlock tells code, where "setup.py" is no host, from the text around it.
type codeBlock struct {
	fence string // what opened the block, if one is open
	inPre bool
}

// next takes each line in turn, and reports whether it is code.
func (c *codeBlock) next(line string) bool {
	if c.fence != "" {
		marks := strings.Trim(line, " \t>\n")
		if strings.HasPrefix(marks, c.fence) && strings.Trim(marks, c.fence[:1]) == "" {
			c.fence = ""
		}
		return true
	}
	if !c.inPre {
		opening := fenceOpening.FindStringSubmatch(line)
		if opening == nil {
			return indentedCode.MatchString(line)
		}
		c.fence = opening[1] + opening[2]
	}
	c.inPre = c.fence == "" && !strings.Contains(strings.ToLower(line), "</pre>")
	return true
}
