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
		"docs/adoption.md": read("pkg/shard/example_test.go") + read("pkg/shard/clientgo/example_test.go") + read("test/fanout/fanout.go"),
		"docs/safety.md":   read("pkg/shard/example_test.go"),
	} {
		quotes := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(page), -1)
		if len(quotes) == 0 {
			t.Errorf("%s quotes no code", page)
		}
		for _, quote := range quotes {
			if !strings.Contains(source, quote[1]) {
				t.Errorf("%s quotes what is not in its example:\n%s", page, quote[1])
			}
		}
	}
}
