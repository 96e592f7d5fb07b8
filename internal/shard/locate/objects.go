// Package locate says in which partition an object is, and whether the ring selects it.
package locate

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// PartitionOf returns the partition of an object of any of the ring's kinds, if that can be told from caches.
func (s *Locator) PartitionOf(key informers.Key, obj client.Object) (int, bool) {
	ring, name := s.Layouts.Current(), client.ObjectKeyFromObject(obj)
	if ring == nil || ring.Kind(key.GroupKind()) == nil {
		return 0, false
	}
	if p, ok := ring.ByName(key.GroupKind(), name); ok {
		return p, true
	}
	if p, ok := s.labelled(key, name); ok {
		return p, true
	}
	// The shard that has the owners can tell. Which namespaces are selected decides no partition.
	unselective := *ring.Ring
	unselective.NamespaceSelector = labels.Everything()
	kind := ring.Kind(key.GroupKind())
	switch placed, err := unselective.Place(context.Background(), kind, obj, s); {
	case err != nil, placed.Flaw == placement.MissingOwner:
		return 0, false
	case placed.Excluded == "":
		return placed.Partition, true
	default:
		return ring.OwnKey(kind, name.Namespace, name.Name).Partition(ring.Partitions), kind.Main
	}
}

func (s *Locator) labelled(key informers.Key, name client.ObjectKey) (int, bool) {
	if s.Share != nil {
		for _, i := range s.Informers.Of(key) {
			if p, ok := shardcache.Labelled(i.SharedIndexInformer, name); ok {
				return p, true
			}
		}
	}
	return 0, false
}

// Occupied returns the namespaces that have a cached object of a main kind.
func (s *Locator) Occupied() sets.Set[string] {
	names, ring := sets.New[string](), s.Layouts.Current()
	for _, i := range s.Informers.Matching(func(kind schema.GroupKind) bool { return ring != nil && ring.Main(kind) != nil }) {
		for _, key := range i.GetStore().ListKeys() {
			name, _ := toolscache.ParseObjectName(key) // The store has made it from one.
			names.Insert(name.Namespace)
		}
	}
	return names.Delete("")
}

// Objects implements gate.Objects for one main kind.
type Objects struct {
	*Locator
	Key informers.Key
}

func (o Objects) main() (*layout.Layout, *placement.Kind) {
	ring := o.Layouts.Current()
	return ring, ring.Main(o.Key.GroupKind())
}

// Canonical implements gate.Objects.
func (o Objects) Canonical(name client.ObjectKey) client.ObjectKey {
	if _, kind := o.main(); kind != nil && !kind.Namespaced {
		name.Namespace = ""
	}
	return name
}

// FollowsOwner implements gate.Objects.
func (o Objects) FollowsOwner() bool {
	ring, kind := o.main()
	return kind != nil && ring.FollowsOwner(kind)
}

// Selective implements gate.Objects.
func (o Objects) Selective() bool {
	ring, kind := o.main()
	return kind != nil && ring.Selective(kind)
}

// Partition implements gate.Objects.
func (o Objects) Partition(name client.ObjectKey) (int, bool) {
	switch ring, kind := o.main(); {
	case kind == nil:
		return 0, false
	case !ring.FollowsOwner(kind):
		return ring.ByName(kind.GroupKind, name)
	}
	if obj := o.Get(name); obj != nil {
		return o.PartitionOf(o.Key, obj)
	}
	return 0, false
}

// Get implements gate.Objects.
func (o Objects) Get(name client.ObjectKey) client.Object {
	for _, i := range o.Informers.Of(o.Key) {
		if obj := i.Get(name); obj != nil {
			return obj
		}
	}
	return nil
}

// Has implements gate.Objects.
func (o Objects) Has(name client.ObjectKey) bool {
	return slices.ContainsFunc(o.Informers.Of(o.Key), func(i *informers.Informer) bool { return i.Has(name) })
}

// Staying implements gate.Objects.
func (o Objects) Staying() (names []client.ObjectKey) {
	for _, i := range o.Informers.Of(o.Key) {
		for _, key := range shardcache.Staying(i.SharedIndexInformer) {
			name, _ := toolscache.ParseObjectName(key) // The store has made it from one.
			names = append(names, name.AsNamespacedName())
		}
	}
	return names
}

// Excludes implements gate.Objects.
func (o Objects) Excludes(obj client.Object) bool {
	ring, kind := o.main()
	if kind == nil || !ring.Selective(kind) {
		return false
	}
	// It must not wait for the cache of namespaces.
	now, cancel := context.WithCancel(context.Background())
	cancel()
	placed, err := ring.Place(now, kind, obj, o)
	return err == nil && placed.Excluded != "" && placed.Flaw == ""
}

// Find implements gate.Objects.
func (o Objects) Find(ctx context.Context, name client.ObjectKey, partition int) (gate.Presence, error) {
	ring, kind := o.main()
	if kind == nil {
		return gate.Coming, nil // The ring has just been changed.
	}
	partial := false
	for _, i := range o.Informers.Of(o.Key) {
		if partial = i.Partial(); !i.HasSynced() {
			return gate.Coming, nil
		}
		if obj := i.Get(name); obj != nil {
			return o.selects(ctx, ring, kind, obj)
		}
	}
	if partial {
		// On a watch by label, an object that gets another one looks deleted.
		switch found, p, err := o.Share.Fetch(ctx, o.Key, name); {
		case err != nil:
			return gate.Gone, err
		case found != nil && p == partition:
			return gate.Coming, nil
		case found != nil:
			return gate.Elsewhere, nil
		}
	}
	if !kind.Namespaced || ring.NamespaceSelector.Empty() {
		return gate.Gone, nil
	}
	set, err := o.NamespaceLabels(ctx, name.Namespace)
	if err == nil && !ring.NamespaceSelector.Matches(labels.Set(set)) {
		return gate.Unselected, nil
	}
	return gate.Gone, unlessUnknown(err)
}

func (o Objects) selects(ctx context.Context, ring *layout.Layout, kind *placement.Kind, obj client.Object) (gate.Presence, error) {
	if !ring.Selective(kind) {
		return gate.Here, nil
	}
	// The sharder labels only what is selected.
	if _, labelled := o.labelled(o.Key, client.ObjectKeyFromObject(obj)); labelled {
		return gate.Here, nil
	}
	if placed, err := ring.Place(ctx, kind, obj, o); err != nil || placed.Excluded != "" {
		return gate.Unselected, unlessUnknown(err)
	}
	return gate.Here, nil
}

// unlessUnknown drops the errors that say that a namespace's labels are not to be had.
func unlessUnknown(err error) error {
	if apierrors.IsNotFound(err) || errors.Is(err, errNoNamespaces) {
		return nil
	}
	return err
}
