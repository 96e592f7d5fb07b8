// Package layout is a ring as a shard works by it: which kinds it has, and where their objects belong.
package layout

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// Layout is not changed once it is published.
type Layout struct {
	*placement.Ring
	// Source is the ring that it was made from, and must not be changed.
	Source    *v1alpha1.ControllerRing
	resources sets.Set[schema.GroupResource]
	// former has the last layout of each kind that has left the ring.
	former map[schema.GroupKind]*Layout
}

// Of returns the layout by which the kind is cached: this one, or the last that had the kind. Its informer
// outlives its time in the ring, and is read again from the moment that it is put back.
func (l *Layout) Of(kind schema.GroupKind) *Layout { return cmp.Or(l.former[kind], l) }

// Sharded reports whether the kind is read from the sharded cache.
func (l *Layout) Sharded(kind schema.GroupKind) bool { return l.Kind(kind) != nil }

// Has reports whether the resource is one of the ring's, in any role.
func (l *Layout) Has(resource schema.GroupResource) bool { return l.resources.Has(resource) }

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

// OnlyControlled reports whether the kind is in the ring only as that of children. An object of it that
// has no label may then be needed all the same.
func (l *Layout) OnlyControlled(kind schema.GroupKind) bool {
	k := l.Kind(kind)
	return k != nil && !k.Main
}

// Unlabelled returns the partition that a child with no label is going to have, if it takes no read to tell.
func (l *Layout) Unlabelled(kind schema.GroupKind, obj metav1.Object) (int, bool) {
	if p, ok := l.ByName(kind, types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}); ok {
		return p, true
	}
	owner := placement.OwnerOf(l.Kind(kind), obj)
	if owner == nil {
		return 0, false
	}
	return l.ByName(placement.KindOf(owner), types.NamespacedName{Namespace: obj.GetNamespace(), Name: owner.Name})
}

// newLayout returns the layout of ring, whose resources are resolved. last is nil for the first.
func newLayout(ring *v1alpha1.ControllerRing, resolved *placement.Ring, last *Layout) *Layout {
	l := &Layout{Ring: resolved, Source: ring, resources: sets.New[schema.GroupResource](), former: map[schema.GroupKind]*Layout{}}
	if last != nil && last.Source.UID == ring.UID && last.Whole == l.Whole {
		maps.Copy(l.former, last.former)
		alone := &Layout{Ring: last.Ring, Source: last.Source, resources: last.resources}
		for _, kind := range last.Kinds {
			l.former[kind.GroupKind] = alone
		}
	}
	for _, kind := range resolved.Kinds {
		l.resources.Insert(kind.Resource.GroupResource())
		delete(l.former, kind.GroupKind)
	}
	return l
}

// SameRules reports whether both layouts place the objects of a main kind alike.
func (l *Layout) SameRules(other *Layout, kind schema.GroupKind) bool {
	a, b := l.Main(kind), other.Main(kind)
	switch {
	case a == nil || b == nil:
		return a == b
	case l.Whole != other.Whole:
		return false
	case l.Whole:
		// With labels, it is the sharder that follows the selectors.
		return a.Controlled == b.Controlled && a.ObjectSelector.String() == b.ObjectSelector.String() &&
			l.NamespaceSelector.String() == other.NamespaceSelector.String()
	default:
		return l.FollowsOwner(a) == other.FollowsOwner(b)
	}
}

// Lists reports whether the ring's spec has the resource as a main one, even if it does not exist yet.
func (l *Layout) Lists(resource schema.GroupResource) bool {
	return slices.ContainsFunc(l.Source.Spec.Resources, func(r v1alpha1.RingResource) bool {
		return r.Group == resource.Group && (r.Resource == resource.Resource || r.Resource == v1alpha1.AllResources)
	})
}

// Follows reports whether objects of the child's kind are labelled with the partition of their controller.
func (l *Layout) Follows(child, owner schema.GroupKind) bool {
	c, o := l.Kind(child), l.Kind(owner)
	if c != nil && c.Namespaced && l.PartitionBy == v1alpha1.PartitionByNamespace {
		return o != nil && (o.Namespaced || owner == placement.NamespaceKind)
	}
	return c != nil && c.Controlled
}
