package linkfile

import (
	"html"
	"regexp"
	"strings"
	"unicode"
)

var (
	schemeInProse = regexp.MustCompile(`(?i)https?://`)
	namespaceAttr = regexp.MustCompile(`xmlns(:[\w.-]+)?\s*=\s*["']$`)
	// Between these and their closing marks, a URL may hold spaces.
	spacedOpening = regexp.MustCompile(`(\]\(\s*<|(?i:href|src|url)\s*=\s*["'])$`)
	// An entity needs its semicolon, or "?a=1&copy=2" would gain a ©.
	escape         = regexp.MustCompile(`&#?\w+;|\\[[:punct:]]`)
	entityAtEnd    = regexp.MustCompile(`&#?\w+;$`)
	escapedURLStop = regexp.MustCompile(`^&(quot|lt|gt|nbsp);`)
)

// nearby is how many bytes around a URL count as its context.
const nearby = 256

// longestMarked bounds the search for a closing mark, which may never come.
const longestMarked = 8 << 10

const neverInURL, prosePunctuation = "<>\"`", "“”‘’«»。，、；！？（）「」—"

// scanProse yields the http and https links in running text or Markdown that
// starts on the given line. It reports whether yield wants more.
func scanProse(text string, line int, yield func(Link) bool) bool {
	for {
		scheme := schemeInProse.FindStringIndex(text)
		if scheme == nil {
			return true
		}
		before, rest := text[:scheme[0]], text[scheme[0]:]
		line += strings.Count(before, "\n")
		before = before[max(0, len(before)-nearby):]
		found := cutURL(before, rest)
		text = rest[max(len(found), scheme[1]-scheme[0]):]

		isOnlyScheme := len(found) <= scheme[1]-scheme[0]
		isLabel := strings.HasPrefix(text, "](") // the link's target follows
		if isOnlyScheme || isLabel || namespaceAttr.MatchString(before) {
			continue
		}
		context := rest[:min(len(rest), len(found)+nearby)]
		if len(found) <= maxLine { // a longer one is rejected anyway
			found = unescapeAll(found)
		}
		if !yield(parsePart(found, context, line)) {
			return false
		}
	}
}

// cutURL returns the URL at the start of text.
func cutURL(before, text string) string {
	before = before[strings.LastIndexByte(before, '\n')+1:]
	if spacedOpening.MatchString(before) {
		closing := strings.Replace(before[len(before)-1:], "<", ">", 1)
		end := strings.IndexAny(text[:min(len(text), longestMarked)], closing+">\n")
		if end >= 0 && text[end] == closing[0] {
			return text[:end]
		}
	}
	// Between Markdown's own marks, a URL may hold the punctuation of prose.
	for _, pair := range [][2]string{{"](", ")"}, {"<", ">"}} {
		if !strings.HasSuffix(before, pair[0]) {
			continue
		}
		end := urlLength(text[:min(len(text), longestMarked)], neverInURL)
		if strings.HasPrefix(text[end:], pair[1]) {
			return text[:end]
		}
	}
	stops := neverInURL + prosePunctuation
	if strings.HasSuffix(before, "'") {
		stops += "'"
	}
	if strings.Contains(before, "|") { // in a table's row, a bar ends even a query
		stops += "|"
	}
	found := text[:urlLength(text, stops)]
	for _, pair := range [][2]string{{"](", ")"}, {"<", ">"}, {`"`, `"`}, {"'", "'"}, {"`", "`"}} {
		if strings.HasSuffix(before, pair[0]) && strings.HasPrefix(text[len(found):], pair[1]) {
			return found
		}
	}
	if strings.HasSuffix(before, "](") || entityAtEnd.MatchString(found) {
		return found
	}
	// With nothing to mark its end, the last punctuation is the sentence's.
	punctuation := ".,;:!?'*~…"
	if strings.Contains(before, "_") {
		punctuation += "_" // it closes an emphasis
	}
	return strings.TrimRight(found, punctuation)
}

// urlLength stops at a space, at one of stops, or at a bracket opened before it.
func urlLength(text, stops string) int {
	depth, escaped, inQuery := 0, false, false
	for i, r := range text {
		switch {
		case unicode.IsSpace(r) || r != '\'' && r != '|' && strings.ContainsRune(stops, r):
			return i
		case escaped:
		case strings.ContainsRune(stops, r), r == '|' && !inQuery, r == '&' && escapedURLStop.MatchString(text[i:]):
			return i
		case strings.ContainsRune(",;|", r) && !inQuery && hasScheme(text[i+1:]):
			return i
		case r == '?':
			inQuery = true
		case strings.ContainsRune("([{", r):
			depth++
		case strings.ContainsRune(")]}", r):
			if depth == 0 {
				return i
			}
			depth--
		}
		escaped = r == '\\' && !escaped
	}
	return len(text)
}

func unescapeAll(text string) string { return escape.ReplaceAllStringFunc(text, unescape) }

func unescape(s string) string {
	if s[0] == '\\' {
		return s[1:]
	}
	decoded := html.UnescapeString(s)
	if len(decoded) > 1 && strings.HasSuffix(decoded, ";") { // only a prefix was an entity, as in "&region;"
		return s
	}
	return decoded
}
