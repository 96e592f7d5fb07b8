// Package layout is a ring as a shard works by it: which kinds it has, and where their objects belong.
package layout

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// Layout is not changed once it is published.
type Layout struct {
	*placement.Ring
	UID types.UID
	// unlabelled are the controlled kinds that were added while this shard ran, until the ring is
	// Ready. They are read from the complete cache, or a List would miss children.
	unlabelled []schema.GroupKind
}

// Sharded reports whether the kind is read from the sharded cache.
func (l *Layout) Sharded(kind schema.GroupKind) bool {
	return l.Kind(kind) != nil && !slices.Contains(l.unlabelled, kind)
}

// Main returns nil unless the kind is a main resource.
func (l *Layout) Main(kind schema.GroupKind) *placement.Kind {
	if k := l.Kind(kind); k != nil && k.Main {
		return k
	}
	return nil
}

// ByName returns the partition of an object whose name is enough to tell.
func (l *Layout) ByName(kind schema.GroupKind, key types.NamespacedName) (int, bool) {
	k := l.Kind(kind)
	if k == nil || l.FollowsOwner(k) {
		return 0, false
	}
	return l.OwnKey(k, key.Namespace, key.Name).Partition(l.Partitions), true
}

// Labelled returns the partition on an object's label, unless its name belies that: anyone can edit
// a label, and such a copy is not covered by the consistent read of its own partition.
func (l *Layout) Labelled(kind schema.GroupKind, obj metav1.Object) (int, bool) {
	p, ok := partition.ParseLabel(obj.GetLabels()[l.Label])
	named, byName := l.ByName(kind, types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()})
	return p, ok && (!byName || named == p)
}

// next returns the layout of ring, whose resources are resolved, for a shard that had previous.
func next(previous *Layout, ring *v1alpha1.ControllerRing, resolved *placement.Ring) *Layout {
	l := &Layout{Ring: resolved, UID: ring.UID}
	ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)
	if previous == nil || ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == ring.Generation {
		return l
	}
	for _, kind := range resolved.Kinds {
		if !kind.Main && !previous.Sharded(kind.GroupKind) {
			l.unlabelled = append(l.unlabelled, kind.GroupKind)
		}
	}
	return l
}

// SameRules reports whether both layouts place the objects of a main kind alike.
func (l *Layout) SameRules(other *Layout, kind schema.GroupKind) bool {
	a, b := l.Main(kind), other.Main(kind)
	return (a == nil) == (b == nil) && (a == nil || l.FollowsOwner(a) == other.FollowsOwner(b))
}
