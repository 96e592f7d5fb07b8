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
		return o.local.PartitionOf(o.key, name)
	default:
		return ring.ByName(kind.GroupKind, name)
	}
}

func (o objects) Cached(name client.ObjectKey) bool { return o.local.Has(o.key, name) }

func (o objects) Find(ctx context.Context, name client.ObjectKey, partition int) (gate.Presence, error) {
	if o.Cached(name) {
		return gate.Here, nil
	}
	// On a watch, losing the label looks exactly like deletion.
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(o.key.GroupVersionKind)
	if err := o.mgr.GetAPIReader().Get(ctx, name, obj); err != nil {
		return gate.Gone, client.IgnoreNotFound(err)
	}
	// A selector of the user's may be what keeps it out.
	found, p, err := o.local.Fetch(ctx, o.key, name)
	if found != nil && p == partition {
		return gate.Coming, err
	}
	return gate.Elsewhere, err
}
