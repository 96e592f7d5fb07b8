package sharded

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// objects tells a gate where the objects of its kind are.
type objects struct {
	*Shard
	key shardcache.Key
}

func (o objects) main() (*layout.Layout, *placement.Kind) {
	ring := o.layouts.Current()
	return ring, ring.Main(o.key.GroupKind())
}

func (o objects) Canonical(name client.ObjectKey) client.ObjectKey {
	if _, kind := o.main(); kind != nil && !kind.Namespaced {
		name.Namespace = ""
	}
	return name
}

func (o objects) FollowsOwner() bool {
	ring, kind := o.main()
	return kind != nil && ring.FollowsOwner(kind)
}

func (o objects) Partition(name client.ObjectKey) (int, bool) {
	switch ring, kind := o.main(); {
	case kind == nil:
		return 0, false
	case ring.FollowsOwner(kind):
		return o.router.Share.PartitionOf(o.key, name)
	default:
		return ring.ByName(kind.GroupKind, name)
	}
}

func (o objects) cached(name client.ObjectKey) (_ client.Object, synced bool) {
	if o.layouts.Current().Whole {
		return o.router.Whole.Lookup(o.key, name)
	}
	return o.router.Share.Lookup(o.key, name)
}

func (o objects) Cached(name client.ObjectKey) bool {
	obj, _ := o.cached(name)
	return obj != nil
}

func (o objects) Find(ctx context.Context, name client.ObjectKey, partition int) (gate.Presence, error) {
	obj, synced := o.cached(name)
	ring, kind := o.main()
	switch {
	case !synced || kind == nil:
		return gate.Coming, nil // The ring has just been changed.
	case ring.Whole:
		return o.selection.presence(ctx, ring, kind, name, obj)
	case obj != nil:
		return gate.Here, nil
	}
	// On a watch, losing the label looks exactly like deletion.
	absent := gate.Gone
	if o.hider == nil {
		// Such a shard's client would find an object that a selector keeps from the cache.
		live := &metav1.PartialObjectMetadata{}
		live.SetGroupVersionKind(o.key.GroupVersionKind)
		if err := o.mgr.GetAPIReader().Get(ctx, name, live); err != nil {
			return gate.Gone, client.IgnoreNotFound(err)
		}
		absent = gate.Elsewhere
	}
	switch found, p, err := o.router.Share.Fetch(ctx, o.key, name); {
	case found == nil:
		return absent, err
	case p == partition:
		return gate.Coming, nil
	default:
		return gate.Elsewhere, nil
	}
}
