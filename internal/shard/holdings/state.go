package holdings

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// Spot is where an object is. A shard works on it only while it has both the partition and the namespace.
type Spot struct {
	Partition int
	Namespace string
}

// Scope is all that is in some partitions, and all that is in some namespaces.
type Scope struct {
	Partitions partition.Set
	Namespaces sets.Set[string]
}

// Has reports whether the spot is in either.
func (s Scope) Has(spot Spot) bool {
	return s.Partitions.Has(spot.Partition) || s.Namespaces.Has(spot.Namespace)
}

func (s Scope) empty() bool { return s.Partitions.Empty() && len(s.Namespaces) == 0 }

// State says what becomes of a request.
type State struct {
	// Kept are the partitions whose requests are kept. In those that are Open, work may start. In those
	// that are Offered, only what stands in the way of the move may.
	Kept, Open, Offered partition.Set
	// Moving says that partitions are waiting for a list, here or on another shard.
	Moving bool

	// namespaces says the same of those that are not as the rest.
	namespaces map[string]access
	rest       access
}

type access uint8

const (
	dropped access = iota
	kept
	offered
	working
)

func (s *State) of(namespace string) access {
	if a, differs := s.namespaces[namespace]; differs {
		return a
	}
	return s.rest
}

// Keeps reports whether requests are kept.
func (s *State) Keeps(spot Spot) bool {
	return s.Kept.Has(spot.Partition) && s.of(spot.Namespace) > dropped
}

// Shares reports whether another pool has any namespace.
func (s *State) Shares() bool { return len(s.namespaces) > 0 }

// Debt is how far a request stands in the way of a move.
type Debt uint8

const (
	// Free does not.
	Free Debt = iota
	// Retried has failed, and holds its partition. It does not hold its namespace, or one object that fails
	// for ever would keep a whole tenant out of its pool.
	Retried
	// Owed would not be made by the next owner.
	Owed
)

// Admits reports whether work may start.
func (s *State) Admits(spot Spot, debt Debt) bool {
	a := s.of(spot.Namespace)
	return (s.Open.Has(spot.Partition) || debt > Free && s.Offered.Has(spot.Partition)) && (a == working || debt == Owed && a == offered)
}

// Offers reports whether work may start only if it is in the way of a move.
func (s *State) Offers(spot Spot) bool { return s.Admits(spot, Owed) && !s.Admits(spot, Free) }
