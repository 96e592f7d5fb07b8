package packed

import (
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"k8s.io/apimachinery/pkg/api/resource"
)

// codec copies a Go value to bytes and back, field by field. JSON and protobuf lose what a program can see,
// such as nil against empty, so each object would have to be decoded and compared as it arrives. A codec
// is exact, or refuses. Its bytes never leave the process.
type codec struct {
	write func(*writer, unsafe.Pointer)
	// read fills a zero value.
	read func(*reader, unsafe.Pointer)
}

// maxDepth ends a cycle.
const maxDepth = 500

type writer struct {
	bytes   []byte
	depth   int
	refused bool
}

func (w *writer) number(n uint64) { w.bytes = binary.AppendUvarint(w.bytes, n) }

func (w *writer) text(s string) {
	w.number(uint64(len(s)))
	w.bytes = append(w.bytes, s...)
}

// nested writes the length of what may be nil, and then its content.
func (w *writer) nested(isNil bool, length int, content func()) {
	if w.refused = w.refused || w.depth > maxDepth; isNil || w.refused {
		w.number(0)
		return
	}
	w.number(uint64(length) + 1)
	w.depth++
	content()
	w.depth--
}

type reader struct {
	bytes []byte
	at    int
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.bytes[r.at:])
	r.at += size
	return n
}

// length is -1 for nil.
func (r *reader) length() int { return int(r.number()) - 1 }

func (r *reader) take(n int) []byte {
	r.at += n
	return r.bytes[r.at-n : r.at]
}

// text copies, so that a name in a work queue does not hold on to a whole object.
func (r *reader) text() string { return string(r.take(int(r.number()))) }

func typed[T any](write func(*writer, T), read func(*reader) T) codec {
	return codec{func(w *writer, p unsafe.Pointer) { write(w, *(*T)(p)) }, func(r *reader, p unsafe.Pointer) { *(*T)(p) = read(r) }}
}

func bits[T uint8 | uint16 | uint32 | uint64]() codec {
	return codec{func(w *writer, p unsafe.Pointer) { w.number(uint64(*(*T)(p))) }, func(r *reader, p unsafe.Pointer) { *(*T)(p) = T(r.number()) }}
}

// place is a type, and whether it is in a field that is not serialised. What such a field points to may be
// shared with the rest of the program, and so cannot be copied.
type place struct {
	reflect.Type
	hidden bool
}

// codecs has those that are made, or being made: a type can contain itself.
type codecs map[place]*codec

func (cs codecs) of(t reflect.Type, hidden bool) *codec {
	at := place{t, hidden && t != reflect.TypeOf(new(resource.Quantity).AsDec())}
	if cs[at] == nil {
		made := new(codec)
		cs[at] = made
		*made = cs.build(t, at.hidden)
	}
	return cs[at]
}

func (cs codecs) build(t reflect.Type, hidden bool) codec {
	switch kind := t.Kind(); {
	case kind >= reflect.Bool && kind <= reflect.Float64:
		return map[uintptr]codec{1: bits[uint8](), 2: bits[uint16](), 4: bits[uint32](), 8: bits[uint64]()}[t.Size()]
	case kind == reflect.String:
		return typed((*writer).text, (*reader).text)
	case kind == reflect.Struct:
		return cs.structure(t, hidden)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return typed(writeBytes, readBytes)
	case kind == reflect.Slice:
		return slice(t, cs.of(t.Elem(), hidden))
	case t == reflect.TypeFor[*time.Location]():
		return typed(writeZone, func(r *reader) *time.Location { return zones[r.number()] })
	case hidden:
	case kind == reflect.Pointer:
		return pointer(t, cs.of(t.Elem(), false))
	case t == reflect.TypeFor[map[string]string]():
		return typed(func(w *writer, m map[string]string) { writeMap(w, m, (*writer).text) },
			func(r *reader) map[string]string { return readMap(r, (*reader).text) })
	case t == reflect.TypeFor[map[string]any]():
		return typed(func(w *writer, m map[string]any) { writeMap(w, m, writeJSON) }, func(r *reader) map[string]any { return readMap(r, readJSON) })
	case t == reflect.TypeFor[any]():
		return typed(writeJSON, readJSON)
	case kind == reflect.Map:
		return mapping(t, cs.of(t.Key(), true), cs.of(t.Elem(), false))
	}
	return codec{
		func(w *writer, p unsafe.Pointer) { w.refused = w.refused || !reflect.NewAt(t, p).Elem().IsZero() },
		func(*reader, unsafe.Pointer) {},
	}
}

