package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readAll(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		must(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(t, err)
			files[path] = string(text)
		}
	}
	return files
}

// linesInOrder reports whether code has each line of snippet, in order.
func linesInOrder(code, snippet string) bool {
	for line := range strings.Lines(snippet) {
		var found bool
		if _, code, found = strings.Cut(code, strings.TrimSpace(line)); !found {
			return false
		}
	}
	return true
}

func TestSnippetsInTheDocsAreCompiled(t *testing.T) {
	sources := readAll(t, "*_test.go", "../*_test.go", "../*/example*_test.go", "../*/*/example*_test.go")
	block, snippets := regexp.MustCompile("(?s)```go\r?\n(.*?)```"), 0
	for path, doc := range readAll(t, "../*.md", "../docs/*.md") {
		for _, m := range block.FindAllStringSubmatch(doc, -1) {
			found := false
			for _, code := range sources {
				found = found || linesInOrder(code, m[1])
			}
			if snippets++; !found {
				t.Errorf("%s: no example or test has these lines:\n%s", path, m[1])
			}
		}
	}
	if snippets == 0 {
		t.Error("no snippet was found")
	}
}
