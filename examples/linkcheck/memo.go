package main

import (
	"cmp"
	"crypto/sha256"
	"iter"
	"strconv"

	"github.com/hostlimit/hostlimit/examples/linkcheck/internal/linkfile"
	"github.com/hostlimit/hostlimit/hostmap"
)

// pagesRemembered is how many of the latest pages are sure to be known. At most
// twice as many are kept.
const pagesRemembered = 100_000

// A listing is a link, and the place for the result that all links to its page share.
type listing struct {
	linkfile.Link
	result *hostmap.Result[int]
	known  bool // the page is requested elsewhere, before this listing is printed
	row    int
}

// key gives a repeat or a bad line a key of its own, so that it waits for no host.
func (l listing) key() string {
	if l.known || l.Err != nil {
		return "row " + strconv.Itoa(l.row)
	}
	return hostmap.URLKey(l.URL)
}

// listings lets a page that is listed many times be requested once.
func listings(links iter.Seq[listing], remembered int) iter.Seq[listing] {
	return func(yield func(listing) bool) {
		// A digest stands for a URL, which may be of any length.
		var young, old map[[sha256.Size]byte]*hostmap.Result[int]
		row := 0
		for l := range links {
			row++
			l.row, l.result = row, cmp.Or(l.result, new(hostmap.Result[int]))
			if l.Err == nil && !l.known {
				page := sha256.Sum256([]byte(l.URL.String()))
				earlier := cmp.Or(young[page], old[page])
				l.result, l.known = cmp.Or(earlier, l.result), earlier != nil
				if young == nil || len(young) == remembered {
					old, young = young, map[[sha256.Size]byte]*hostmap.Result[int]{}
				}
				young[page] = l.result
			}
			if !yield(l) {
				return
			}
		}
	}
}
