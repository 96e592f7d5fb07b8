// Package terminal makes text from a cluster safe to print. cli-runtime's escaper is not enough: it
// lets through C1 controls, backspace, the bell and the marks that reverse the direction of text.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Escape returns text as one line, with each character that is not printable written as in Go.
func Escape(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// EscapeJSON returns what encoding/json wrote with the same meaning, in printable characters.
func EscapeJSON(text []byte) []byte {
	var safe []byte
	for _, r := range string(text) {
		if r == '\n' || unicode.IsPrint(r) {
			safe = append(safe, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}
