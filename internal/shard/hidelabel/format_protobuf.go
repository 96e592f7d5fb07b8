package hidelabel

import (
	"bytes"
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The numbers are those of generated.proto in k8s.io/apimachinery and k8s.io/api.
const (
	unknownRaw, rawExtensionRaw                               protowire.Number = 2, 1
	eventType, eventObject                                    protowire.Number = 1, 2
	objectMetadata, listItems                                 protowire.Number = 1, 2
	metaName, metaNamespace, metaUID, metaVersion, metaLabels protowire.Number = 1, 3, 5, 6, 11
	entryKey, entryValue                                      protowire.Number = 1, 2

	envelopeMagic   = "k8s\x00"
	frameHeaderSize = 4
)

type protobufFormat struct{}

// appender appends the edited form of a message to out. Nested messages share one buffer, since copies
// would be most of the cost.
type appender func(out, message []byte) []byte

// spare is room for the labels that an edit may add.
const spare = 128

func (protobufFormat) object(doc []byte, edit editor) []byte {
	return inEnvelope(inField(objectMetadata, editMetadata(edit)))(make([]byte, 0, len(doc)+spare), doc)
}

func (protobufFormat) list(doc []byte, edit editor) []byte {
	return inEnvelope(inField(listItems, inField(objectMetadata, editMetadata(edit))))(make([]byte, 0, len(doc)+spare), doc)
}

func (f protobufFormat) event(frame []byte, editorFor func(string) editor) []byte {
	if f.frameSize(frame) != len(frame) || len(frame) == 0 {
		return frame
	}
	event := frame[frameHeaderSize:]
	edit := editorFor(stringField(event, eventType))
	object := inEnvelope(inField(objectMetadata, editMetadata(edit)))
	out := inField(eventObject, inField(rawExtensionRaw, object))(make([]byte, frameHeaderSize, len(frame)+spare), event)
	binary.BigEndian.PutUint32(out, uint32(len(out)-frameHeaderSize))
	return out
}

func (protobufFormat) frameSize(data []byte) int {
	if len(data) < frameHeaderSize || uint64(len(data)-frameHeaderSize) < uint64(binary.BigEndian.Uint32(data)) {
		return 0
	}
	return frameHeaderSize + int(binary.BigEndian.Uint32(data))
}

func inEnvelope(edit appender) appender {
	return func(out, doc []byte) []byte {
		unknown, ok := bytes.CutPrefix(doc, []byte(envelopeMagic))
		if !ok {
			return append(out, doc...)
		}
		return inField(unknownRaw, edit)(append(out, envelopeMagic...), unknown)
	}
}

// inField edits each field of that number.
func inField(number protowire.Number, edit appender) appender {
	return func(out, message []byte) []byte {
		for f := range fields(message) {
			if f.number != number {
				out = append(out, f.whole...)
				continue
			}
			out = protowire.AppendTag(out, number, protowire.BytesType)
			start := len(out)
			out = edit(out, f.value)
			var length [binary.MaxVarintLen64]byte
			out = slices.Insert(out, start, protowire.AppendVarint(length[:0], uint64(len(out)-start))...)
		}
		return out
	}
}

func editMetadata(edit editor) appender {
	return func(out, metadata []byte) []byte {
		var meta metav1.ObjectMeta
		// The labels go where the real encoder puts them, after the fields with lower numbers.
		start, at := len(out), len(out)
		for f := range fields(metadata) {
			switch f.number {
			case metaNamespace:
				meta.Namespace = string(f.value)
			case metaName:
				meta.Name = string(f.value)
			case metaUID:
				meta.UID = types.UID(f.value)
			case metaVersion:
				meta.ResourceVersion = string(f.value)
			case metaLabels:
				metav1.SetMetaDataLabel(&meta, stringField(f.value, entryKey), stringField(f.value, entryValue))
				continue
			}
			if out = append(out, f.whole...); f.number < metaLabels && at == len(out)-len(f.whole) {
				at = len(out)
			}
		}
		if !edit(&meta) {
			return append(out[:start], metadata...)
		}
		var labels []byte
		for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
			entry := appendField(appendField(make([]byte, 0, spare), entryKey, []byte(key)), entryValue, []byte(meta.Labels[key]))
			labels = appendField(labels, metaLabels, entry)
		}
		return slices.Insert(out, at, labels...)
	}
}

// field has a number and a value only if it is well formed and delimited by a length.
type field struct {
	number       protowire.Number
	value, whole []byte
}

// fields yields every byte of a message, even of a malformed one.
func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 {
			f := field{whole: message}
			if number, kind, size := protowire.ConsumeField(message); size > 0 {
				f.whole = message[:size]
				if kind == protowire.BytesType {
					_, _, tagSize := protowire.ConsumeTag(message)
					f.number = number
					f.value, _ = protowire.ConsumeBytes(message[tagSize:])
				}
			}
			if message = message[len(f.whole):]; !yield(f) {
				return
			}
		}
	}
}

func appendField(out []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), value)
}

func stringField(message []byte, number protowire.Number) string {
	for f := range fields(message) {
		if f.number == number {
			return string(f.value)
		}
	}
	return ""
}
