package shardcache

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/shard/caller"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/locality"
)

// CachedOnly is the public option of that name.
type CachedOnly struct{}

// ApplyToGet implements client.GetOption.
func (CachedOnly) ApplyToGet(*client.GetOptions) {}

// Reach is the type of the public options AllShards and ThisShard.
type Reach struct{ Local bool }

// ApplyToList implements client.ListOption.
func (Reach) ApplyToList(*client.ListOptions) {}

// Get reads an object that a partial informer lacks from the API server.
func (c *Cache) Get(ctx context.Context, name client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	key, _ := informers.KeyOf(obj, c.Scheme) // The program's cache reports the error.
	// Asked first, since the type could be widened between a miss and the question.
	widened := c.isWidened(key)
	missed := c.Cache.Get(ctx, name, obj, opts...)
	if !apierrors.IsNotFound(missed) || widened || slices.Contains(opts, client.GetOption(CachedOnly{})) {
		return missed
	}
	if kind := c.Layouts.Current().Of(key.GroupKind()).Kind(key.GroupKind()); kind != nil && !kind.Namespaced {
		name.Namespace = ""
	}
	found, _, err := c.Fetch(ctx, key, name)
	if found == nil {
		return cmp.Or(err, missed)
	}
	into, from := reflect.ValueOf(obj), reflect.ValueOf(found)
	if from.Type() != into.Type() {
		return fmt.Errorf("cache had type %s, but %s was asked for", from.Type(), into.Type())
	}
	into.Elem().Set(from.Elem())
	obj.GetObjectKind().SetGroupVersionKind(key.GroupVersionKind)
	return nil
}

func (c *Cache) isWidened(key informers.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.widened[key] != ""
}

// List is complete, unless it is known to be local.
func (c *Cache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if key, err := informers.KeyOf(list, c.Scheme); err == nil && !c.isWidened(key) && !c.local(ctx, key.GroupKind(), opts) {
		c.Widen(key, "a List "+caller.Here())
	}
	return c.Cache.List(ctx, list, opts...)
}

func (c *Cache) local(ctx context.Context, kind schema.GroupKind, opts []client.ListOption) bool {
	for _, opt := range slices.Backward(opts) {
		if reach, ok := opt.(Reach); ok {
			return reach.Local
		}
	}
	ring, allowed := c.Layouts.Current(), locality.Of(ctx)
	if k := ring.Kind(kind); k != nil && k.Namespaced && ring.PartitionBy == v1alpha1.PartitionByNamespace && allowed.Namespace != "" {
		return (&client.ListOptions{}).ApplyOptions(opts).Namespace == allowed.Namespace
	}
	return kind == allowed.Kind
}

// GetInformer returns one of all objects, unless the watch is known to be local.
func (c *Cache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	if key, err := informers.KeyOf(obj, c.Scheme); err == nil && !locality.Of(ctx).Informer {
		c.Widen(key, "a watch or GetInformer "+caller.Here())
	}
	return c.Cache.GetInformer(ctx, obj, opts...)
}

// GetInformerForKind returns one of all objects.
func (c *Cache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	c.Widen(informers.Key{GroupVersionKind: gvk}, "GetInformerForKind "+caller.Here())
	return c.Cache.GetInformerForKind(ctx, gvk, opts...)
}
