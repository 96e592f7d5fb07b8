package terminal

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain "text", 'é' \ 世界`: `plain "text", 'é' \ 世界`,
		"\x1b[2J":                `\x1b[2J`,
		"a\r\nb\tc\a\b\x7f":      `a\r\nb\tc\a\b\x7f`,
		"\u009b31m":              `\u009b31m`,
		"\u202eright to left":    `\u202eright to left`,
		"\x9b\xff":               "\ufffd\ufffd",
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("\x1b]0;title\a\u0085\u009b\u2028\U000e0001\x7f\xff\t\n")
	f.Fuzz(func(t *testing.T, text string) {
		unsafe := func(r rune) bool { return !unicode.IsPrint(r) }
		var page Page
		page.Row(text, text)
		if got := strings.TrimSuffix(string(page.Bytes()), "\n"); !utf8.ValidString(got) || strings.ContainsFunc(got, unsafe) {
			t.Errorf("the row is %q", got)
		}

		encoded, _ := json.Marshal(text)
		escaped := EscapeJSON(encoded)
		var decoded string
		if err := json.Unmarshal(escaped, &decoded); err != nil || decoded != string([]rune(text)) || strings.ContainsFunc(string(escaped), unsafe) {
			t.Errorf("the JSON %q reads as %q, %v", escaped, decoded, err)
		}
	})
}
