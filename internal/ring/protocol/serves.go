package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Serves says which of a ring's main resources a shard has a working controller for. It is of one size
// for any number of them.
type Serves struct {
	// Generation is that of the ring's spec which the shard went by.
	Generation int64 `json:"generation"`
	// Count is how many it serves, and Hash is the same for two shards only if they serve the same.
	Count int32  `json:"count"`
	Hash  string `json:"hash"`
	// Missing names some of those that the spec lists by name and the shard does not serve, for people.
	Missing string `json:"missing,omitempty"`
	// Idle names some of those that the spec has only through their API group, and the shard does not serve.
	Idle string `json:"idle,omitempty"`
}

// NewServes takes resources as "deployments.apps", in any order.
func NewServes(generation int64, served, missing []string) Serves {
	served = slices.Compact(slices.Sorted(slices.Values(served)))
	return Serves{
		Generation: generation, Count: int32(len(served)),
		Hash: strconv.FormatUint(xxhash.Sum64String(strings.Join(served, ",")), 36), Missing: NameSome(missing),
	}
}

const more = " more"

// NameSome returns a value for Missing or Idle.
func NameSome(resources []string) string {
	const named = 3
	resources = slices.Sorted(slices.Values(resources))
	if len(resources) > named {
		resources = append(resources[:named:named], fmt.Sprint(len(resources)-named, more))
	}
	return strings.Join(resources, ", ")
}

// Lacks reports whether the resource is among those named as not served, or may be among those left out.
func (s Serves) Lacks(resource string) (surely, perhaps bool) {
	for _, some := range []string{s.Missing, s.Idle} {
		names := strings.Split(some, ", ")
		surely = surely || slices.Contains(names, resource)
		perhaps = perhaps || len(names) > 1 && strings.HasSuffix(some, more) && resource > names[len(names)-2]
	}
	return surely, perhaps
}
