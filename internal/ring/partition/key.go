// Package partition holds the stored formats that every binary must agree on: an object's key, its
// hash, the value of the partition label, and the text of a set of partitions.
package partition

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Max is the most partitions that a ring can have.
const Max = 1024

// Key identifies what is hashed: "group/Kind/namespace/name", or "group/Kind/name" for a
// cluster-scoped kind.
type Key string

// KeyOf returns the key of an object. The namespace must be empty for a cluster-scoped kind.
func KeyOf(kind schema.GroupKind, namespace, name string) Key {
	if namespace == "" {
		return Key(kind.Group + "/" + kind.Kind + "/" + name)
	}
	return Key(kind.Group + "/" + kind.Kind + "/" + namespace + "/" + name)
}

// NamespaceKey returns the key of the named Namespace.
func NamespaceKey(name string) Key {
	return KeyOf(schema.GroupKind{Kind: "Namespace"}, "", name)
}

// Partition returns the key's partition in a ring of count partitions.
func (k Key) Partition(count int) int {
	return int(xxhash.Sum64String(string(k)) % uint64(count))
}

// ParseLabel reads the value of a partition label. It accepts only what a shard's selector would
// match, so "07" and "+7" are not partitions.
func ParseLabel(value string) (p int, ok bool) {
	p, err := strconv.Atoi(value)
	if err != nil || p < 0 || p >= Max || strconv.Itoa(p) != value {
		return 0, false
	}
	return p, true
}
