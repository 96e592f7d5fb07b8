package protocol

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// ReasonNoLabelsNeeded is the reason of the Ready condition of a ring whose shards work with cache Whole.
const ReasonNoLabelsNeeded = "NoLabelsNeeded"

// CacheOf returns the mode that the ring asks for. One with no spec.cache keeps the mode that it has, and
// is Whole if it is new. table may be nil, or another ring's.
//
// The CRD cannot have this default: the API server would apply it to every stored ring as it reads it.
func CacheOf(ring *v1alpha1.ControllerRing, table *Table) v1alpha1.Cache {
	ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ring.Spec.Cache != "":
		return ring.Spec.Cache
	case table.Serves(ring):
		return table.Cache()
	case ring.Status.Cache != "":
		return ring.Status.Cache
	case ready != nil && ready.Reason != ReasonNoLabelsNeeded:
		// Ready and status.cache are written together, so this ring is from when Share was the default.
		return v1alpha1.CacheShare
	default:
		return v1alpha1.CacheWhole
	}
}

// CacheInUse returns the mode that the ring's shards work in, which is behind CacheOf during a change.
func CacheInUse(ring *v1alpha1.ControllerRing, table *Table) v1alpha1.Cache {
	if table.Serves(ring) {
		return table.Cache()
	}
	return CacheOf(ring, nil)
}

// Cache returns the table's mode.
func (t *Table) Cache() v1alpha1.Cache {
	if t.Whole {
		return v1alpha1.CacheWhole
	}
	return v1alpha1.CacheShare
}
