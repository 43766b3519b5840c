package linkfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Separators, in the order that settles a tie. The rare ones need more evidence.
const commonSeparators, rareSeparators = "\t;|,", "^~\x1f；， "

var (
	separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\n])"?[,;\t ]*\n`)
	linkHeading   = regexp.MustCompile(`(?i)url|link|href|host|domain|site`)
	plainHeading  = regexp.MustCompile(`^\s*(?i:url|link|href)\s*$`)
	// Other text above the links is more likely a title, which says nothing of columns.
	loneHeading   = regexp.MustCompile(`^\s*(\S+|.* (?i:url|link|address))\s*$`)
	pathParameter = regexp.MustCompile(`^[\w.-]+=`)
	// A first row like "htp://a.example,Home" must not pass for the header.
	isMistyped = regexp.MustCompile(`^\s*\pL*(:/|;?//)`).MatchString
)

// A layout is the shape of a table, as its first rows show it.
type layout struct {
	separator rune     // 0 for a table of one column
	header    record   // the last full row above the links, if there is one
	rows      []record // the sampled rows that hold a link
}

// guessLayout also returns a note for the user if the choice was close.
func guessLayout(sample string) (best layout, note string) {
	declared := separatorLine.FindStringSubmatch(sample)
	if declared != nil {
		return layoutWith(sample, []rune(declared[1])[0]), ""
	}
	bestScore := 0
	for _, separator := range commonSeparators + rareSeparators {
		if separator == ' ' && bestScore > 0 && note == "" {
			break // the spaces are inside cells
		}
		l := layoutWith(sample, separator)
		score, sure := l.score()
		switch {
		case score > bestScore:
			best, bestScore, note = l, score, ""
			if !sure {
				note = fmt.Sprintf("took %q to separate columns; if it is part of the URLs, use -format list", separator)
			}
		case bestScore == 0 && !sure:
			note = fmt.Sprintf("took %q to be part of the URLs; if it separates columns, add the first line sep=%c", separator, separator)
		}
	}
	return best, note
}

func layoutWith(sample string, separator rune) layout {
	l := layout{separator: separator}
	// A separator that CSV forbids is reported when the table is read.
	_ = eachRecord(strings.NewReader(sample), separator, 1, func(r record) bool {
		switch {
		case r.isComment():
		case slices.ContainsFunc(r.cells, looksLikeLink), slices.ContainsFunc(r.cells, isMistyped):
			l.rows = append(l.rows, r)
		case slices.ContainsFunc(r.cells, schemeInProse.MatchString): // as in "see http://a.example/"
		case l.header.isPlainHeader() && !r.isPlainHeader() && len(r.cells) <= len(l.header.cells):
		case len(l.rows) == 0 && unquote(strings.Join(r.cells, "")) != "":
			l.header = r
		}
		return true
	})
	return l
}

// isPlainHeader is true for a row like "name,url". The rows below it are data,
// even if the first of them holds no link.
func (r record) isPlainHeader() bool {
	return len(r.cells) > 1 && !slices.Contains(r.cells[1:], "") && slices.ContainsFunc(r.cells, plainHeading.MatchString)
}

// score is 0 if the separator does not separate columns. That is hard to be sure
// of, since "http://a.example/1,2" may be one cell or two.
func (l layout) score() (score int, sure bool) {
	var split, likeHeader, linkLater, notURL, emptyLast, outsideQuery int
	for _, r := range l.rows {
		if len(r.cells) < 2 {
			continue
		}
		if l.separator == ';' && len(r.cells) != len(l.header.cells) && pathParameter.MatchString(r.cells[1]) {
			continue // as in "/a;jsessionid=1"
		}
		if l.separator == ' ' && l.isOneSpacedURL(r) {
			continue
		}
		split++
		if len(r.cells) == len(l.header.cells) {
			likeHeader++
		}
		if !looksLikeLink(r.cells[0]) {
			linkLater++
		}
		if l.separator == '\t' || !strings.Contains(r.cells[0], "/") {
			notURL++
		}
		if r.cells[len(r.cells)-1] == "" {
			emptyLast++
		}
		if !strings.Contains(r.cells[0], "?") {
			outsideQuery++
		}
	}
	score = split + 2*likeHeader + linkLater
	isCommon := strings.ContainsRune(commonSeparators, l.separator)
	switch {
	case 2*likeHeader > len(l.rows):
		return score, true
	case !isCommon:
		return 0, true
	case linkLater > 0 || notURL > 0 || emptyLast > 0 && 2*split > len(l.rows):
		return score, true
	case outsideQuery == 0:
		return 0, true
	case len(l.header.cells) == 1 && loneHeading.MatchString(l.header.cells[0]):
		return 0, plainHeading.MatchString(l.header.cells[0])
	case 2*split > len(l.rows):
		return score, false
	}
	return 0, false
}

// isOneSpacedURL is true for "http://a.example/my file.pdf", or any URL under "Page URL".
func (l layout) isOneSpacedURL(r record) bool {
	row, header := strings.Join(r.cells, " "), strings.Join(l.header.cells, " ")
	return spacedURL.MatchString(row) && !slices.ContainsFunc(r.cells[1:], hasScheme) &&
		!slices.ContainsFunc(l.header.cells[:min(1, len(l.header.cells))], plainHeading.MatchString) &&
		(urlEnding.MatchString(row) || loneHeading.MatchString(header))
}

// isMostlySplit is false for a list in which only a few lines hold the separator.
func (l layout) isMostlySplit() bool {
	split := slices.DeleteFunc(slices.Clone(l.rows), func(r record) bool { return len(r.cells) < 2 })
	return 2*len(split) > len(l.rows)
}

// linkColumn returns the one column where a bare host name counts as a link.
// Elsewhere, it is more likely a title such as "Node.js".
func (l layout) linkColumn() int {
	scores := map[int]int{}
	best := 0
	for _, r := range l.rows {
		for i, cell := range r.cells {
			if !looksLikeLink(cell) {
				continue
			}
			weight := 2
			if hasScheme(unquote(cell)) {
				weight = 3
			}
			if i < len(l.header.cells) && linkHeading.MatchString(l.header.cells[i]) {
				weight *= 10
			}
			scores[i] += weight
			if scores[i] > scores[best] {
				best = i
			}
		}
	}
	return best
}
