package packed

import (
	"maps"
	"math"
	"slices"
	"time"
)

func writeBytes(w *writer, b []byte) {
	w.nested(b == nil, len(b), func() { w.bytes = append(w.bytes, b...) })
}

func readBytes(r *reader) []byte {
	if n := r.length(); n >= 0 {
		return append([]byte{}, r.take(n)...)
	}
	return nil
}

// zones are compared by address.
var zones = []*time.Location{nil, time.Local, time.UTC}

func writeZone(w *writer, zone *time.Location) {
	i := slices.Index(zones, zone)
	w.refused = w.refused || i < 0
	w.number(uint64(i))
}

func writeMap[V any](w *writer, m map[string]V, value func(*writer, V)) {
	w.nested(m == nil, len(m), func() {
		keys := slices.AppendSeq(make([]string, 0, 16), maps.Keys(m))
		slices.Sort(keys)
		for _, key := range keys {
			w.text(key)
			value(w, m[key])
		}
	})
}

func readMap[V any](r *reader, value func(*reader) V) map[string]V {
	n := r.length()
	if n < 0 {
		return nil
	}
	m := make(map[string]V, n)
	for range n {
		key := r.text()
		m[key] = value(r)
	}
	return m
}

// The values of an unstructured object.
const (
	jsonNull = iota
	jsonFalse
	jsonTrue
	jsonString
	jsonInteger
	jsonFloat
	jsonArray
	jsonObject
)

func writeJSON(w *writer, value any) {
	switch v := value.(type) {
	case nil:
		w.number(jsonNull)
	case bool:
		if v {
			w.number(jsonTrue)
		} else {
			w.number(jsonFalse)
		}
	case string:
		w.number(jsonString)
		w.text(v)
	case int64:
		w.number(jsonInteger)
		w.number(uint64(v))
	case float64:
		w.number(jsonFloat)
		w.number(math.Float64bits(v))
	case []any:
		w.number(jsonArray)
		w.nested(v == nil, len(v), func() {
			for _, each := range v {
				writeJSON(w, each)
			}
		})
	case map[string]any:
		w.number(jsonObject)
		writeMap(w, v, writeJSON)
	default:
		w.refused = true
	}
}

func readJSON(r *reader) any {
	switch tag := r.number(); tag {
	case jsonFalse, jsonTrue:
		return tag == jsonTrue
	case jsonString:
		return r.text()
	case jsonInteger:
		return int64(r.number())
	case jsonFloat:
		return math.Float64frombits(r.number())
	case jsonArray:
		var values []any
		if n := r.length(); n >= 0 {
			values = make([]any, n)
		}
		for i := range values {
			values[i] = readJSON(r)
		}
		return values
	case jsonObject:
		return readMap(r, readJSON)
	default:
		return nil
	}
}
