package protocol

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// Drained returns the names of the shards that the ring keeps free of partitions, sorted.
func Drained(ring *v1alpha1.ControllerRing) []string {
	names := strings.FieldsFunc(strings.ToLower(ring.Annotations[v1alpha1.AnnotationDrained]), func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	})
	slices.Sort(names)
	return slices.Compact(names)
}
