package hidelabel

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type jsonFormat struct{}

func (jsonFormat) object(doc []byte, edit editor) []byte {
	return editMember(doc, "metadata", func(metadata []byte) []byte {
		var meta metav1.ObjectMeta
		var labels member
		for m := range members(metadata) {
			switch value := metadata[m.from:m.to]; string(m.key) {
			case "namespace":
				meta.Namespace = unquote(value)
			case "name":
				meta.Name = unquote(value)
			case "uid":
				meta.UID = types.UID(unquote(value))
			case "resourceVersion":
				meta.ResourceVersion = unquote(value)
			case "labels":
				if labels = m; json.Unmarshal(value, &meta.Labels) != nil {
					return metadata
				}
			}
		}
		if metadata[0] != '{' || !edit(&meta) {
			return metadata
		}
		if labels.to == 0 {
			labels = member{start: 1, to: 1}
		}
		// The neighbours lose the commas next to the labels, which Join puts back where they are needed.
		parts := [][]byte{
			bytes.TrimRight(metadata[1:labels.start], separators), nil,
			bytes.TrimLeft(metadata[labels.to:len(metadata)-1], separators),
		}
		if len(meta.Labels) > 0 {
			parts[1] = append([]byte(`"labels":`), marshal(meta.Labels)...)
		}
		parts = slices.DeleteFunc(parts, func(part []byte) bool { return len(part) == 0 })
		return slices.Concat([]byte("{"), bytes.Join(parts, []byte(",")), []byte("}"))
	})
}

func (f jsonFormat) list(doc []byte, edit editor) []byte {
	return editMember(doc, "items", func(items []byte) []byte {
		out, done := make([]byte, 0, len(items)), 0
		for m := range members(items) {
			out = append(append(out, items[done:m.from]...), f.object(items[m.from:m.to], edit)...)
			done = m.to
		}
		return append(out, items[done:]...)
	})
}

func (f jsonFormat) event(frame []byte, editorFor func(string) editor) []byte {
	edit := editorFor(unquote(lookup(frame, "type")))
	return editMember(frame, "object", func(doc []byte) []byte { return f.object(doc, edit) })
}

// frameSize makes a frame of the line break between two events, so that it is not held back.
func (jsonFormat) frameSize(data []byte) int {
	if blank := skipSeparators(data, 0); blank > 0 {
		return blank
	}
	return valueEnd(data, 0)
}

const separators = " \t\r\n,:"

// member is a member of an object, or an element of an array. It begins at start, and its value is [from:to].
type member struct {
	key             []byte
	start, from, to int
}

// members finds the bounds of values without decoding them, which would take several times as long.
func members(doc []byte) iter.Seq[member] {
	return func(yield func(member) bool) {
		open := skipSeparators(doc, 0)
		if open == len(doc) || doc[open] != '{' && doc[open] != '[' {
			return
		}
		for at := open + 1; ; {
			m := member{start: skipSeparators(doc, at)}
			m.from, m.to = m.start, valueEnd(doc, m.start)
			if doc[open] == '{' && m.to > m.from {
				m.key = bytes.Trim(doc[m.from:m.to], `"`)
				m.from = skipSeparators(doc, m.to)
				m.to = valueEnd(doc, m.from)
			}
			if m.to <= m.from || !yield(m) {
				return
			}
			at = m.to
		}
	}
}

func skipSeparators(doc []byte, at int) int {
	return len(doc) - len(bytes.TrimLeft(doc[at:], separators))
}

// valueEnd returns the end of the value that begins at an offset, or 0 if the document ends first.
func valueEnd(doc []byte, at int) int {
	for depth := 0; at < len(doc); at++ {
		switch doc[at] {
		case '"':
			for at++; at < len(doc) && doc[at] != '"'; at++ {
				if doc[at] == '\\' {
					at++
				}
			}
			if depth == 0 && at < len(doc) {
				return at + 1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth <= 0 {
				// Below zero, the bracket is that of the parent of a number or a literal.
				return at + 1 + depth
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return at
			}
		}
	}
	return 0
}

func editMember(doc []byte, key string, edit func(value []byte) []byte) []byte {
	for m := range members(doc) {
		if string(m.key) == key {
			return slices.Concat(doc[:m.from], edit(doc[m.from:m.to]), doc[m.to:])
		}
	}
	return doc
}

// lookup returns the value at a path of keys, or nil.
func lookup(doc []byte, path ...string) []byte {
	if len(path) == 0 {
		return doc
	}
	for m := range members(doc) {
		if string(m.key) == path[0] {
			return lookup(doc[m.from:m.to], path[1:]...)
		}
	}
	return nil
}

// unquote returns "" for a value that is not a string.
func unquote(value []byte) string {
	if len(value) >= 2 && value[0] == '"' && bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	var text string
	_ = json.Unmarshal(value, &text)
	return text
}

// marshal takes only types whose encoding cannot fail.
func marshal[T string | map[string]string | map[string]*string](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}
