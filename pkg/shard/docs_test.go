package shard_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestDocsQuoteCodeThatCompiles(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join("..", "..", path))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for page, source := range map[string]string{
		"docs/fan-out.md":     "test/fanout/fanout.go",
		"docs/namespaces.md":  "pkg/shard/example_test.go",
		"docs/local-state.md": "pkg/shard/example_test.go",
	} {
		quotes := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(page), -1)
		if len(quotes) == 0 {
			t.Errorf("%s quotes no code", page)
		}
		for _, quote := range quotes {
			if !strings.Contains(read(source), quote[1]) {
				t.Errorf("%s quotes what is not in %s:\n%s", page, source, quote[1])
			}
		}
	}
}