func (cs codecs) structure(t reflect.Type, hidden bool) codec {
	type field struct {
		*codec
		offset uintptr
	}
	var fields []field
	for f := range t.Fields() {
		if f.Type.Size() > 0 {
			inlined := f.Anonymous && f.Type.Kind() == reflect.Struct
			fields = append(fields, field{cs.of(f.Type, hidden || !f.IsExported() && !inlined || f.Tag.Get("json") == "-"), f.Offset})
		}
	}
	return codec{func(w *writer, p unsafe.Pointer) {
		for _, f := range fields {
			f.write(w, unsafe.Add(p, f.offset))
		}
	}, func(r *reader, p unsafe.Pointer) {
		for _, f := range fields {
			f.read(r, unsafe.Add(p, f.offset))
		}
	}}
}

func pointer(t reflect.Type, elem *codec) codec {
	return codec{func(w *writer, p unsafe.Pointer) {
		to := *(*unsafe.Pointer)(p)
		w.nested(to == nil, 0, func() { elem.write(w, to) })
	}, func(r *reader, p unsafe.Pointer) {
		if r.length() >= 0 {
			to := reflect.New(t.Elem()).UnsafePointer()
			elem.read(r, to)
			*(*unsafe.Pointer)(p) = to
		}
	}}
}

func slice(t reflect.Type, elem *codec) codec {
	type header struct {
		first            unsafe.Pointer
		length, capacity int
	}
	size := int(t.Elem().Size())
	return codec{func(w *writer, p unsafe.Pointer) {
		s := (*header)(p)
		w.nested(s.first == nil, s.length, func() {
			for i := range s.length {
				elem.write(w, unsafe.Add(s.first, i*size))
			}
		})
	}, func(r *reader, p unsafe.Pointer) {
		if n := r.length(); n >= 0 {
			first := reflect.MakeSlice(t, n, n).UnsafePointer()
			for i := range n {
				elem.read(r, unsafe.Add(first, i*size))
			}
			*(*header)(p) = header{first, n, n}
		}
	}}
}

// mapping sorts the keys, as writeMap does, so that like objects give like bytes.
func mapping(t reflect.Type, key, elem *codec) codec {
	return codec{func(w *writer, p unsafe.Pointer) {
		m := reflect.NewAt(t, p).Elem()
		w.nested(m.IsNil(), m.Len(), func() {
			keys, k, v := m.MapKeys(), reflect.New(t.Key()), reflect.New(t.Elem())
			slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
			for _, each := range keys {
				k.Elem().Set(each)
				v.Elem().Set(m.MapIndex(each))
				key.write(w, k.UnsafePointer())
				elem.write(w, v.UnsafePointer())
			}
		})
	}, func(r *reader, p unsafe.Pointer) {
		if n := r.length(); n >= 0 {
			m, k, v := reflect.MakeMapWithSize(t, n), reflect.New(t.Key()), reflect.New(t.Elem())
			for range n {
				k.Elem().SetZero()
				v.Elem().SetZero()
				key.read(r, k.UnsafePointer())
				elem.read(r, v.UnsafePointer())
				m.SetMapIndex(k.Elem(), v.Elem())
			}
			reflect.NewAt(t, p).Elem().Set(m)
		}
	}}
}
