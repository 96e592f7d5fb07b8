package sharderapp_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/ringshard/ringshard/test/testenv"
)

func TestDocsListEachReasonOnce(t *testing.T) {
	read := func(patterns ...string) (text string) {
		for _, pattern := range patterns {
			paths, _ := filepath.Glob(filepath.Join(testenv.Root(), pattern))
			for _, path := range paths {
				data, err := os.ReadFile(path)
				if err != nil {
					t.Fatal(err)
				}
				text += string(data)
			}
		}
		return text
	}
	find := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return slices.Sorted(slices.Values(found))
	}
	page, source := read("docs/troubleshooting.md")+"\n## ", read("internal/webhook/*.go", "internal/sharder/decide/*.go")
	conditions := find(`\tCondition\w+ = "(\w+)"`, read("api/v1alpha1/*.go"))
	if len(conditions) == 0 {
		t.Fatal("found no condition in the API")
	}
	for _, condition := range conditions {
		var reasons []string
		for _, block := range find(`(?s)// The reasons of the `+condition+` condition(.*?)\n\)`, source) {
			// A reason is a constant's text, or the name of one that is defined elsewhere.
			reasons = append(reasons, find(`\bReason(\w+)`, regexp.MustCompile(`Reason\w+ += "`).ReplaceAllString(block, "Reason"))...)
		}
		reasons = slices.Compact(slices.Sorted(slices.Values(reasons)))
		sections := find(`(?s)\n## `+condition+`\n(.*?)\n## `, page)
		if len(sections) != 1 {
			t.Fatalf("docs/troubleshooting.md has %d sections on %s", len(sections), condition)
		}
		// A row counts only if its last cell says what to do.
		rows := find("(?m)^\\| `(\\w+)`[^|]*\\|.*\\| [^|]+ \\|$", sections[0])
		if len(reasons) == 0 || !slices.Equal(rows, reasons) {
			t.Errorf("%s has the reasons\n%v, but docs/troubleshooting.md lists\n%v", condition, reasons, rows)
		}
	}
}
