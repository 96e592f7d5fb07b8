// Package layout is a ring as a shard works by it: which kinds it has, and where their objects belong.
package layout

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// Layout is not changed once it is published.
type Layout struct {
	*placement.Ring
	// Source is the ring that it was made from, and must not be changed.
	Source *v1alpha1.ControllerRing
	// former has the last layout of each kind that has left the ring.
	former map[schema.GroupKind]*Layout
}

// Of returns the layout by which the kind is cached: this one, or the last that had the kind. Its informer
// outlives its time in the ring, and is read again from the moment that it is put back.
func (l *Layout) Of(kind schema.GroupKind) *Layout { return cmp.Or(l.former[kind], l) }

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

// Unlabelled returns the partition that an object with no label is going to have, if it takes no read to tell.
func (l *Layout) Unlabelled(kind schema.GroupKind, obj metav1.Object) (int, bool) {
	k, name := l.Kind(kind), types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if k == nil || !l.FollowsOwner(k) {
		return l.ByName(kind, name)
	}
	var owner *placement.Kind
	ref := placement.OwnerOf(k, obj)
	if ref != nil {
		owner = l.Kind(placement.KindOf(ref))
	}
	switch {
	case owner == nil || owner.Namespaced && !k.Namespaced:
		return l.OwnKey(k, name.Namespace, name.Name).Partition(l.Partitions), k.Main
	case k.Main && !owner.ObjectSelector.Empty():
		return 0, false // It follows its owner only if that is selected.
	default:
		name.Name = ref.Name
		return l.ByName(owner.GroupKind, name)
	}
}

// Selective reports whether the ring may leave out some objects of a main kind.
func (l *Layout) Selective(kind *placement.Kind) bool {
	return !kind.ObjectSelector.Empty() || !l.NamespaceSelector.Empty()
}

// newLayout returns the layout of ring, whose resources are resolved. last is nil for the first.
func newLayout(ring *v1alpha1.ControllerRing, resolved *placement.Ring, last *Layout) *Layout {
	l := &Layout{Ring: resolved, Source: ring, former: map[schema.GroupKind]*Layout{}}
	if last != nil && last.Source.UID == ring.UID {
		maps.Copy(l.former, last.former)
		alone := &Layout{Ring: last.Ring, Source: last.Source}
		for _, kind := range last.Kinds {
			l.former[kind.GroupKind] = alone
		}
	}
	for _, kind := range resolved.Kinds {
		delete(l.former, kind.GroupKind)
	}
	return l
}

// SamePlaces reports whether both layouts give the objects of a main kind the same partitions.
func (l *Layout) SamePlaces(other *Layout, kind schema.GroupKind) bool {
	a, b := l.Main(kind), other.Main(kind)
	if a == nil || b == nil {
		return a == b
	}
	return l.FollowsOwner(a) == other.FollowsOwner(b)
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
