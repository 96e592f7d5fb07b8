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
}

// NewServes takes resources as "deployments.apps", in any order.
func NewServes(generation int64, served, missing []string) Serves {
	const named = 3
	served, missing = slices.Compact(slices.Sorted(slices.Values(served))), slices.Sorted(slices.Values(missing))
	if len(missing) > named {
		missing = append(missing[:named:named], fmt.Sprintf("%d more", len(missing)-named))
	}
	return Serves{
		Generation: generation, Count: int32(len(served)),
		Hash: strconv.FormatUint(xxhash.Sum64String(strings.Join(served, ",")), 36), Missing: strings.Join(missing, ", "),
	}
}
