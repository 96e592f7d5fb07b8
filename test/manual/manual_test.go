// Package manual_test checks the Markdown files, and what refers to them.
package manual_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	repository = os.DirFS("../..")

	code    = regexp.MustCompile("(?s)```.*?```")
	link    = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	dropped = regexp.MustCompile(`[^\w -]`)
	// mention is how code, manifests and messages name a page.
	mention = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestNoLinkIsBroken(t *testing.T) {
	checked := 0
	check := func(from, target string) {
		checked++
		name, anchor, _ := strings.Cut(target, "#")
		if _, err := fs.Stat(repository, name); err != nil {
			t.Errorf("%s refers to %s: %v", from, target, err)
		} else if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(code.ReplaceAllString(read(t, name), ""), -1), func(h []string) bool {
			return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
		}) {
			t.Errorf("%s refers to %s, which has no such heading", from, target)
		}
	}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "testdata"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, name), ""), -1) {
				if strings.HasPrefix(match[1], "#") {
					check(name, name+match[1])
				} else {
					check(name, path.Join(path.Dir(name), match[1]))
				}
			}
		case slices.Contains([]string{".go", ".yaml", ".txt", ".mk", ".tmpl"}, path.Ext(name)):
			for _, target := range mention.FindAllString(read(t, name), -1) {
				check(name, target)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d links: %v", checked, err)
	}
}
