package hidelabel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const labelsPointer = "/metadata/labels"

// waysToLabels has the JSON pointers to what holds the label map, each with the rest of the way.
var waysToLabels = map[string][]string{"": {"metadata", "labels"}, "/metadata": {"labels"}, labelsPointer: {}}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1")

type operation struct {
	Op, Path string
	From     *string
	Value    json.RawMessage
}

// operations returns nil for a malformed JSON patch, which is the API server's to refuse.
func operations(patch []byte) (ops []operation) {
	if json.Unmarshal(patch, &ops) != nil {
		return nil
	}
	return ops
}

// touchesLabels says whether a hidden label could change what a JSON patch does. That goes for single
// labels too, since none can be added to a map that is not there.
func touchesLabels(patch []byte) bool {
	touches := func(pointer string) bool {
		return waysToLabels[pointer] != nil || strings.HasPrefix(pointer, labelsPointer+"/")
	}
	return slices.ContainsFunc(operations(patch), func(op operation) bool {
		return touches(op.Path) || op.From != nil && touches(*op.From)
	})
}

// keepInJSONPatch surrounds a patch with operations that take the hidden labels off and put them back, so
// that it works on the object as the program knows it. The result fails unless the labels are those in s.
func keepInJSONPatch(patch []byte, s stored) []byte {
	ops, all := operations(patch), union(s.visible, s.hidden)
	pointer := func(key string) string { return labelsPointer + "/" + escapePointer.Replace(key) }
	// A patch that names a hidden label means that label.
	shown, restore := maps.Clone(all), maps.Clone(s.hidden)
	for key := range s.hidden {
		if slices.ContainsFunc(ops, func(op operation) bool { return op.Path == pointer(key) }) {
			delete(restore, key)
		} else {
			delete(shown, key)
		}
	}
	out := fmt.Appendf(nil, `[{"op":"test","path":%q,"value":%s},`, labelsPointer, marshal(all))
	hasMap := len(shown) > 0
	if hasMap {
		out = fmt.Appendf(out, `{"op":"replace","path":%q,"value":%s},`, labelsPointer, marshal(shown))
	} else {
		out = fmt.Appendf(out, `{"op":"remove","path":%q},`, labelsPointer)
	}
	patch = bytes.TrimSpace(patch)
	out = append(out, patch[1:len(patch)-1]...)

	for _, op := range ops {
		if op.Op == "move" && op.From != nil && waysToLabels[*op.From] != nil {
			hasMap = false
		}
		if way := waysToLabels[op.Path]; way != nil && op.Op != "test" {
			labels := lookup(op.Value, way...)
			hasMap = op.Op == "copy" || op.Op == "move" || op.Op != "remove" && bytes.HasPrefix(labels, []byte("{"))
			maps.DeleteFunc(restore, func(key, _ string) bool { return lookup(labels, key) != nil })
		}
	}
	if !hasMap {
		out = fmt.Appendf(out, `,{"op":"add","path":%q,"value":{}}`, labelsPointer)
	}
	for _, key := range slices.Sorted(maps.Keys(restore)) {
		out = fmt.Appendf(out, `,{"op":"add","path":%s,"value":%s}`, marshal(pointer(key)), marshal(restore[key]))
	}
	return append(out, ']')
}

// replacementLabels returns the labels that a merge patch puts in place of the whole map, if it does so.
func replacementLabels(patch []byte, strategic bool) (labels map[string]*string, ok bool) {
	if json.Unmarshal(lookup(patch, "metadata", "labels"), &labels) != nil {
		return nil, false
	}
	directive := ""
	if strategic && labels["$patch"] != nil {
		directive = *labels["$patch"]
	}
	if labels == nil || directive == "delete" {
		return map[string]*string{}, true
	}
	delete(labels, "$patch")
	return labels, directive == "replace"
}

// keepInMergePatch makes a patch that replaces the label map remove the visible labels one by one. It needs
// no precondition: a label that is added meanwhile stays, as if it had been added just after.
func keepInMergePatch(patch []byte, labels map[string]*string, s stored) []byte {
	for key := range s.visible {
		if _, ok := labels[key]; !ok {
			labels[key] = nil
		}
	}
	return editMember(patch, "metadata", func(metadata []byte) []byte {
		return editMember(metadata, "labels", func([]byte) []byte { return marshal(labels) })
	})
}

// replacesMetadata says whether a strategic merge patch may drop labels in a way that keepInMergePatch
// does not cover.
func replacesMetadata(patch []byte) bool {
	metadata := lookup(patch, "metadata")
	return lookup(patch, "$patch") != nil || lookup(metadata, "$patch") != nil ||
		lookup(metadata, "$retainKeys") != nil || lookup(metadata, "labels", "$retainKeys") != nil
}
